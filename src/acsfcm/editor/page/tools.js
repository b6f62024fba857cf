// What each tool does with a click or a drag: it makes marks, whose meaning the library gives.

import { byId } from "web/elements.js";
import { labelAt, lineOf } from "./drawing.js";
import { addMarks, changeMarks, choices, project, state, update } from "./state.js";

const SUBJECT = 1;
const REACH_OF_POINT = 10; // on the screen, as is the next
const LEAST_BOX = 24;
const MILLISECONDS_OF_DOUBLE_CLICK = 500;
const TO_EXCLUDE = matchMedia("(pointer: coarse)").matches ? "choose Background for" : "right-click";
let lastPointAt = 0;

export const HINTS = {
  select: [
    "Select",
    `Point at what belongs to the subject, ${TO_EXCLUDE} what does not, or drag a box around each thing. Click a point to remove it.`,
  ],
  add: ["Add an object", "Draw around it, or click for a disc of the brush's size."],
  remove: ["Remove an object", "Click it, or drag a line across several."],
  split: ["Split an object", "Draw a line right across it."],
  brush: ["Brush", "Paint a short stroke as an example. The rest of the picture follows."],
  override: ["Override", "Paint the result itself, exactly where it is wrong. Nothing else changes."],
  extend: ["Override", "Start inside a region and paint outwards to extend it. Nothing else changes."],
  eraser: ["Eraser", "Touch a mark to take it back: a stroke, point, box, name, merge or change of objects."],
  merge: ["Join", "Click one and then another to join them, or drag a line across several."],
  name: ["Name", "Click a region or a thing, and type its name. The exports carry it."],
  move: ["Move", "Drag the picture, and scroll or pinch to zoom. With any tool, hold Space or use two fingers."],
};

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const rounded = (point) => point.map((part) => Math.round(10 * part) / 10);
const labelFor = (event) =>
  state.mode === "subject" && (event.button === 2 || event.altKey) ? 3 - state.label : state.label;

function distanceToSegment(point, from, to) {
  const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
  const along = Math.min(
    Math.max(((point[0] - from[0]) * dx + (point[1] - from[1]) * dy) / (dx * dx + dy * dy || 1), 0),
    1,
  );
  return distance(point, [from[0] + along * dx, from[1] + along * dy]);
}

const covers = ({ points, radius }, point) =>
  points.some((to, i) => distanceToSegment(point, points[i - 1] ?? to, to) <= radius + 1);

const inPicture = (point) =>
  [state.image.width, state.image.height].map((side, axis) => Math.min(Math.max(Math.round(point[axis]), 0), side));

/** Whether a stroke touches the line that stands for a mark. */
function touches(viewer, { points, radius }, mark) {
  const line = { points: lineOf(mark), radius: radius + Math.max(mark.radius ?? 0, REACH_OF_POINT / 2 / viewer.scale) };
  return points.some((to, i) => {
    const from = points[i - 1] ?? to;
    const count = Math.ceil(distance(from, to) / line.radius) + 1;
    const along = (step) => from.map((part, axis) => part + ((to[axis] - part) * (step + 1)) / count);
    return Array.from({ length: count }).some((_, step) => covers(line, along(step)));
  });
}

/** Add a mark, and say so if an override keeps it from showing. */
function addBeside(marks, mark) {
  changeMarks([...marks, mark]);
  const overrides = ["point", "stroke"].includes(mark.do) ? marks.filter((own) => own.do === "paint") : [];
  if (overrides.some((own) => own.label !== mark.label && lineOf(mark).every((point) => covers(own, point))))
    update({ notice: "An override decides the result here. The eraser takes it back." });
}

/** A drag that draws `draft` as its points are added. */
function tracing(viewer, draft, end) {
  update({ draft });
  const move = (point) => {
    if (distance(point, draft.points.at(-1)) * viewer.scale >= 2) draft.points.push(rounded(point));
    viewer.redraw();
  };
  return { move, end, cancel: () => update({ draft: null }) };
}

function stroke(viewer, start, kind, label) {
  const radius = Math.max(Math.round((5 * state.brush) / viewer.scale) / 10, 0.5);
  const draft = { do: kind, label, radius, points: [rounded(start)] };
  if (kind === "paint" && state.mode === "classes" && project.hasGivenClasses) draft.among = state.answer?.order.length;
  const end = () => {
    const { marks } = state.sheet;
    if (kind === "erase") {
      const kept = marks.filter((mark) => mark.do === "erase" || !touches(viewer, draft, mark));
      return kept.length < marks.length ? changeMarks(kept) : update({ draft: null });
    }
    if (kind === "split" || (kind === "add" && draft.points.length > 2)) draft.radius = 1;
    // A stroke replaces the points under it that say otherwise.
    const survives = (mark) =>
      mark.do !== "point" || kind !== "stroke" || mark.label === label || !covers(draft, mark.point);
    if (draft.points.some((point) => viewer.contains(point))) addBeside(marks.filter(survives), draft);
    else update({ draft: null });
  };
  return tracing(viewer, draft, end);
}

