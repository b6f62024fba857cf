// Joins the parts: opens images, keeps the controls in step with the state, and takes the keys.

import { byId, choose, element, onChoice } from "web/elements.js";
import { Viewer, isTyping } from "web/viewer.js";
import { askAgain, isAnswered, sharpenSoon } from "./answers.js";
import "./classes.js";
import { darkScheme, draw, hasBrush } from "./drawing.js";
import { openExport, resumeExport, showCommand } from "./export.js";
import { Sheet } from "./saving.js";
import { request } from "./server.js";
import {
  MODES,
  aboutImage,
  changeMarks,
  changeSettings,
  classOrder,
  lastMark,
  offeredTools,
  onUpdate,
  project,
  saver,
  setMark,
  settings,
  sheets,
  state,
  update,
  usesModel,
} from "./state.js";
import { neighbour, openDoubtful, refreshStrip, setUpStrip } from "./strip.js";
import { HINTS, click, grab } from "./tools.js";

const TOOL_KEYS = {
  a: "select",
  b: "brush",
  o: "override",
  e: "eraser",
  m: "merge",
  n: "name",
  h: "move",
  i: "add",
  x: "remove",
  l: "split",
};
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

let opening = new AbortController();

/** Bring an image's sheets up to date with the saved marks, unless changes of our own still wait. */
function adoptMarks(name, image) {
  for (const [mode, { marks, deep }] of Object.entries(image.marks)) {
    const isNew = !sheets.has(`${mode} ${name}`);
    if (isNew) sheets.set(`${mode} ${name}`, new Sheet(saver, name, mode));
    if (isNew || saver.isSaved)
      Object.assign(sheets.get(`${mode} ${name}`), { deep: marks.length ? deep : null }).adopt(marks);
  }
}

function keepPlace() {
  history.replaceState(null, "", `#${new URLSearchParams({ mode: state.mode, image: state.name })}`);
}

async function open(name) {
  if (!name) return;
  opening.abort();
  const { signal } = (opening = new AbortController());
  update({ name, sheet: null, image: null, answer: null, problem: null, notice: null, picked: null, draft: null });
  keepPlace();
  try {
    await saver.flush();
    const image = await request("GET", aboutImage("image"), null, { signal });
    const bitmap = await createImageBitmap(
      await request("GET", aboutImage("photo", { step: image.step }), null, { signal }),
    );
    signal.throwIfAborted();
    image.photo = { bitmap, width: bitmap.width, box: [0, 0, bitmap.width * image.step, bitmap.height * image.step] };
    viewer.open(image.width, image.height);
    adoptMarks(name, image);
    update({ image, sheet: sheets.get(`${state.mode} ${name}`) });
    showCommand(byId("command"));
  } catch (error) {
    if (!signal.aborted) update({ problem: error.message });
  }
}

/** Take up what other tabs and programs have done while this tab was away. */
async function catchUp() {
  Object.assign(project, await request("GET", "project").catch(() => null));
  await saver.flush();
  const { name, sheet } = state;
  const marks = sheet?.marks;
  const paths = ["settings", aboutImage("image")];
  const [saved, image] = await Promise.all(paths.map((path) => request("GET", path).catch(() => null)));
  if (saver.isSaved) Object.assign(settings, saved);
  if (image && sheet?.marks === marks) adoptMarks(name, image);
  if (project.isFolder) refreshStrip();
  update();
}

function setMode(mode) {
  const { tools, looks } = MODES[mode];
  byId("looks").replaceChildren(...Object.entries(looks).map(([value, title]) => element("button", { value }, title)));
  const sheet = state.image && sheets.get(`${mode} ${state.name}`);
  update({
    mode,
    sheet,
    tool: tools[0],
    look: Object.keys(looks)[0],
    label: 1,
    answer: null,
    notice: null,
    picked: null,
    draft: null,
  });
  if (project.isFolder) refreshStrip();
}

function chooseMode(mode) {
  if (mode === state.mode) return;
  setMode(mode);
  keepPlace();
  changeSettings({ mode });
}

function chooseTool(tool) {
  if (offeredTools().includes(tool)) update({ tool, picked: null });
}

function setDetail(exponent) {
  const value = Number((2 ** exponent).toPrecision(2));
  state.detail = null;
  if (state.sheet) setMark("detail", value);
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
}

