// The list of images: filter, order, chart and pages. All of its state is in the address.

import {
  TAGS,
  areRegions,
  facts,
  hasExamples,
  images,
  labelLine,
  labelName,
  labels,
  problems,
  scores,
  tags,
} from "report/data.js";
import { showLarge } from "report/large.js";
import { byId, choose, element, nameFilter, onChoice } from "web/elements.js";

const PAGE = 60;
const LINES_ON_CARD = 4;
const LINES_IN_LEGEND = 24;
const TO_MARK = 6;
const DEFAULTS = { search: "", only: "", sort: "name", order: "", page: "1", look: "split", image: "", layer: "split" };

// Each order begins with the images most worth a look.
const SORTS = {
  name: { title: "Name", of: (image) => image.rank },
  uncertainty: { title: "Uncertainty", of: (image) => image.uncertainty, descends: true },
};
if (images.some((image) => image.objects !== undefined)) {
  SORTS.objects = { title: "Objects", of: (image) => image.objects, descends: true };
}
for (const [key, { title, isError }] of Object.entries(scores)) {
  SORTS[key] = { title, of: (image) => image.scores?.[key], descends: isError };
}
// A region's number means nothing from one image to the next.
for (const label in areRegions ? {} : labels) {
  SORTS[`area-${label}`] = {
    title: `Area of ${labelName(label)}`,
    of: (image) => image.labels[label]?.share ?? 0,
    descends: true,
  };
}

let state;
let shown = [];
let listedFor = null;

const address = (changes) =>
  `#${new URLSearchParams(Object.entries({ ...state, ...changes }).filter(([key, value]) => value !== DEFAULTS[key]))}`;

function change(changes) {
  history.replaceState(history.state, "", address(changes));
  render();
}

function openImage(image) {
  history.pushState({ cameFromList: true }, "", address({ image: image.name, layer: state.look }));
  render();
}

/** Change what is listed, and show its beginning. */
function rearrange(changes) {
  const wasScrolled = byId("list").getBoundingClientRect().top < 0;
  change({ page: "1", ...changes });
  if (wasScrolled) byId("list").scrollIntoView();
}

function thumbnail(image) {
  const picture = (className) =>
    element("img", { className, src: image.thumbnail, alt: "", loading: "lazy", draggable: false });
  const compare = element("span.compare", {}, picture(""), picture("overlay"));
  compare.style.setProperty("--ratio", image.size[0] / image.size[1]);
  // The divider follows a mouse. A finger scrolls.
  compare.onpointermove = (event) => {
    if (event.pointerType === "mouse") compare.style.setProperty("--pointer", `${event.offsetX}px`);
  };
  compare.onpointerleave = () => compare.style.removeProperty("--pointer");
  return element("span.frame", {}, compare);
}

function link(image, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openImage(image);
  };
  return element("a", { href: address({ image: image.name }), title: image.name, onclick }, children);
}

function card(image) {
  const entries = Object.entries(image.labels);
  const bars = entries.map(([label, { share }]) => {
    const bar = element("span");
    Object.assign(bar.style, { width: `${100 * share}%`, background: labels[label].overlay });
    return bar;
  });
  const weight = ([label, { share }]) => share + (state.sort === `area-${label}`);
  const listed = entries.toSorted((a, b) => weight(b) - weight(a)).slice(0, LINES_ON_CARD);
  const key = state.sort in scores ? state.sort : Object.keys(scores)[0];
  const score = image.scores?.[key];
  return element(
    "article",
    {},
    link(image, thumbnail(image), element("span.bars", {}, bars), element("h3.clipped", {}, image.name)),
    element("p.small", {}, facts(image)),
    element(
      "ul.labels",
      {},
      listed.sort((a, b) => a[0] - b[0]).map(([label, entry]) => labelLine(label, entry)),
    ),
    element(
      "p.measures.small",
      {},
      element("span", {}, `Uncertainty ${image.uncertainty.toFixed(3)}`),
      score !== undefined && element("span", {}, `${scores[key].title} ${score.toFixed(3)}`),
    ),
    element("p.tags", {}, tags(image)),
    element("p.note", {}, image.notes?.join(" ")),
  );
}

function problemTable({ title, total, entries, isFailure }, matches) {
  const rows = entries
    .filter(({ name }) => matches(name))
    .map(({ name, reason }) => element("tr", {}, element("th", {}, name), element("td", {}, reason)));
  const count =
    rows.length < total ? `${rows.length.toLocaleString()} of ${total.toLocaleString()}` : total.toLocaleString();
  return element(
    "details.panel",
    { hidden: !rows.length, open: isFailure || Boolean(state.search.trim()) },
    element(isFailure ? "summary.bad" : "summary", {}, `${title} (${count})`),
    element("div.scrolls", {}, element("table", {}, rows)),
  );
}

