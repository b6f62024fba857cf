// The folder's images in a strip, each with its result and state. Only the cards in view exist.

import { byId, element, nameFilter } from "web/elements.js";
import { isAnswered } from "./answers.js";
import { request } from "./server.js";
import { onUpdate, outlook, project, saver, sheets, state } from "./state.js";

const CARD_WIDTH = 116;
const MILLISECONDS_AT_REST = 1500; // a card's work would slow the next click
const strip = byId("strip");
const collator = new Intl.Collator(undefined, { numeric: true });
const cards = new Map(); // by mode and name: {key, picture, doubt, isUnlike, objects} or {key, problem}
const seen = new Set();
let marked = new Set();
let listed = [];
let open, restTimer, isFetching, shownFor, lastChange;

const idOf = (name) => `${state.mode} ${name}`;
const isMarked = (name) => (sheets.get(idOf(name))?.marks.length ?? marked.has(name)) > 0;
const isByDoubt = () => byId("order").value === "doubt";
const doubtOf = (name) => (cards.get(idOf(name))?.problem ? 9 : (cards.get(idOf(name))?.doubt ?? -1));

/** A card is out of date once this has changed. Strokes on any image teach all. */
function keyMaker() {
  const taught = [...sheets.values()].filter(({ mode }) => mode === "classes" && state.mode === "classes");
  const common = outlook() + taught.reduce((sum, sheet) => sum + sheet.changes, 0);
  return (name) => `${common} ${sheets.get(idOf(name))?.changes ?? 0}`;
}

function card(name, place, keyOf) {
  const { picture, problem, isUnlike, objects, key } = cards.get(idOf(name)) ?? {};
  const [kind, remark] =
    (problem && ["bad", "failed"]) ||
    (isUnlike && ["note", "unlike"]) ||
    (isMarked(name) && ["own", "marked"]) ||
    (seen.has(idOf(name)) && ["small", "seen"]) ||
    [];
  const made = element(
    "button.card",
    {
      tabIndex: -1,
      title: [name, problem].filter(Boolean).join("\n"),
      ariaCurrent: name === state.name,
      ariaBusy: key !== keyOf(name),
    },
    element("span.frame", {}, picture && element("img", { src: picture, alt: "" })),
    remark && element(`span.remark.${kind}`, {}, remark),
    Number.isInteger(objects) && element("span.remark.tally", {}, objects.toLocaleString()),
    element("span.clipped", {}, name),
  );
  made.style.left = `${place * CARD_WIDTH}px`;
  made.value = name;
  return made;
}

function inView() {
  const first = Math.floor(strip.scrollLeft / CARD_WIDTH);
  return [first, listed.slice(first, first + Math.ceil(strip.clientWidth / CARD_WIDTH) + 1)];
}

function draw() {
  const [[first, names], keyOf] = [inView(), keyMaker()];
  strip.firstElementChild.style.width = `${listed.length * CARD_WIDTH}px`;
  strip.firstElementChild.replaceChildren(...names.map((name, i) => card(name, first + i, keyOf)));
  const rated = isByDoubt()
    ? listed.filter((name) => cards.get(idOf(name))?.key === keyOf(name)).length
    : listed.length;
  const place = `${(listed.indexOf(state.name) + 1).toLocaleString()} of ${listed.length.toLocaleString()}`;
  byId("place").textContent = rated < listed.length ? `${place}, ${rated.toLocaleString()} rated` : place;
  clearTimeout(restTimer);
  restTimer = setTimeout(fetchCard, lastChange + MILLISECONDS_AT_REST - performance.now());
}

function list() {
  const matches = nameFilter(byId("filter").value);
  listed = project.images.filter((name) => matches(name) && (byId("order").value !== "marked" || isMarked(name)));
  if (isByDoubt()) listed.sort((a, b) => doubtOf(b) - doubtOf(a));
  draw();
}

/** One at a time, and only while the picture on show waits for nothing. */
async function fetchCard() {
  if (isFetching || !isAnswered() || state.answer?.isRough || state.draft || !saver.isSaved) return;
  const keyOf = keyMaker();
  const name = [...inView()[1], ...(isByDoubt() ? listed : [])].find((own) => cards.get(idOf(own))?.key !== keyOf(own));
  if (!name) return;
  const [id, key, path] = [idOf(name), keyOf(name), `card/${state.mode}?${new URLSearchParams({ image: name })}`];
  isFetching = true;
  cards.set(id, { key, ...(await request("GET", path).catch((error) => ({ problem: error.message }))) });
  isFetching = false;
  (isByDoubt() ? list : draw)();
}

export const neighbour = (way) => listed[listed.indexOf(state.name) + way];

/** Open the most doubtful image that has been neither seen nor marked. */
export function openDoubtful() {
  byId("order").value = "doubt";
  list();
  open(listed.find((name) => !seen.has(idOf(name)) && !isMarked(name)));
}

/** Take up what has changed in the folder. */
export async function refreshStrip() {
  project.images.sort(collator.compare);
  for (const [id, { problem }] of cards) if (problem) cards.delete(id);
  list();
  marked = new Set(await request("GET", `marked/${state.mode}`).catch(() => []));
  list();
}

export function setUpStrip(opener) {
  open = opener;
  byId("folder").hidden = false;
  byId("filter").oninput = byId("order").onchange = list;
  byId("filter").onkeydown = ({ key }) => {
    if (key === "Enter") open(listed[0]);
    if (key === "Enter" || key === "Escape") byId("picture").focus();
  };
  byId("doubtful").onclick = openDoubtful;
  strip.onscroll = draw;
  // A card may be drawn anew between the press and the release, which would lose a click.
  strip.onpointerup = ({ target }) => open(target.closest(".card")?.value);
  strip.addEventListener("wheel", (event) => (strip.scrollLeft += event.deltaY), { passive: true });
  onUpdate(() => {
    if (shownFor !== idOf(state.name))
      strip.scrollLeft = (listed.indexOf(state.name) + 0.5) * CARD_WIDTH - strip.clientWidth / 2;
    [shownFor, lastChange] = [idOf(state.name), performance.now()];
    seen.add(shownFor);
    draw();
  });
}
