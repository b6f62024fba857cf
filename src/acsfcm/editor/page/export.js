// The dialog that runs the command for this image or for all, and the command's text.

import { byId, choose, element, onChoice } from "web/elements.js";
import { request } from "./server.js";
import { aboutImage, changeChoices, choices, project, saver, state } from "./state.js";

const MILLISECONDS_BETWEEN_LOOKS = 250;
const GOALS = { cutout: "cutout", masks: "mask,overlay,summary", table: "summary,table", training: "coco,yolo" };
const dialog = byId("exporting");
const form = dialog.querySelector("form");
const { crop, behind, colour, backdrop, margin, canvas, format } = form.elements;
let scope = "all";
let isRunning = false;

/** Pass `show` the reply, or the error. Of several calls for one place, the last one counts. */
async function fetchFor(place, asking, show) {
  const mine = (place.asking = asking.then(
    (reply) => [reply],
    (error) => [null, error.message],
  ));
  place.ariaBusy = true;
  const outcome = await mine;
  if (place.asking !== mine) return;
  show(...outcome);
  place.ariaBusy = false;
}

/** A line breaks between words, not at an option's hyphen. */
export const showCommand = (place) =>
  fetchFor(place, request("POST", aboutImage(`commands/${state.mode}`), {}), (lines) =>
    place.replaceChildren(
      ...(lines?.[0] ?? "").split(/(\s)/).map((word) => (word.trim() ? element("span", {}, word) : word)),
    ),
  );

const ticked = () => [...byId("outputs").querySelectorAll(":checked")].map((box) => box.value);

function tick(names) {
  for (const box of byId("outputs").querySelectorAll("input")) box.checked = names.includes(box.value);
}

function render() {
  const hasCutout = ticked().includes("cutout");
  choose(byId("scope"), scope);
  choose(
    byId("goals"),
    Object.keys(GOALS).find((goal) => GOALS[goal] === ticked().join()),
  );
  byId("finishing").hidden = !hasCutout;
  byId("export-options").disabled = isRunning;
  byId("export-run").disabled = isRunning || !ticked().length;
  byId("export-close").textContent = isRunning ? "Stop" : "Close";
  byId("progress-row").hidden = !isRunning;
}

/** The choices are kept with the marks, from which the preview and the command are made. */
async function saveChoices() {
  render();
  byId("export-result").hidden = true;
  await changeChoices({
    save: ticked(),
    crop: crop.checked,
    background: behind.value === "colour" ? colour.value : behind.value,
    margin: margin.value && `${margin.value}%`,
    canvas: canvas.value.trim(),
    format: format.value,
  });
  if (byId("finishing").hidden) return;
  fetchFor(byId("preview"), request("GET", aboutImage("cutout")), (src, problem) =>
    byId("preview").replaceChildren(
      src ? element("img", { src, alt: "The finished cut-out" }) : element("p.bad", {}, problem),
    ),
  );
}

export function openExport() {
  if (!state.sheet || dialog.open) return;
  const box = ({ name, help }) =>
    element(
      "label.check",
      {},
      element("input", { type: "checkbox", value: name }),
      element("span", {}, name, element("span.small", {}, help)),
    );
  const saved = choices();
  byId("outputs").replaceChildren(...project.outputs[state.mode].map(box));
  tick(saved.save ?? GOALS[state.mode === "subject" ? "cutout" : "masks"].split(","));
  const isColour = saved.background?.startsWith("#");
  behind.value = isColour ? "colour" : (saved.background ?? "");
  if (isColour) colour.value = saved.background;
  crop.checked = saved.crop;
  [margin.value, canvas.value, format.value] = [
    saved.margin?.slice(0, -1) ?? "",
    saved.canvas ?? "",
    saved.format ?? "",
  ];
  byId("scope").hidden = !project.isFolder;
  byId("scope").firstElementChild.textContent = `All ${project.images.length.toLocaleString()} images`;
  byId("destination").textContent = `Writes to ${project.output}`;
  dialog.showModal();
  saveChoices();
}

/** Follow the export that `start` begins, or finds running, to its end. */
async function follow(start) {
  const log = byId("export-log");
  isRunning = byId("export-result").hidden = true;
  render();
  dialog.scrollTop = dialog.scrollHeight;
  let job;
  try {
    for (job = await start(); job.isRunning; job = await request("GET", "export")) {
      if (job.count > 1) Object.assign(byId("progress"), { max: job.count, value: job.done });
      else byId("progress").removeAttribute("value");
      byId("progress-text").textContent =
        job.count > 1 ? `${job.title} ${job.done.toLocaleString()} of ${job.count.toLocaleString()}` : "";
      await new Promise((resolve) => setTimeout(resolve, MILLISECONDS_BETWEEN_LOOKS));
    }
  } catch (error) {
    job = { log: [error.message], hasFailed: true };
  }
  Object.assign(log, { textContent: job.log.join("\n"), className: job.hasFailed ? "bad" : "" });
  byId("download").hidden = !job.hasFiles;
  byId("report").hidden = !job.hasFiles || !project.isFolder;
  isRunning = byId("export-result").hidden = false;
  render();
  for (const part of [log, dialog]) part.scrollTop = part.scrollHeight;
  byId("export-close").focus();
}

/** After a reload, go back to an export that is still running. */
export async function resumeExport() {
  const job = await request("GET", "export");
  if (!job.isRunning) return;
  openExport();
  follow(() => job);
}

form.onchange = async ({ target }) => {
  if (target === colour) behind.value = "colour";
  if (target === behind && behind.value === "file") return backdrop.click();
  if (target === backdrop && backdrop.files.length) {
    const reader = new FileReader();
    await new Promise((onload) => Object.assign(reader, { onload }).readAsDataURL(backdrop.files[0]));
    // If this fails, the preview says that the picture is missing.
    await request("PUT", "backdrop", { data: reader.result.split(",")[1] }).catch(() => {});
    behind.value = "file";
  }
  saveChoices();
};
backdrop.oncancel = (event) => {
  event.stopPropagation();
  saveChoices();
};
form.onsubmit = (event) => {
  event.preventDefault();
  follow(async () => {
    await saver.flush();
    if (saver.failure) throw new Error(`The marks are not saved, so nothing was exported. ${saver.failure}`);
    return request("POST", aboutImage(`export/${state.mode}`), { all: scope === "all" });
  });
};
onChoice(byId("goals"), (goal) => {
  tick(GOALS[goal].split(","));
  saveChoices();
});
onChoice(byId("scope"), (chosen) => {
  scope = chosen;
  render();
});
byId("export-close").onclick = () => (isRunning ? request("DELETE", "export") : dialog.close());
dialog.addEventListener("cancel", (event) => isRunning && event.preventDefault());
