// Draws the photo, the result and the marks.

import { LabelLayer, muted, overlayLayer, pixel, planeImage, valueAt } from "web/planes.js";
import { markColour, project, settings, state } from "./state.js";

const BOX_COLOUR = "#2563d4";
const CHEQUER = 10;
const LONGEST_NAME = 40;
const SHOWN_OF_BACKGROUND = 0.3;
export const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const scratch = new OffscreenCanvas(1, 1).getContext("2d");
const result = new OffscreenCanvas(1, 1).getContext("2d");
let resultShows = [];

/** The region or object at a point, by the sharpest answer there. */
export function labelAt(point, name = state.mode === "regions" ? "labels" : "objects") {
  const found = [state.answer?.sharp, state.answer].map(
    (answer) => answer?.planes[name] && valueAt(answer.planes[name], point),
  );
  return found[0] ?? found[1] ?? 0;
}

/** The line that stands for a mark. A box has its four sides. */
export function lineOf({ do: kind, point, points = point ? [point] : [] }) {
  if (kind !== "box") return points;
  const [[left, top], [right, bottom]] = points;
  return [points[0], [right, top], points[1], [left, bottom], points[0]];
}

/** Clear a sheet, and give it the size and the transform of `context`. */
function like(context, sheet) {
  const { width, height } = context.canvas;
  if (sheet.canvas.width !== width || sheet.canvas.height !== height) Object.assign(sheet.canvas, { width, height });
  sheet.reset();
  sheet.setTransform(context.getTransform());
  return sheet;
}

function layOver(context, sheet, opacity = 1) {
  context.save();
  context.resetTransform();
  context.globalAlpha = opacity;
  context.drawImage(sheet.canvas, 0, 0);
  context.restore();
}

/** Draw on a clear sheet, which is then laid over the picture as one. */
function onSheet(context, opacity, draw) {
  draw(like(context, scratch));
  layOver(context, scratch, opacity);
}

/** A plane of bytes, from the sharp answer where there is one. */
function drawPlane(sheet, viewer, name, pixelOf) {
  for (const answer of [state.answer, state.answer.sharp]) {
    const plane = answer?.planes[name];
    if (!plane) continue;
    sheet.clearRect(...plane.box);
    viewer.drawImage(sheet, (plane.image ??= planeImage(plane, pixelOf)), plane.box);
  }
}

function chequer() {
  const side = Math.round(CHEQUER * devicePixelRatio);
  const tile = new OffscreenCanvas(2 * side, 2 * side).getContext("2d");
  const [light, dark] = darkScheme.matches ? ["#4a4e55", "#383b41"] : ["#ffffff", "#d9dbdf"];
  tile.fillStyle = light;
  tile.fillRect(0, 0, 2 * side, 2 * side);
  tile.fillStyle = dark;
  for (const at of [0, side]) tile.fillRect(at, at, side, side);
  return tile.createPattern(tile.canvas, "repeat");
}

function drawSubject(context, viewer) {
  onSheet(context, state.look === "faded" ? 1 - SHOWN_OF_BACKGROUND : 1, (sheet) => {
    drawPlane(sheet, viewer, "alpha", (alpha) => (255 - alpha) << 24);
    sheet.resetTransform();
    Object.assign(sheet, { globalCompositeOperation: "source-in", fillStyle: chequer() });
    sheet.fillRect(0, 0, sheet.canvas.width, sheet.canvas.height);
  });
}

function drawLabels(context, viewer, raised) {
  const { answer, look, mode } = state;
  const planes = [answer.planes.labels, answer.sharp?.planes.labels].filter(Boolean);
  const opacity = look !== "overlay" ? 0 : answer.planes.objects ? 0.1 : 0.36;
  const layer = overlayLayer(planes, answer.colours, mode === "regions", opacity);
  for (const label of raised.filter(Boolean)) layer.fills[label] = pixel(answer.colours[label], opacity + 0.25);
  layer.draw(context, viewer);
}

/** Neighbours differ in colour, so that a wrong split or join shows. */
function drawObjects(context, viewer, raised) {
  const { answer } = state;
  const colourOf = (number) => project.colours[1 + (number % 12)];
  const table = (opacityOf) =>
    Array.from({ length: answer.objects + 1 }, (_, own) => own && pixel(colourOf(own), opacityOf(own)));
  const planes = [answer.planes.objects, answer.sharp?.planes.objects].filter(Boolean);
  const fills = table((number) => (raised.includes(number) ? 0.65 : state.mode === "subject" ? 0 : 0.4));
  new LabelLayer(planes, fills, Array(fills.length).fill(pixel("#ffffff", 1))).draw(context, viewer);
}

function drawUnsure(context, viewer) {
  const glow = (doubt) => pixel("#ffd21f", Math.min(doubt / 128, 1)); // two classes tie at a half
  context.fillStyle = "#0008";
  context.fillRect(0, 0, viewer.width, viewer.height);
  onSheet(context, 0.9, (sheet) => drawPlane(sheet, viewer, "unsure", glow));
}

function drawStrokes(context, viewer) {
  const { sheet, answer, draft, mode } = state;
  const removed = settings.classes.filter((entry) => entry.isRemoved && mode === "classes" && !project.hasGivenClasses);
  const isShown = (mark) =>
    ["stroke", "paint", "erase"].includes(mark?.do) && !removed.some(({ number }) => number === mark.label);
  const strokes = [...sheet.marks, draft].filter(isShown);
  if (!strokes.length) return;
  onSheet(context, 0.85, (pen) => {
    pen.lineCap = pen.lineJoin = "round";
    for (const mark of strokes) {
      const { points, radius, label, do: kind } = mark;
      // Once the result shows an override, its rim is enough.
      const isHollow = kind === "erase" || (kind === "paint" && answer?.marks.includes(mark));
      pen.beginPath();
      pen.moveTo(points[0][0] - 0.01, points[0][1]); // a line of no length is not drawn
      for (const point of points) pen.lineTo(...point);
      for (const [colour, rim] of [
        ["#ffffff", 1.5 / viewer.scale],
        [markColour(label), 0],
      ]) {
        pen.globalCompositeOperation = isHollow && !rim ? "destination-out" : "source-over";
        Object.assign(pen, { strokeStyle: colour, lineWidth: 2 * (radius + rim) });
        if (!rim || kind !== "erase") pen.stroke();
      }
    }
  });
}

