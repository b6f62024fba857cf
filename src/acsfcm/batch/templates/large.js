// The large view of one image: photo, overlay, truth and errors.

import { areRegions, facts, labelLine, labelName, scores, tags, truthNames } from "report/data.js";
import { byId, choose, element, onChoice, swatch } from "web/elements.js";
import { LabelLayer, decodePlane, muted, overlayLayer, pixel, valueAt } from "web/planes.js";
import { Viewer } from "web/viewer.js";

const LAYERS = ["photo", "split", "overlay", "truth", "errors"];
const VERDICTS = [
  { title: "Ignored by the truth", colour: "#181818", opacity: 0.75 },
  { title: "Right", colour: "#ffffff", opacity: 0.45 },
  { title: "Wrong class", colour: "#e0281e", opacity: 0.85 },
  { title: "Its label matches no class", colour: "#f5aa32", opacity: 0.85 },
];
const SPARE_COLOURS = ["#d9d9d9", "#b39b74", "#74b3ab", "#b374a6", "#8a8fb3"];

const dialog = byId("large");
let current = null; // the series, the place in it, and how to change them
let view = null;
let layer = "split";
let person = 0; // whose truth is shown
let divider = 0.5; // across the part of the picture that is in view

const dividerAt = () => viewer.visible[0] + divider * (viewer.visible[2] - viewer.visible[0]);
const isOnDivider = (point, reach) => layer === "split" && Math.abs(point[0] - dividerAt()) * viewer.scale < reach;
const truthShown = () => view.truths[person] ?? view.truths[0];
const truthName = (number) => truthNames[number] ?? `Class ${number}`;

const viewer = new Viewer(byId("picture"), {
  paint(context) {
    if (!view) return;
    viewer.drawImage(context, view.photo);
    const [, top, right, bottom] = viewer.visible;
    const left = dividerAt();
    context.save();
    if (layer === "split") {
      context.rect(left, top, right - left, bottom - top);
      context.clip();
    }
    if (layer !== "photo") viewer.drawImage(context, muted(view.photo));
    for (const part of { ...view.layers, ...truthShown()?.layers }[layer === "split" ? "overlay" : layer] ?? [])
      part.draw(context, viewer);
    context.restore();
    if (layer !== "split") return;
    const unit = 1 / viewer.scale;
    Object.assign(context, { fillStyle: "#fff", shadowColor: "#0008", shadowBlur: 4 });
    context.beginPath();
    context.rect(left - unit, top, 2 * unit, bottom - top);
    context.roundRect(left - 5 * unit, (top + bottom) / 2 - 20 * unit, 10 * unit, 40 * unit, 5 * unit);
    context.fill();
  },
  grab(point, event) {
    if (!isOnDivider(point, event.pointerType === "touch" ? 28 : 12)) return null;
    const move = ([x]) => {
      const [left, , right] = viewer.visible;
      divider = Math.min(Math.max((x - left) / (right - left), 0), 1);
      viewer.redraw();
    };
    return { move, end() {}, cancel() {} };
  },
  hover: readOut,
  click: readOut,
});

function readOut(point) {
  if (!view) return;
  viewer.canvas.style.cursor = point && isOnDivider(point, 12) ? "ew-resize" : "grab";
  const words = [];
  if (point && viewer.contains(point)) {
    const label = valueAt(view.labels, point);
    words.push(
      point.map(Math.floor).join(", "),
      label ? (view.image.labels[label]?.name ?? labelName(label)) : "Left out",
    );
    const [object, truth] = [view.objects, truthShown()?.plane].map((plane) => plane && valueAt(plane, point));
    if (object) words.push(`Object ${object}`);
    if (truthShown()) words.push(`Truth: ${truth ? truthName(truthShown().classes[truth - 1]) : "ignored"}`);
  }
  byId("readout").textContent = words.join(" · ");
}

function viewData(image) {
  return new Promise((resolve, reject) => {
    const script = element("script", { src: image.view, onload: () => resolve(script.view), onerror: reject });
    document.head.append(script);
    script.remove();
  });
}

/** For each pixel of the truth, its place in VERDICTS. */
function verdicts(found, { plane: truth, classes, matches }) {
  const values = new Uint8Array(truth.values.length);
  for (let y = 0, i = 0; y < truth.height; y++) {
    const row = Math.floor((y * found.height) / truth.height) * found.width;
    for (let x = 0; x < truth.width; x++, i++) {
      const matched = matches[found.values[row + Math.floor((x * found.width) / truth.width)]];
      if (!truth.values[i]) continue;
      if (matched === undefined) values[i] = 3;
      else values[i] = matched === classes[truth.values[i] - 1] ? 1 : 2;
    }
  }
  return { ...truth, values };
}