function render() {
  const { name, mode, tool, sheet, image, answer } = state;
  const problem = state.problem ?? image?.marks[mode].problem;
  if (!offeredTools().includes(tool)) return update({ tool: offeredTools()[0] });
  document.title = `${name} · acsfcm`;
  byId("name").textContent = name;
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  byId("undo").disabled = !sheet?.canUndo;
  byId("redo").disabled = !sheet?.canRedo;
  byId("clear").disabled = !sheet?.marks.length;
  byId("export").disabled = byId("deep").disabled = !sheet;
  for (const part of document.querySelectorAll("[data-mode]")) part.hidden = !part.dataset.mode.includes(mode);
  for (const button of byId("tools").children) button.hidden = !offeredTools().includes(button.value);
  for (const [id, value] of Object.entries({ modes: mode, tools: tool, looks: state.look, sides: state.label }))
    choose(byId(id), value);

  [byId("tool-name").textContent, byId("tool-hint").textContent] =
    HINTS[mode === "regions" && tool === "override" ? "extend" : tool];
  byId("size-row").hidden = !hasBrush();
  byId("size").value = state.brush;
  byId("deep").checked = usesModel();
  if (!state.detail) byId("detail").value = Math.log2(lastMark("detail")?.value ?? 1);
  byId("region-count").textContent = answer?.count
    ? `${answer.count} ${answer.count === 1 ? "region" : "regions"}`
    : "";
  byId("notes").textContent = [...(image?.notes ?? []), ...(answer?.notes ?? []), project.skipped].join(" ").trim();
  const hint = state.notice ?? (state.picked && "Now click the one to join to it.") ?? answer?.prompt;
  const message = problem ?? hint ?? image?.warning ?? answer?.warning;
  Object.assign(byId("message"), { hidden: !message, className: problem ? "floating bad" : "floating" });
  byId("message").firstElementChild.textContent = message;
  byId("again").hidden = !problem;

  byId("busy").textContent = answer ? "Working…" : "Analysing the picture…";
  if (usesModel()) byId("busy").append(" A model's first use downloads it.");
  viewer.canvas.style.cursor = { move: "grab", merge: "pointer", name: "text" }[tool] ?? "crosshair";
  if (!isAnswered()) viewer.canvas.ariaBusy = true;
  viewer.redraw();
  sharpenSoon(viewer);
  renderSaving();
}

function keyAction({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  const letter = key.toLowerCase();
  if ((ctrlKey || metaKey) && !altKey) {
    return { z: () => timeTravel(shiftKey ? "redo" : "undo"), y: () => timeTravel("redo"), s: openExport }[letter];
  }
  if (state.draft || (altKey && key.startsWith("Arrow"))) return null;
  const labels = { subject: [1, 2], classes: classOrder(), regions: [] }[state.mode];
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
    arrowleft: () => open(neighbour(-1)),
    arrowright: () => open(neighbour(1)),
    d: project.isFolder && openDoubtful,
    escape: state.picked && (() => update({ picked: null })),
    g: () => byId("filter").select(),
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
      "header button, main button, #folder button, aside button, aside [type=range], aside [type=checkbox]",
    )
  )
    viewer.canvas.focus();
});

onChoice(byId("modes"), chooseMode);
onChoice(byId("tools"), chooseTool);
onChoice(byId("looks"), (look) => update({ look }));
onChoice(byId("sides"), (label) => update({ label: Number(label) }));
byId("previous").onclick = () => open(neighbour(-1));
byId("next").onclick = () => open(neighbour(1));
byId("undo").onclick = () => timeTravel("undo");
byId("redo").onclick = () => timeTravel("redo");
byId("clear").onclick = () => confirm(`Clear the marks that this mode has on ${state.name}?`) && changeMarks([]);
byId("size").oninput = (event) => update({ brush: Number(event.target.value) });
byId("detail").oninput = (event) => update({ detail: Number((2 ** event.target.value).toPrecision(2)) });
byId("detail").onchange = (event) => setDetail(event.target.value);
byId("deep").onchange = ({ target }) =>
  state.mode === "classes" ? changeSettings({ deep: { classes: target.checked } }) : setMark("deep", target.checked);
byId("export").onclick = openExport;
byId("again").onclick = () => (state.sheet && state.problem ? askAgain() : open(state.name));
byId("retry").onclick = () => saver.flush();
byId("discard").onclick = () => {
  if (!confirm("Give up the marks that are not saved?")) return;
  saver.discard();
  location.reload();
};
byId("copy").onclick = async ({ target }) => {
  await navigator.clipboard.writeText(byId("command").textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
};
for (const id of ["previous", "next"]) byId(id).hidden = !project.isFolder;
darkScheme.onchange = () => viewer.redraw();
addEventListener("focus", catchUp);
saver.addEventListener("change", () => {
  if (state.sheet) showCommand(byId("command"));
  update();
});
if (project.isFolder) setUpStrip(open);
onUpdate(render);

const place = new URLSearchParams(location.hash.slice(1));
setMode(Object.hasOwn(MODES, place.get("mode")) ? place.get("mode") : settings.mode);
await open(project.images.includes(place.get("image")) ? place.get("image") : project.images[0]);
resumeExport();