/** Stroke the present path so that it shows on any ground. */
function outline(context, colour = "#fff", rim = "#0009") {
  Object.assign(context, { strokeStyle: rim, lineWidth: 3.5 }).stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 }).stroke();
}

/** What keeps its size at any zoom: points, boxes, lines, names and the brush. */
function drawHandles(context, viewer) {
  const { sheet, draft, pointer, answer } = state;
  const onScreen = ([x, y]) => [x * viewer.scale + viewer.left, y * viewer.scale + viewer.top];
  const path = (trace) => {
    context.beginPath();
    trace();
  };
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(context, { textAlign: "center", textBaseline: "middle", font: "600 12px system-ui, sans-serif" });
  const areMarksShown = state.look !== "cutout";
  // The result shows what merges and changes of objects did, so they are drawn only for the eraser.
  const lined = ["box", ...(state.tool === "eraser" ? ["merge", "join", "remove", "split", "add"] : [])];
  for (const mark of [...sheet.marks.filter((own) => areMarksShown && lined.includes(own.do)), draft]) {
    if (!mark || ["stroke", "paint"].includes(mark.do)) continue;
    const line = lineOf(mark).map(onScreen);
    path(() =>
      line.length > 1 ? line.forEach((point) => context.lineTo(...point)) : context.arc(...line[0], 5, 0, 7),
    );
    outline(context, mark.do === "box" && mark.label === 2 ? markColour(2) : BOX_COLOUR, "#fff");
  }
  for (const { point, label } of sheet.marks.filter((mark) => areMarksShown && mark.do === "point")) {
    const [x, y] = onScreen(point.map((part) => part + 0.5));
    path(() => context.arc(x, y, 8, 0, 7));
    Object.assign(context, { fillStyle: markColour(label), strokeStyle: "#fff", lineWidth: 2 }).fill();
    context.stroke();
    context.fillStyle = "#fff";
    context.fillRect(x - 4, y - 1, 8, 2);
    if (label === 1) context.fillRect(x - 1, y - 4, 2, 8);
  }
  const named = new Map(sheet.marks.filter((mark) => mark.do === "name").map(({ point }) => [labelAt(point), point]));
  for (const [label, point] of named) {
    let name = answer?.names?.[label];
    if (!name || !areMarksShown) continue;
    if (name.length > LONGEST_NAME) name = `${name.slice(0, LONGEST_NAME - 1)}…`;
    const [x, y] = onScreen(point);
    const width = context.measureText(name).width;
    path(() => context.roundRect(x - width / 2 - 9, y - 11, width + 18, 22, 11));
    Object.assign(context, { fillStyle: "#14171cdd" }).fill();
    Object.assign(context, { fillStyle: "#fff" }).fillText(name, x, y + 0.5);
  }
  if (pointer && hasBrush()) {
    path(() => context.arc(...onScreen(pointer), Math.max(state.brush, viewer.scale) / 2, 0, 7));
    outline(context);
  }
}

export const hasBrush = () => ["brush", "override", "eraser", "add"].includes(state.tool);

function drawResult(context, viewer, raised) {
  const { image, answer, look } = state;
  const isTinted = answer?.planes.labels && (look === "overlay" || look === "unsure");
  for (const { bitmap, box } of [image.photo, image.sharp].filter(Boolean)) {
    viewer.drawImage(context, isTinted ? muted(bitmap) : bitmap, box);
  }
  if (!answer || look === "photo") return;
  if (answer.planes.alpha) drawSubject(context, viewer);
  else if (answer.planes.unsure && look === "unsure") drawUnsure(context, viewer);
  else if (answer.planes.labels) drawLabels(context, viewer, state.mode === "regions" ? raised : []);
  if (answer.planes.objects && look !== "cutout" && look !== "unsure") drawObjects(context, viewer, raised);
}

/** To whole pixels of the screen, since the photo would show through a partly covered one. */
function clipToPicture(context, { width, height }) {
  const transform = context.getTransform();
  const [left, top] = [transform.e, transform.f].map(Math.ceil);
  const { x, y } = transform.transformPoint({ x: width, y: height });
  context.resetTransform();
  context.rect(left, top, Math.floor(x) - left, Math.floor(y) - top);
  context.clip();
  context.setTransform(transform);
}

export function draw(context, viewer) {
  const { image, answer, look, pointer, picked, tool } = state;
  if (!image) return;
  const raised = [pointer && ["merge", "name", "remove"].includes(tool) && labelAt(pointer), picked && labelAt(picked)];
  // The result is drawn anew only when it or the view changes, not for each move of the brush.
  const place = `${context.getTransform()} ${context.canvas.width} ${context.canvas.height}`;
  const shows = [image, image.sharp, answer, answer?.sharp, look, place, darkScheme.matches, ...raised];
  if (shows.some((part, i) => part !== resultShows[i])) drawResult(like(context, result), viewer, raised);
  resultShows = shows;

  context.save();
  clipToPicture(context, image);
  layOver(context, result);
  if (look !== "cutout" || state.draft) drawStrokes(context, viewer);
  context.restore();
  drawHandles(context, viewer);
}