function select(viewer, start, event) {
  const { marks } = state.sheet;
  const label = labelFor(event);
  const isWithin = (point, { points: [from, to] }) =>
    point.every((part, axis) => (part - from[axis]) * (part - to[axis]) <= 0);
  const middle = ({ points: [from, to] }) => from.map((part, axis) => (part + to[axis]) / 2);
  const addBox = (box) => {
    // A box replaces one around the same thing, and the points that it contradicts.
    const isSame = (other) =>
      (other.label ?? SUBJECT) === label && isWithin(middle(other), box) && isWithin(middle(box), other);
    const kept = [...marks.filter((mark) => mark.do !== "box" || !isSame(mark)), box];
    const isBoxed = (point) => kept.some((mark) => mark.do === "box" && mark.label !== 2 && isWithin(point, mark));
    const holds = (point) => (label === SUBJECT ? isBoxed(point) : !isWithin(point, box));
    changeMarks(kept.filter((mark) => mark.do !== "point" || mark.label !== SUBJECT || holds(mark.point)));
  };
  const isUnderPointer = ({ do: kind, point }) =>
    kind === "point" &&
    distance([point[0] + 0.5, point[1] + 0.5], start) <= Math.max(REACH_OF_POINT / viewer.scale, 0.75);
  const isLarge = ({ points: [from, to] }) =>
    [0, 1].every((axis) => Math.abs(to[axis] - from[axis]) * viewer.scale > LEAST_BOX);
  return {
    move(point, hasMoved) {
      if (hasMoved) state.draft = { do: "box", label, points: [inPicture(start), inPicture(point)] };
      viewer.redraw();
    },
    end() {
      const isSecondClick = event.timeStamp - lastPointAt < MILLISECONDS_OF_DOUBLE_CLICK;
      lastPointAt = event.timeStamp;
      if (state.draft && isLarge(state.draft)) addBox(state.draft);
      else if (marks.some(isUnderPointer) && !isSecondClick) changeMarks(marks.filter((mark) => !isUnderPointer(mark)));
      else if (viewer.contains(start) && !marks.some(isUnderPointer))
        addBeside(marks, { do: "point", label, point: start.map(Math.floor) });
      else update({ draft: null });
    },
    cancel: () => update({ draft: null }),
  };
}

/** A click or a line that picks regions or objects. To `remove` takes one of them, and to join takes two. */
function pick(viewer, start, kind) {
  const draft = { do: "trail", points: [start] };
  return tracing(viewer, draft, (hasMoved) => {
    // Each is told by the middle of the trail within it, which is well away from its border.
    const trail = [...(hasMoved || !state.picked ? [] : [state.picked]), ...draft.points];
    const crossed = Map.groupBy(trail, (point) => labelAt(point));
    crossed.delete(0);
    const points = [...crossed.values()].map((within) => within[within.length >> 1].map(Math.floor));
    const isEnough = points.length > (kind === "remove" ? 0 : 1);
    update({ draft: null, picked: isEnough || state.picked ? null : points[0] });
    if (isEnough) addMarks({ do: kind, points });
  });
}

function askName(viewer, point) {
  const form = byId("naming");
  const [input] = form.elements;
  const { sheet } = state;
  const before = state.answer.names?.[labelAt(point)] ?? "";
  const finish = (name) => {
    input.onblur = null;
    form.hidden = true;
    viewer.canvas.focus();
    if (name === before || state.sheet !== sheet) return;
    const others = sheet.marks.filter((mark) => mark.do !== "name" || labelAt(mark.point) !== labelAt(point));
    changeMarks(name ? [...others, { do: "name", point, name }] : others);
  };
  const { offsetLeft, clientWidth } = viewer.canvas;
  const left = Math.min(Math.max(point[0] * viewer.scale + viewer.left, 100), clientWidth - 100) + offsetLeft;
  Object.assign(form.style, { left: `${left}px`, top: `${Math.max(point[1] * viewer.scale + viewer.top, 24)}px` });
  form.hidden = false;
  input.value = before;
  input.select();
  input.focus();
  input.onblur = () => finish(input.value.trim());
  input.onkeydown = (event) => {
    if (event.key === "Escape") finish(before);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    input.blur();
  };
}

/** Take a drag for the present tool, or leave it to the viewer. */
export function grab(viewer, point, event) {
  const { tool, mode, sheet } = state;
  if (!sheet || (event.button === 2 && mode !== "subject")) return null;
  if (tool === "select") return select(viewer, point, event);
  if (tool === "merge") return pick(viewer, point, mode === "regions" ? "merge" : "join");
  if (tool === "remove") return pick(viewer, point, tool);
  if (tool === "split") return stroke(viewer, point, tool);
  if (tool === "add")
    return stroke(viewer, point, tool, choices().objects.find((own) => own === state.label) ?? choices().objects[0]);
  if (tool === "brush") return stroke(viewer, point, "stroke", labelFor(event));
  if (tool === "override") return stroke(viewer, point, "paint", mode === "regions" ? undefined : labelFor(event));
  if (tool === "eraser") return stroke(viewer, point, "erase");
  return null;
}

export function click(viewer, point) {
  // A tap ends by moving the focus to the canvas, so the field must come after that.
  if (state.tool === "name" && (labelAt(point) || labelAt(point, "alpha") > 127))
    setTimeout(() => askName(viewer, point.map(Math.floor)), 30);
}
