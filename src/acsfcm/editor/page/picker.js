// The list from which any image of the folder is chosen.

import { byId, element, nameFilter } from "web/elements.js";
import { request } from "./server.js";
import { project, state } from "./state.js";

const MOST_LISTED = 200;
let marked = new Set();

export function setUpPicker(open) {
  function render() {
    const matches = nameFilter(byId("filter").value);
    const isWanted = (name) => matches(name) && (!byId("only-marked").checked || marked.has(name));
    const found = [...project.images.keys()].filter((index) => isWanted(project.images[index]));
    const first = Math.max(found.indexOf(state.index) - MOST_LISTED / 2, 0);
    const rows = found.slice(first, first + MOST_LISTED).map((index) => {
      const name = project.images[index];
      const onclick = () => {
        byId("picker").hidePopover();
        open(index);
      };
      const parts = [element("span.clipped", {}, name), marked.has(name) && element("span.small", {}, "marked")];
      return element(
        "li",
        {},
        element("button.quiet", { onclick, title: name, ariaCurrent: index === state.index }, parts),
      );
    });
    const others = found.length - rows.length;
    if (others || !rows.length)
      rows.push(
        element("li.small", {}, others ? `Type to find the other ${others.toLocaleString()}.` : "No such image."),
      );
    byId("images").replaceChildren(...rows);
    byId("images").querySelector("[aria-current=true]")?.scrollIntoView({ block: "center" });
  }

  byId("filter").oninput = byId("only-marked").onchange = render;
  byId("filter").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    byId("images").querySelector("button")?.click();
  };
  byId("picker").ontoggle = async ({ newState }) => {
    if (newState !== "open") return byId("picture").focus();
    byId("filter").select();
    render();
    marked = new Set(await request("GET", `marked/${state.mode}`).catch(() => []));
    render();
  };
}
