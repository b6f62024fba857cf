// The list of classes, the bands that they are found in, and which of them are counted.

import { byId, element, percent } from "web/elements.js";
import {
  changeChoices,
  changeSettings,
  choices,
  classOrder,
  listedClasses,
  markColour,
  onUpdate,
  project,
  settings,
  state,
  update,
} from "./state.js";

function rename(number, input) {
  const name = input.value.trim().replace(/\s+/g, " ");
  const isTaken = listedClasses().some(
    (entry) => entry.number !== number && entry.name.toLowerCase() === name.toLowerCase(),
  );
  if (name && !isTaken) return changeSettings({ classes: [{ number, name }] });
  input.value = input.defaultValue;
  update({ notice: isTaken ? `Another class is called ${name}.` : null });
}

function row({ number }) {
  const choose = () => update({ label: number });
  const input = element("input", {
    type: "text",
    ariaLabel: "Name of the class",
    title: project.hasGivenClasses ? "" : "Type to rename",
    maxLength: 200,
    readOnly: project.hasGivenClasses,
    onfocus: choose,
  });
  input.onchange = () => rename(number, input);
  input.onkeydown = ({ key }) => {
    if (key === "Escape") input.value = input.defaultValue;
    if (key === "Escape" || key === "Enter") byId("picture").focus();
  };
  const remove = () =>
    confirm(`Remove ${input.defaultValue}, with its marks on every image?`) &&
    changeSettings({ classes: [{ number, isRemoved: true }] });
  const cross = element("button.quiet.icon", { title: "Remove this class", onclick: remove }, "×");
  return element("li", {}, element("button.pick", { onclick: choose }), input, element("span.small"), cross);
}

/** Fill `place` anew only if `entries` are others, so that the focus stays where the user put it. */
function keepFilled(place, entries, make) {
  if (place.filledFor !== JSON.stringify(entries)) place.replaceChildren(...entries.map(make));
  place.filledFor = JSON.stringify(entries);
}

/** A box to tick for each [value, title]. `change` gets the values that are ticked. */
function tickList(place, entries, ticked, change) {
  keepFilled(place, entries, ([, title]) =>
    element("label.check", {}, element("input", { type: "checkbox" }), element("span.clipped", {}, title)),
  );
  const boxes = [...place.querySelectorAll("input")];
  const shown = JSON.stringify([entries, ticked]);
  if (place.shown !== shown) boxes.forEach((box, i) => (box.checked = ticked.includes(entries[i][0])));
  place.shown = shown;
  place.onchange = () => change(entries.filter((_, i) => boxes[i].checked).map(([value]) => value));
}

function render() {
  const { mode, answer, image } = state;
  const classes = { subject: [{ number: 1, name: "Things in the subject" }], classes: listedClasses() }[mode] ?? [];
  const countable = classes.map(({ number, name }) => [number, name]);
  tickList(byId("counted"), countable, choices().objects ?? [], (objects) => changeChoices({ objects }));
  byId("counting").hidden = !classes.length;
  byId("object-count").textContent = answer?.objects?.toLocaleString() ?? "";
  if (mode !== "classes") return;
  if (classes.length && !classes.some(({ number }) => number === state.label))
    return update({ label: classes[0].number });

  const bands = (image?.bands ?? []).map((name, i) => [name || i + 1, name || `Band ${i + 1}`]);
  tickList(byId("bands"), bands, settings.bands ?? [], (chosen) => changeSettings({ bands: chosen }));
  byId("bands").parentElement.hidden = project.hasModel || bands.length < 2;
  byId("bands-chosen").textContent = settings.bands?.join(", ") || "all";
  keepFilled(
    byId("classes"),
    classes.map(({ number }) => ({ number })),
    row,
  );
  classes.forEach(({ number, name }, place) => {
    const [pick, input, share, cross] = byId("classes").children[place].children;
    const [found, title] = [answer?.shares?.[number], `Paint ${name}`];
    const textContent = classOrder().indexOf(number) + 1;
    Object.assign(pick, { ariaPressed: number === state.label, ariaLabel: title, title, textContent });
    pick.style.background = markColour(number);
    if (input.defaultValue !== name) input.value = input.defaultValue = name;
    share.textContent = found === undefined ? "" : percent(found);
    Object.assign(cross, { hidden: project.hasGivenClasses, ariaLabel: `Remove ${name}` });
  });
  byId("add-class").hidden = project.hasGivenClasses || settings.classes.at(-1).number >= project.colours.length - 1;
}

byId("add-class").onclick = async () => {
  await changeSettings({ classes: [{}] });
  const input = byId("classes").lastElementChild.children[1];
  input.focus();
  input.select();
};
onUpdate(render);
