// Asks for the result of the present marks, and for sharper pictures of the part in view.

import { decodePlane } from "web/planes.js";
import { request } from "./server.js";
import { aboutImage, markColour, onUpdate, outlook, saver, state, update, usesModel } from "./state.js";

const MILLISECONDS_AT_REST = 250;
const MILLISECONDS_TO_EXACT = 1000; // it takes every pixel, which would slow a click that came soon after
const BEARABLE_ENLARGEMENT = { photo: 1.25, answer: 1.6 };

let asking = null; // {sheet, stop}
let asked = null;

function question() {
  const { sheet, image, detail, look } = state;
  return (
    sheet && {
      sheet,
      image,
      outlook: outlook(),
      marks: sheet.marks,
      detail,
      deep: usesModel(),
      unsure: look === "unsure",
    }
  );
}

const isSame = (one, other) => Boolean(one && other) && Object.keys(one).every((key) => one[key] === other[key]);

/** Whether what is on show, be it a result or a problem, is for the present marks. */
export const isAnswered = () => (state.sheet ? !asking && isSame(asked, question()) : Boolean(state.problem));

/** `refinement` asks for an exact answer, perhaps of a view. It takes longer, so it has a queue of its own. */
async function fetchAnswer({ sheet, marks, detail, deep, unsure }, signal, refinement) {
  const all = detail ? [...marks, { do: "detail", value: detail }] : marks;
  const path = aboutImage(`${refinement ? "refine" : "answer"}/${sheet.mode}`);
  const answer = await request("POST", path, { marks: all, deep, unsure, ...refinement }, { signal });
  const planes = Object.entries(answer.planes).map(async ([name, plane]) => [
    name,
    await decodePlane(plane, plane.box),
  ]);
  return { ...answer, marks, planes: Object.fromEntries(await Promise.all(planes)) };
}

function show(answer) {
  const last = state.answer;
  state.order = answer.order ?? [];
  if (answer.order) answer.colours = Array.from({ length: Math.max(...answer.order) + 1 }, (_, own) => markColour(own));
  // Objects come only with an exact answer. Until then the last ones stay, rather than blink.
  if (answer.isRough && last?.planes.objects) {
    Object.assign(answer, { objects: last.objects, names: last.names }).planes.objects = last.planes.objects;
  }
  update({ answer, problem: null });
}

export function askAgain() {
  asked = null;
  update({ problem: null });
}

// One question is out at a time, so answers come in order, and marks made meanwhile are asked about together.
async function ask() {
  const wanted = question();
  if (asking && asking.sheet !== state.sheet) {
    asking.stop.abort();
    asking = asked = null;
  }
  if (asking || !wanted || isSame(asked, wanted)) return;
  const isNewSheet = asked?.sheet !== wanted.sheet;
  const mine = (asking = { sheet: wanted.sheet, stop: new AbortController() });
  asked = wanted;
  if (isNewSheet) await saver.flush(); // classes also learn from the marks on the image that was just left
  const outcome = await fetchAnswer(wanted, mine.stop.signal).catch((error) => error);
  if (asking !== mine) return;
  asking = null;
  if (outcome instanceof Error) update({ answer: null, problem: outcome.message });
  else show(outcome);
}

/** The part in view and every how many pixels to take of it, if `shown` is too coarse there. */
function finerView(viewer, shown, sharp, pixelRatio, bearable) {
  const [left, top, right, bottom] = viewer.visible;
  const step = Math.max(Math.floor(1 / (viewer.scale * pixelRatio)), 1);
  const isFine = ({ width, box }) => box[2] / width <= Math.max(bearable / (viewer.scale * pixelRatio), 1);
  const covers = ({ box }) => box[0] <= left && box[1] <= top && box[0] + box[2] >= right && box[1] + box[3] >= bottom;
  if (isFine(shown) || (sharp && isFine(sharp) && covers(sharp))) return null;
  const down = (value) => Math.floor(value / step) * step;
  return { left: down(left), top: down(top), right: Math.ceil(right), bottom: Math.ceil(bottom), step };
}

async function sharpenPhoto(viewer, signal) {
  const { image } = state;
  const view = image && finerView(viewer, image.photo, image.sharp, devicePixelRatio, BEARABLE_ENLARGEMENT.photo);
  if (!view) return;
  const bitmap = await createImageBitmap(await request("GET", aboutImage("photo", view), null, { signal }));
  image.sharp = {
    bitmap,
    width: bitmap.width,
    box: [view.left, view.top, bitmap.width * view.step, bitmap.height * view.step],
  };
  viewer.redraw();
}

async function sharpenAnswer(viewer, signal) {
  const { answer } = state;
  const planeOf = (found) => found && Object.values(found.planes)[0];
  if (!planeOf(answer) || !isAnswered() || state.draft || state.detail || state.problem) return;
  if (answer.isRough) {
    const exact = await fetchAnswer(asked, signal, { exact: true }).catch((error) => error);
    if (signal.aborted || state.answer !== answer || !isAnswered()) return;
    if (exact instanceof Error) update({ problem: exact.message });
    else show(exact);
    return;
  }
  const view = finerView(viewer, planeOf(answer), planeOf(answer.sharp), 1, BEARABLE_ENLARGEMENT.answer);
  if (!view) return;
  answer.sharp = await fetchAnswer(asked, signal, { exact: true, view });
  viewer.redraw();
}

let sharpening = new AbortController();

/** Once the view has been at rest for a moment, fetch it at full resolution. */
export function sharpenSoon(viewer) {
  sharpening.abort();
  const { signal } = (sharpening = new AbortController());
  const rest = state.answer?.isRough ? MILLISECONDS_TO_EXACT : MILLISECONDS_AT_REST;
  setTimeout(() => {
    // If either fails, the coarser picture stays.
    if (!signal.aborted) Promise.allSettled([sharpenPhoto(viewer, signal), sharpenAnswer(viewer, signal)]);
  }, rest);
}

onUpdate(ask);
