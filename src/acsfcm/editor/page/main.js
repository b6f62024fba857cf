// Joins the parts: opens images, keeps the controls in step with the state, and takes the keys.

import { byId, choose, element, onChoice } from "web/elements.js";
import { Viewer, isTyping } from "web/viewer.js";
import { isAnswered, sharpenSoon } from "./answers.js";
import "./classes.js";
import { darkScheme, draw, hasBrush } from "./drawing.js";
import { openExport, resumeExport, showCommands } from "./export.js";
import { setUpPicker } from "./picker.js";
import { Sheet } from "./saving.js";
import { request } from "./server.js";
import {
  MODES,
  aboutImage,
  changeMarks,
  changeSettings,
  lastMark,
  listedClasses,
  onUpdate,
  project,
  saver,
  settings,
  state,
  update,
} from "./state.js";
import { HINTS, click, grab } from "./tools.js";

const TOOL_KEYS = { a: "select", b: "brush", o: "override", e: "eraser", m: "merge", n: "name", h: "move" };
const MODE_KEYS = { s: "subject", c: "classes", r: "regions" };

const viewer = new Viewer(byId("picture"), {
  paint(context) {
    draw(context, viewer);
    viewer.canvas.ariaBusy = !isAnswered();
  },
  grab: (point, event) => grab(viewer, point, event),
  click: (point) => click(viewer, point),
  hover(pointer) {
    state.pointer = pointer;
    if (state.tool !== "select" && state.tool !== "move") viewer.redraw();
  },
  moved: () => sharpenSoon(viewer),
});

// Sheets that were changed are kept, with their undo history and whatever is not saved yet.
const sheets = new Map();
let opening = new AbortController();

function sheetFor(image, mode) {
  const key = `${mode} ${image.name}`;
  if (!sheets.get(key)?.isTouched) sheets.set(key, new Sheet(saver, image.name, mode, image.marks[mode]));
  return sheets.get(key);
}

function keepPlace() {
  history.replaceState(null, "", `#${new URLSearchParams({ mode: state.mode, image: project.images[state.index] })}`);
}

async function open(index) {
  if (!project.images[index]) return;
  opening.abort();
  const { signal } = (opening = new AbortController());
  update({ index, sheet: null, image: null, answer: null, problem: null, picked: null, draft: null });
  keepPlace();
  try {
    const image = await request("GET", aboutImage("image"), null, { signal });
    const bitmap = await createImageBitmap(
      await request("GET", aboutImage("photo", { step: image.step }), null, { signal }),
    );
    signal.throwIfAborted();
    image.photo = { bitmap, width: bitmap.width, box: [0, 0, bitmap.width * image.step, bitmap.height * image.step] };
    viewer.open(image.width, image.height);
    update({ image, sheet: sheetFor(image, state.mode) });
    refreshCommand();
  } catch (error) {
    if (!signal.aborted) update({ problem: error.message });
  }
}

function setMode(mode) {
  const { tools, looks } = MODES[mode];
  byId("looks").replaceChildren(...Object.entries(looks).map(([value, title]) => element("button", { value }, title)));
  const sheet = state.image && sheetFor(state.image, mode);
  update({
    mode,
    sheet,
    tool: tools[0],
    look: Object.keys(looks)[0],
    label: 1,
    answer: null,
    picked: null,
    draft: null,
  });
}

function chooseMode(mode) {
  if (mode === state.mode) return;
  setMode(mode);
  keepPlace();
  changeSettings({ mode });
}

function chooseTool(tool) {
  if (MODES[state.mode].tools.includes(tool)) update({ tool, picked: null });
}

function refreshCommand() {
  if (state.sheet) showCommands(byId("command"), { all: project.isFolder && state.mode === "classes" });
}

function setDetail(exponent) {
  const value = Number((2 ** exponent).toPrecision(2));
  state.detail = null;
  if (state.sheet) changeMarks([...state.sheet.marks.filter((mark) => mark.do !== "detail"), { do: "detail", value }]);
}

function timeTravel(way) {
  if (state.draft) return;
  state.sheet?.[way]();
  update({ picked: null });
}

function renderSaving() {
  const status = saver.failure ? "failed" : saver.isSaved ? "saved" : "saving";
  byId("saved").dataset.state = status;
  byId("saved").textContent = { failed: "Not saved", saved: "Saved", saving: "Saving…" }[status];
  byId("unsaved").hidden = !saver.failure;
  byId("unsaved").firstElementChild.textContent = `Your latest marks are not saved. ${saver.failure}`;
  byId("retry").hidden = saver.isSaved;
}