async function loadView(image) {
  const data = await viewData(image);
  const box = [0, 0, ...image.size];
  const loaded = { image, truths: data.truths ?? [], photo: element("img", { src: data.photo }) };
  for (const key of ["labels", "objects"]) loaded[key] = data[key] && (await decodePlane(data[key], box));
  await loaded.photo.decode();
  loaded.layers = { overlay: [overlayLayer([loaded.labels], data.colours, areRegions)] };
  if (loaded.objects) loaded.layers.overlay.push(new LabelLayer([loaded.objects], [0], [pixel("#ffffff", 1)]));
  for (const truth of loaded.truths) {
    truth.plane = await decodePlane(truth.plane, box);
    // One person's classes may have been matched for the whole set, which only the end of the run knows.
    if (Object.keys(image.matches ?? {}).length) truth.matches = image.matches;
    // A class of the truth has the colour of the label that was matched to it.
    const labelOf = new Map(Object.entries(truth.matches).map(([label, number]) => [number, label]));
    truth.colours = truth.classes.map(
      (number, i) => data.colours[labelOf.get(number)] ?? SPARE_COLOURS[i % SPARE_COLOURS.length],
    );
    const pixels = VERDICTS.map(({ colour, opacity }) => pixel(colour, opacity));
    truth.layers = {
      truth: [overlayLayer([truth.plane], ["#000000", ...truth.colours], areRegions)],
      errors: [new LabelLayer([verdicts(loaded.labels, truth)], pixels, pixels)],
    };
  }
  return loaded;
}

function renderDetails(image) {
  const section = (title, lines) => element("section", {}, element("h3", {}, title), element("ul.labels", {}, lines));
  const key = (colour, title) => element("li", {}, swatch(colour), element("span.clipped", {}, title));
  const figure = (title, value, meaning) =>
    element(
      "li.figure",
      {},
      element("span", {}, title),
      element("b", {}, value.toFixed(3)),
      element("span.small", {}, meaning),
    );
  const scored = Object.entries(image.scores ?? {}).map(([name, value]) =>
    figure(scores[name].title, value, scores[name].meaning),
  );
  const people = view?.image === image && ["truth", "errors"].includes(layer) ? view.truths : [];
  const chooser = element(
    "p.choices",
    {},
    people.map((_, i) => element("button", { value: i }, `${i + 1}`)),
  );
  choose(chooser, people[person] ? person : 0);
  onChoice(chooser, (chosen) => {
    person = Number(chosen);
    current.change({});
  });
  const isReduced = view?.image === image && view.photo.width < image.size[0];
  const parts = [
    element(
      "section",
      {},
      element("p", {}, facts(image)),
      isReduced && element("p.small", {}, `This is a copy, reduced to ${view.photo.width} × ${view.photo.height}.`),
      element("p.tags", {}, tags(image)),
      element("p.note", {}, image.notes?.join(" ")),
    ),
    people.length > 1 &&
      element(
        "section",
        {},
        element("h3", {}, `${people.length} people drew the truth`),
        element("p.small", {}, "Choose whose to show. The scores are over all of them."),
        chooser,
      ),
    layer === "errors" &&
      section(
        "Errors",
        VERDICTS.map(({ colour, title }) => key(colour, title)),
      ),
    layer === "truth" &&
      people.length > 0 &&
      section(
        "Truth",
        truthShown().classes.map((number, i) => key(truthShown().colours[i], truthName(number))),
      ),
    section("Measures", [
      ...scored,
      figure("Uncertainty", image.uncertainty, "At 0, every pixel belongs wholly to one label."),
    ]),
    section(
      "Labels",
      Object.entries(image.labels).map(([label, entry]) => labelLine(label, entry)),
    ),
  ];
  byId("details").replaceChildren(...parts.filter(Boolean));
}

/** Show `series[index]`, or close if there is none. `address` has change(state) and close(). */
export async function showLarge(series, index, wantedLayer, address) {
  const image = series[index];
  current = image && { series, index, ...address };
  if (!image) return dialog.close();
  const offered = image.matches ? LAYERS : LAYERS.slice(0, 3);
  layer = offered.includes(wantedLayer) ? wantedLayer : "split";
  for (const button of byId("layers").children) button.hidden = !offered.includes(button.value);
  choose(byId("layers"), layer);
  byId("large-name").textContent = image.name;
  byId("large-place").textContent = `${(index + 1).toLocaleString()} of ${series.length.toLocaleString()}`;
  byId("previous").disabled = index === 0;
  byId("next").disabled = index === series.length - 1;
  if (!dialog.open) dialog.showModal();
  if (view?.image !== image) {
    const loaded = await loadView(image).catch(() => null);
    if (current?.series[current.index] !== image) return; // another was asked for meanwhile
    view = loaded;
    byId("readout").textContent = view
      ? ""
      : "This picture is missing. Keep the folder report_files beside the report.";
    viewer.open(...image.size);
  }
  renderDetails(image);
  viewer.redraw();
}

function step(by) {
  const image = current.series[current.index + by];
  if (image) current.change({ image: image.name });
}

byId("back").onclick = () => dialog.close();
dialog.onclose = () => current?.close();
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
onChoice(byId("layers"), (chosen) => current.change({ layer: chosen }));
addEventListener("keydown", (event) => {
  if (!current || viewer.key(event) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "ArrowLeft") step(-1);
  else if (event.key === "ArrowRight") step(1);
  else if (LAYERS[event.key - 1]) current.change({ layer: LAYERS[event.key - 1] });
});
