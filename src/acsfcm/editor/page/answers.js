// Asks for the result of the present marks, and for sharper pictures of the part in view.

import { decodePlane } from "web/planes.js";
import { request } from "./server.js";
import { aboutImage, onUpdate, saver, settings, state, update } from "./state.js";

const MILLISECONDS_AT_REST = 250;
const BEARABLE_ENLARGEMENT = { photo: 1.25, answer: 1.6 };

let asking = null; // {sheet, stop}
let asked = null;

function question() {
  const { sheet, detail, look, mode } = state;
  return sheet && { sheet, marks: sheet.marks, detail, deep: settings.deep[mode], unsure: look === "unsure" };
}

const isSame = (one, other) => Boolean(one && other) && Object.keys(one).every((key) => one[key] === other[key]);

/** Whether what is on show, be it a result or a problem, is for the present marks. */
export const isAnswered = () => (state.sheet ? !asking && isSame(asked, question()) : Boolean(state.problem));

/** `refinement` asks for an exact answer, perhaps of a view. It takes longer, so it has a queue of its own. */
async function fetchAnswer({ sheet, marks, detail, ...options }, signal, refinement) {
  const all = detail ? [...marks, { do: "detail", value: detail }] : marks;
  const path = aboutImage(`${refinement ? "refine" : "answer"}/${sheet.mode}`);
  const answer = await request("POST", path, { marks: all, ...options, ...refinement }, { signal });
  const planes = Object.entries(answer.planes).map(async ([name, plane]) => [
    name,
    await decodePlane(plane, answer.box),
  ]);
  return { ...answer, marks, planes: Object.fromEntries(await Promise.all(planes)) };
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
  const changes = await fetchAnswer(wanted, mine.stop.signal).then(
    (answer) => ({ answer, problem: null }),
    (error) => ({ answer: null, problem: error.message }),
  );
  if (asking !== mine) return;
  asking = null;
  update(changes);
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
  if (!planeOf(answer) || !isAnswered() || state.draft || state.detail) return;
  if (answer.isRough) {
    const exact = await fetchAnswer(asked, signal, { exact: true });
    if (state.answer === answer && isAnswered()) update({ answer: exact });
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
  setTimeout(() => {
    // If either fails, the coarser picture stays.
    if (!signal.aborted) Promise.allSettled([sharpenPhoto(viewer, signal), sharpenAnswer(viewer, signal)]);
  }, MILLISECONDS_AT_REST);
}

onUpdate(ask);
