// What each tool does with a click or a drag: it makes marks, whose meaning the library gives.

import { byId } from "web/elements.js";
import { labelAt } from "./drawing.js";
import { addMarks, changeMarks, state, update } from "./state.js";

const SUBJECT = 1;
const REACH_OF_POINT = 10; // on the screen

export const HINTS = {
  select: [
    "Select",
    "Click what belongs to the subject, right-click what does not, or drag a box around it. Click a point to remove it.",
  ],
  brush: ["Brush", "Paint a short stroke as an example. The rest of the picture follows."],
  override: ["Override", "Paint the result itself, exactly where it is wrong. Nothing else changes."],
  extend: ["Override", "Start inside a region and paint outwards to extend it. Nothing else changes."],
  eraser: ["Eraser", "Rub out your own marks and overrides."],
  merge: ["Merge", "Click a region and then another to join them, or drag a line across several."],
  name: ["Name", "Click a region and type its name. The exports carry it."],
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

/** The marks with their box, if any, grown to hold all that is marked as the subject. */
function withRoomyBox(marks) {
  const box = marks.find((mark) => mark.do === "box");
  if (!box) return marks;
  const corners = marks
    .filter((mark) => mark.label === SUBJECT && mark.do !== "paint")
    .flatMap(({ point, points = [point], radius = 0 }) =>
      points.flatMap((centre) => [-1, 1].map((way) => centre.map((part) => part + way * (radius + 3)))),
    )
    .concat(box.points);
  const corner = (pick) => inPicture([0, 1].map((axis) => pick(...corners.map((point) => point[axis]))));
  return marks.map((mark) => (mark === box ? { do: "box", points: [corner(Math.min), corner(Math.max)] } : mark));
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
  // A stroke replaces the points under it that say otherwise.
  const survives = (mark) =>
    mark.do !== "point" || kind === "paint" || mark.label === label || !covers(draft, mark.point);
  const end = () => {
    if (draft.points.some((point) => viewer.contains(point)))
      changeMarks(withRoomyBox([...state.sheet.marks.filter(survives), draft]));
    else update({ draft: null });
  };
  return tracing(viewer, draft, end);
}

function select(viewer, start, event) {
  const { marks } = state.sheet;
  const addBox = (box) => {
    const [from, to] = box.points;
    const isInside = (point) => point.every((part, axis) => (part - from[axis]) * (part - to[axis]) < 0);
    // The box replaces the last one, and the points that put the subject elsewhere.
    const survives = (mark) =>
      mark.do === "point" ? mark.label !== SUBJECT || isInside(mark.point) : mark.do !== "box";
    changeMarks(withRoomyBox([...marks.filter(survives), box]));
  };
  const isUnderPointer = ({ do: kind, point }) =>
    kind === "point" &&
    distance([point[0] + 0.5, point[1] + 0.5], start) <= Math.max(REACH_OF_POINT / viewer.scale, 0.75);
  const isLarge = ({ points: [from, to] }) =>
    [0, 1].every((axis) => Math.abs(to[axis] - from[axis]) * viewer.scale > REACH_OF_POINT);
  return {
    move(point, hasMoved) {
      if (hasMoved) state.draft = { do: "box", points: [inPicture(start), inPicture(point)] };
      viewer.redraw();
    },
    end() {
      const point = { do: "point", label: labelFor(event), point: start.map(Math.floor) };
      if (state.draft && isLarge(state.draft)) addBox(state.draft);
      else if (marks.some(isUnderPointer)) changeMarks(marks.filter((mark) => !isUnderPointer(mark)));
      else if (viewer.contains(start)) changeMarks(withRoomyBox([...marks, point]));
      else update({ draft: null });
    },
    cancel: () => update({ draft: null }),
  };
}

function merge(viewer, start) {
  const draft = { do: "trail", points: [start] };
  return tracing(viewer, draft, (hasMoved) => {
    // Each region is told by the middle of the trail within it, which is well away from its border.
    const crossed = Map.groupBy([...(hasMoved || !state.picked ? [] : [state.picked]), ...draft.points], labelAt);
    crossed.delete(0);
    const [kept, ...joined] = [...crossed.values()].map((points) => points[points.length >> 1].map(Math.floor));
    update({ draft: null, picked: joined.length || state.picked ? null : kept });
    if (joined.length) addMarks({ do: "merge", points: [kept, ...joined] });
  });
}

function askName(viewer, point) {
  const form = byId("naming");
  const [input] = form.elements;
  const { sheet } = state;
  const before = state.answer.names[labelAt(point)] ?? "";
  const finish = (name) => {
    input.onblur = null;
    form.hidden = true;
    viewer.canvas.focus();
    if (name !== before && state.sheet === sheet) addMarks({ do: "name", point, name });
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
  if (tool === "merge") return merge(viewer, point);
  if (tool === "brush") return stroke(viewer, point, "stroke", labelFor(event));
  if (tool === "override") return stroke(viewer, point, "paint", mode === "regions" ? undefined : labelFor(event));
  if (tool === "eraser") return stroke(viewer, point, "erase");
  return null;
}

export function click(viewer, point) {
  // A tap ends by moving the focus to the canvas, so the field must come after that.
  if (state.tool === "name" && labelAt(point)) setTimeout(() => askName(viewer, point.map(Math.floor)), 30);
}
