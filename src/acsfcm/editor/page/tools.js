// What each tool does with a click or a drag: it makes marks, whose meaning the library gives.

import { byId } from "web/elements.js";
import { labelAt } from "./drawing.js";
import { addMarks, changeMarks, state, update } from "./state.js";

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
      changeMarks([...state.sheet.marks.filter(survives), draft]);
    else update({ draft: null });
  };
  return tracing(viewer, draft, end);
}

function select(viewer, start, event) {
  const within = ([x, y]) => [
    Math.min(Math.max(Math.round(x), 0), viewer.width),
    Math.min(Math.max(Math.round(y), 0), viewer.height),
  ];
  const { marks } = state.sheet;
  return {
    move(point, hasMoved) {
      if (hasMoved) state.draft = { do: "box", points: [within(start), within(point)] };
      viewer.redraw();
    },
    end() {
      const box = state.draft;
      const isUnderPointer = (mark) =>
        mark.do === "point" &&
        distance(
          mark.point.map((part) => part + 0.5),
          start,
        ) <= Math.max(REACH_OF_POINT / viewer.scale, 0.75);
      const sides = box && [0, 1].map((axis) => Math.abs(box.points[0][axis] - box.points[1][axis]));
      if (box && Math.min(...sides) * viewer.scale > REACH_OF_POINT)
        changeMarks([...marks.filter((mark) => mark.do !== "box"), box]);
      else if (marks.some(isUnderPointer)) changeMarks(marks.filter((mark) => !isUnderPointer(mark)));
      else if (viewer.contains(start)) addMarks({ do: "point", label: labelFor(event), point: start.map(Math.floor) });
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