function render() {
  const { index, mode, tool, sheet, answer, problem } = state;
  const name = project.images[index];
  document.title = `${name} · acsfcm`;
  byId("name").textContent = name;
  byId("place").textContent = project.isFolder
    ? `${(index + 1).toLocaleString()} of ${project.images.length.toLocaleString()}`
    : "";
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === project.images.length - 1;
  byId("undo").disabled = !sheet?.canUndo;
  byId("redo").disabled = !sheet?.canRedo;
  byId("clear").disabled = !sheet?.marks.length;
  byId("export").disabled = byId("apply").disabled = !sheet;
  for (const part of document.querySelectorAll("[data-mode]")) part.hidden = part.dataset.mode !== mode;
  for (const button of byId("tools").children) button.hidden = !MODES[mode].tools.includes(button.value);
  for (const [id, value] of Object.entries({ modes: mode, tools: tool, looks: state.look, sides: state.label }))
    choose(byId(id), value);

  [byId("tool-name").textContent, byId("tool-hint").textContent] =
    HINTS[mode === "regions" && tool === "override" ? "extend" : tool];
  byId("size-row").hidden = !hasBrush();
  byId("size").value = state.brush;
  byId("deep").checked = settings.deep[mode];
  if (!state.detail) byId("detail").value = Math.log2(lastMark("detail")?.value ?? 1);
  byId("region-count").textContent = answer?.count
    ? `${answer.count} ${answer.count === 1 ? "region" : "regions"}`
    : "";
  byId("notes").textContent = [...(state.image?.notes ?? []), ...(answer?.notes ?? [])].join(" ");
  const message = problem ?? answer?.prompt ?? (state.picked && "Now click the region to join to it.");
  Object.assign(byId("message"), {
    hidden: !message || message === saver.failure,
    textContent: message,
    className: problem ? "floating bad" : "floating",
  });

  byId("busy").textContent = answer ? "Working…" : "Analysing the picture…";
  viewer.canvas.style.cursor = { move: "grab", merge: "pointer", name: "text" }[tool] ?? "crosshair";
  if (!isAnswered()) viewer.canvas.ariaBusy = true;
  viewer.redraw();
  sharpenSoon(viewer);
  renderSaving();
}

function keyAction({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  const letter = key.toLowerCase();
  if ((ctrlKey || metaKey) && !altKey) {
    return { z: () => timeTravel(shiftKey ? "redo" : "undo"), y: () => timeTravel("redo"), s: () => openExport("one") }[
      letter
    ];
  }
  if (state.draft || (altKey && key.startsWith("Arrow"))) return null;
  const labels = { subject: [1, 2], classes: listedClasses().map((entry) => entry.number), regions: [] }[state.mode];
  const looks = Object.keys(MODES[state.mode].looks);
  const resize = (factor) =>
    update({ brush: Math.min(Math.max(state.brush * factor, byId("size").min), byId("size").max) });
  const refine = (steps) => {
    if (state.mode !== "regions") return;
    byId("detail").stepUp(steps);
    setDetail(byId("detail").value);
  };
  if (letter in TOOL_KEYS) return () => chooseTool(TOOL_KEYS[letter]);
  if (letter in MODE_KEYS) return () => chooseMode(MODE_KEYS[letter]);
  if (labels[key - 1]) return () => update({ label: labels[key - 1] });
  return {
    arrowleft: () => open(state.index - 1),
    arrowright: () => open(state.index + 1),
    escape: state.picked && (() => update({ picked: null })),
    g: () => byId("choose").click(),
    v: () => update({ look: looks[(looks.indexOf(state.look) + 1) % looks.length] }),
    u: () => looks.includes("unsure") && update({ look: state.look === "unsure" ? "overlay" : "unsure" }),
    "[": () => resize(1 / 1.3),
    "]": () => resize(1.3),
    ",": () => refine(-3),
    ".": () => refine(3),
    "?": () => byId("keys").togglePopover(),
  }[letter];
}

addEventListener("keydown", (event) => {
  if (isTyping(event) || byId("exporting").open || viewer.key(event)) return;
  const action = keyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
});
// After a click on a control, the keys are for the picture again: Space would otherwise press it once more.
addEventListener("click", (event) => {
  if (
    event.detail &&
    document.activeElement.matches(
      "header button, main button, aside button, aside [type=range], aside [type=checkbox]",
    )
  )
    viewer.canvas.focus();
});

onChoice(byId("modes"), chooseMode);
onChoice(byId("tools"), chooseTool);
onChoice(byId("looks"), (look) => update({ look }));
onChoice(byId("sides"), (label) => update({ label: Number(label) }));
byId("previous").onclick = () => open(state.index - 1);
byId("next").onclick = () => open(state.index + 1);
byId("undo").onclick = () => timeTravel("undo");
byId("redo").onclick = () => timeTravel("redo");
byId("clear").onclick = () => changeMarks([]);
byId("size").oninput = (event) => update({ brush: Number(event.target.value) });
byId("detail").oninput = (event) => update({ detail: Number((2 ** event.target.value).toPrecision(2)) });
byId("detail").onchange = (event) => setDetail(event.target.value);
byId("deep").onchange = (event) => changeSettings({ deep: { ...settings.deep, [state.mode]: event.target.checked } });
byId("export").onclick = () => openExport("one");
byId("apply").onclick = () => openExport("all");
byId("retry").onclick = () => saver.flush();
byId("copy").onclick = async ({ target }) => {
  await navigator.clipboard.writeText(byId("command").textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
};
for (const id of ["previous", "next", "apply"]) byId(id).hidden = !project.isFolder;
byId("choose").disabled = !project.isFolder;
darkScheme.onchange = () => viewer.redraw();
saver.addEventListener("change", () => {
  refreshCommand();
  renderSaving();
});
setUpPicker(open);
onUpdate(render);

const place = new URLSearchParams(location.hash.slice(1));
setMode(Object.hasOwn(MODES, place.get("mode")) ? place.get("mode") : settings.mode);
await open(Math.max(project.images.indexOf(place.get("image")), 0));
resumeExport();