// Where there are more images than pixels, a column is the mean of its images.
function drawChart() {
  const chart = byId("chart");
  const width = (chart.width = Math.round(chart.clientWidth * devicePixelRatio));
  const height = (chart.height = Math.round(chart.clientHeight * devicePixelRatio));
  const context = chart.getContext("2d");
  const columns = Math.min(shown.length, width >> 1);
  const edge = (column, length) => Math.floor((column * length) / columns);
  const gap = width / columns > 8 ? devicePixelRatio : 0;
  for (let column = 0; column < columns; column++) {
    const group = shown.slice(edge(column, shown.length), edge(column + 1, shown.length));
    const shares = {};
    for (const image of group) {
      for (const label in image.labels) shares[label] = (shares[label] ?? 0) + image.labels[label].share / group.length;
    }
    const left = edge(column, width);
    let top = height;
    for (const [label, share] of Object.entries(shares)) {
      top -= share * height;
      context.fillStyle = labels[label].overlay;
      context.fillRect(left, top, edge(column + 1, width) - left - gap, share * height + 0.5);
    }
  }
}

function renderList(descends) {
  const matches = nameFilter(state.search);
  const { of } = SORTS[state.sort];
  const matching = images.filter((image) => matches(image.name) && (!state.only || TAGS[state.only].holds(image)));
  const valued = matching.filter((image) => of(image) !== undefined);
  valued.sort((a, b) => (descends ? of(b) - of(a) : of(a) - of(b)));
  shown = valued.concat(matching.filter((image) => of(image) === undefined));

  const pages = Math.max(Math.ceil(shown.length / PAGE), 1);
  const page = Math.min(Math.max(parseInt(state.page) || 1, 1), pages);
  const first = (page - 1) * PAGE;
  const here = shown.slice(first, first + PAGE);
  const range = [first + 1, first + here.length].map((place) => place.toLocaleString()).join("–");
  byId("problems").replaceChildren(...problems.map((group) => problemTable(group, matches)));
  byId("cards").replaceChildren(...here.map(card));
  byId("place").textContent = here.length ? `${range} of ${shown.length.toLocaleString()}` : "No images to show";
  Object.assign(byId("previous-page"), { disabled: page === 1, onclick: () => rearrange({ page: `${page - 1}` }) });
  Object.assign(byId("next-page"), { disabled: page === pages, onclick: () => rearrange({ page: `${page + 1}` }) });
  drawChart();
}

function render() {
  state = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  if (!Object.hasOwn(SORTS, state.sort)) state.sort = DEFAULTS.sort;
  if (!Object.hasOwn(TAGS, state.only)) state.only = DEFAULTS.only;
  const descends = state.order ? state.order === "down" : Boolean(SORTS[state.sort].descends);
  for (const key of ["search", "only", "sort"]) if (byId(key).value !== state[key]) byId(key).value = state[key];
  Object.assign(byId("order"), {
    textContent: descends ? "↓" : "↑",
    title: descends ? "Descending" : "Ascending",
    ariaLabel: descends ? "Descending" : "Ascending",
    onclick: () => rearrange({ order: descends ? "up" : "down" }),
  });
  choose(byId("look"), state.look);
  document.body.dataset.look = state.look;

  // The list stays as it is behind the large view, so that closing it returns to the same place.
  const listing = address({ image: "", layer: "", look: "" });
  if (listing !== listedFor) renderList(descends);
  listedFor = listing;

  const series = shown.some((image) => image.name === state.image) ? shown : images;
  showLarge(
    series,
    series.findIndex((image) => image.name === state.image),
    state.layer,
    {
      change,
      close: () => (history.state?.cameFromList ? history.back() : change({ image: "", layer: DEFAULTS.layer })),
    },
  );
}

function renderLegend(most) {
  const entries = Object.entries(labels);
  const more = element("button.quiet", { onclick: () => renderLegend(Infinity) }, `Show all ${entries.length}`);
  byId("legend").replaceChildren(...entries.slice(0, most).map(([label, entry]) => labelLine(label, entry)));
  if (entries.length > most) byId("legend").append(element("li", {}, more));
}

function renderToMark() {
  const unmarked = hasExamples ? images.filter((image) => !image.example && !image.edited) : [];
  const doubt = (image) => image.uncertainty + Boolean(image.unlike);
  const next = unmarked.sort((a, b) => doubt(b) - doubt(a)).slice(0, TO_MARK);
  byId("mark-next").hidden = !next.length;
  byId("mark-next").lastElementChild.append(
    ...next.map((image) => link(image, thumbnail(image), element("p.clipped", {}, image.name))),
  );
}

const option = (value, text) => element("option", { value }, text);
const present = Object.entries(TAGS).filter(([, { holds }]) => images.some(holds));
byId("only").append(option("", "All images"), ...present.map(([key, { title }]) => option(key, title)));
byId("only").hidden = !present.length;
byId("sort").append(...Object.entries(SORTS).map(([key, { title }]) => option(key, `Sort: ${title}`)));

byId("search").oninput = (event) => rearrange({ search: event.target.value });
byId("only").onchange = (event) => rearrange({ only: event.target.value });
byId("sort").onchange = (event) => rearrange({ sort: event.target.value, order: "" });
onChoice(byId("look"), (look) => change({ look }));
const imageUnder = (event) => shown[Math.floor((event.offsetX / event.target.clientWidth) * shown.length)];
byId("chart").onmousemove = (event) => (event.target.title = imageUnder(event)?.name ?? "");
byId("chart").onclick = (event) => imageUnder(event) && openImage(imageUnder(event));
addEventListener("resize", drawChart);
addEventListener("popstate", render);
renderLegend(LINES_IN_LEGEND);
render();
renderToMark();
