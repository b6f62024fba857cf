// The dialog that runs the command for this image or for all, and the command's text.

import { byId, choose, element, onChoice } from "web/elements.js";
import { request } from "./server.js";
import { aboutImage, listedClasses, project, saver, state } from "./state.js";

const MILLISECONDS_BETWEEN_LOOKS = 250;
const dialog = byId("exporting");
const form = dialog.querySelector("form");
let scope = "one";
let isRunning = false;

/** Fill `place` with the commands for the saved marks. Of several calls, the last one counts. */
export async function showCommands(place, wishes) {
  const mine = (place.asking = request("POST", aboutImage(`commands/${state.mode}`), wishes).then(
    (commands) => commands.join("\n"),
    () => "", // the reason shows with the result, or on export
  ));
  place.ariaBusy = true;
  const text = await mine;
  if (place.asking !== mine) return;
  // A line breaks between words, not at an option's hyphen.
  place.replaceChildren(...text.split(/(\s)/).map((word) => (word.trim() ? element("span", {}, word) : word)));
  place.ariaBusy = false;
}

function wishes() {
  const { crop, fill, background, objects } = form.elements;
  const save = [...byId("outputs").querySelectorAll(":checked")].map((box) => box.value);
  const hasCutout = save.includes("cutout");
  crop.disabled = fill.disabled = !hasCutout;
  return {
    all: scope === "all",
    save,
    crop: hasCutout && crop.checked,
    background: hasCutout && fill.checked ? background.value : null,
    objects: objects.value || null,
  };
}

function render() {
  choose(byId("scope"), scope);
  byId("export-options").disabled = isRunning;
  byId("export-run").disabled = isRunning || !wishes().save.length;
  byId("export-close").textContent = isRunning ? "Stop" : "Close";
  byId("progress-row").hidden = !isRunning;
  if (!isRunning) showCommands(byId("export-command"), wishes());
}

export async function openExport(wantedScope) {
  if (!state.sheet || dialog.open) return;
  scope = wantedScope;
  if (dialog.dataset.shows !== state.mode) {
    const box = ({ name, help, isDefault }) =>
      element(
        "label.check",
        {},
        element("input", { type: "checkbox", value: name, checked: isDefault }),
        element("span", {}, name, element("span.small", {}, help)),
      );
    byId("outputs").replaceChildren(...project.outputs[state.mode].map(box));
  }
  dialog.dataset.shows = state.mode;
  const classes = { subject: [{ number: 1, name: "subject" }], classes: listedClasses(), regions: [] }[state.mode];
  const counted = form.elements.objects.value;
  // Taught classes are labelled in order, passing over those without strokes.
  const labelled = classes.filter(({ number }) => state.answer?.marked?.includes(number) ?? true);
  const options = labelled.map(({ name }, place) => new Option(name, place + 1, false, `${place + 1}` === counted));
  form.elements.objects.replaceChildren(new Option("nothing", ""), ...options);
  byId("objects-row").hidden = !options.length;
  byId("scope").hidden = !project.isFolder;
  byId("scope").lastElementChild.textContent =
    state.mode === "classes" ? `All ${project.images.length.toLocaleString()} images` : "Every image with marks";
  byId("destination").textContent = `Writes to ${project.output}`;
  byId("export-log").hidden = true;
  byId("export-command").ariaBusy = true;
  dialog.showModal();
  await saver.flush();
  render();
}

/** Follow the export that `start` begins, or finds running, to its end. */
async function follow(start) {
  const log = byId("export-log");
  isRunning = log.hidden = true;
  render();
  dialog.scrollTop = dialog.scrollHeight;
  try {
    let job = await start();
    while (job.isRunning) {
      if (job.count > 1) Object.assign(byId("progress"), { max: job.count, value: job.done });
      else byId("progress").removeAttribute("value");
      byId("progress-text").textContent =
        job.count > 1 ? `${job.title} ${job.done.toLocaleString()} of ${job.count.toLocaleString()}` : "";
      await new Promise((resolve) => setTimeout(resolve, MILLISECONDS_BETWEEN_LOOKS));
      job = await request("GET", "export");
    }
    Object.assign(log, { textContent: job.log.join("\n"), className: job.hasFailed ? "bad" : "" });
  } catch (error) {
    Object.assign(log, { textContent: error.message, className: "bad" });
  }
  isRunning = log.hidden = false;
  render();
  for (const part of [log, dialog]) part.scrollTop = part.scrollHeight;
  byId("export-close").focus();
}

/** After a reload, go back to an export that is still running. */
export async function resumeExport() {
  const job = await request("GET", "export");
  if (!job.isRunning) return;
  await openExport("all");
  follow(() => job);
}

form.onchange = render;
form.onsubmit = (event) => {
  event.preventDefault();
  const chosen = wishes();
  follow(async () => {
    await saver.flush();
    if (saver.failure) throw new Error(`The marks are not saved, so nothing was exported. ${saver.failure}`);
    return request("POST", aboutImage(`export/${state.mode}`), chosen);
  });
};
onChoice(byId("scope"), (chosen) => {
  scope = chosen;
  render();
});
byId("export-close").onclick = () => (isRunning ? request("DELETE", "export") : dialog.close());
dialog.addEventListener("cancel", (event) => isRunning && event.preventDefault());
