"use strict";
const PAGE = 60;
const byId = (id) => document.getElementById(id);
const images = JSON.parse(byId("images").textContent);
const labels = new Map(JSON.parse(byId("labels").textContent).map((entry) => [entry.label, entry]));
const collator = new Intl.Collator(undefined, { numeric: true });
images.sort((a, b) => collator.compare(a.name, b.name));
images.forEach((image, rank) => (image.rank = rank));

let shown = images;
let page = 0;
let descending = false;

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const isArea = (key) => /^\d+$/.test(key);

function valueOf(image, key) {
  if (key === "name") return image.rank;
  if (key === "uncertainty") return image.uncertainty;
  if (isArea(key)) return image.areas.find(([label]) => label === Number(key))?.[1] ?? 0;
  return image.scores[key];
}

function span(text) {
  return Object.assign(document.createElement("span"), { textContent: text });
}

function measures(image) {
  const sorted = byId("sort").value;
  const key = ["name", "uncertainty"].includes(sorted) ? "mean_iou" : sorted;
  const value = valueOf(image, key);
  const texts = [`Uncertainty ${image.uncertainty.toFixed(3)}`];
  if (value !== undefined) {
    const title = [...byId("sort").options].find((option) => option.value === key).text;
    texts.push(`${title} ${isArea(key) ? percent(value) : value.toFixed(3)}`);
  }
  return texts.map(span);
}

function setSplit(compare, value) {
  compare.querySelector("input").value = value;
  compare.style.setProperty("--split", `${value}%`);
}

function card(image) {
  const article = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => article.querySelector(selector);
  const [width, height] = image.size;
  for (const picture of article.querySelectorAll("img")) picture.src = image.thumbnail;
  part(".compare").style.setProperty("--ratio", width / height);
  setSplit(part(".compare"), byId("split").value);
  part("input").oninput = (event) => setSplit(part(".compare"), event.target.value);
  part("a").textContent = image.name;
  if (image.overlay) Object.assign(part("a"), { href: image.overlay, title: "Open the full overlay" });
  for (const [label, share] of image.areas) {
    const bar = part(".areas").appendChild(span(""));
    bar.title = `${labels.get(label).name ?? `Label ${label}`}: ${percent(share)}`;
    Object.assign(bar.style, { width: `${100 * share}%`, background: labels.get(label).colour });
  }
  part(".facts").textContent = `${width} × ${height} · ${image.count}`;
  part(".measures").append(...measures(image));
  part(".note").textContent = image.notes.join(" ");
  return article;
}

// Where there are more images than pixels, a column is the mean of its images.
function drawChart() {
  const chart = byId("chart");
  const width = (chart.width = Math.round(chart.clientWidth * devicePixelRatio));
  const height = (chart.height = Math.round(chart.clientHeight * devicePixelRatio));
  const context = chart.getContext("2d");
  const columns = Math.min(shown.length, width >> 1);
  const edge = (column, length) => Math.floor((column * length) / columns);
  const gap = width / columns > 8 ? 1 : 0;
  for (let column = 0; column < columns; column++) {
    const group = shown.slice(edge(column, shown.length), edge(column + 1, shown.length));
    const shares = new Map();
    for (const [label, share] of group.flatMap((image) => image.areas)) {
      shares.set(label, (shares.get(label) ?? 0) + share / group.length);
    }
    const left = edge(column, width);
    let top = height;
    for (const [label, share] of [...shares].sort((a, b) => a[0] - b[0])) {
      top -= share * height;
      context.fillStyle = labels.get(label).colour;
      context.fillRect(left, top, edge(column + 1, width) - left - gap, share * height + 0.5);
    }
  }
}

function showPage(number) {
  page = number;
  const first = page * PAGE;
  const here = shown.slice(first, first + PAGE);
  const range = [first + 1, first + here.length].map((place) => place.toLocaleString()).join("–");
  byId("cards").replaceChildren(...here.map(card));
  byId("place").textContent = here.length ? `${range} of ${shown.length.toLocaleString()}` : "No images";
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE >= shown.length;
}

function arrange() {
  const key = byId("sort").value;
  const wanted = byId("search").value.toLowerCase();
  const sign = descending ? -1 : 1;
  const matching = images.filter((image) => image.name.toLowerCase().includes(wanted));
  const valued = matching.filter((image) => valueOf(image, key) !== undefined);
  valued.sort((a, b) => sign * (valueOf(a, key) - valueOf(b, key)));
  shown = valued.concat(matching.filter((image) => valueOf(image, key) === undefined));
  byId("order").textContent = descending ? "↓ Descending" : "↑ Ascending";
  drawChart();
  showPage(0);
}

function turn(step) {
  showPage(page + step);
  scrollBy(0, Math.min(byId("cards").getBoundingClientRect().top - 60, 0));
}

const indexAt = (event) => Math.floor((event.offsetX / event.target.clientWidth) * shown.length);

byId("search").oninput = arrange;
byId("sort").onchange = (event) => {
  // The images most worth a look come first.
  descending = ["uncertainty", "vi"].includes(event.target.value) || isArea(event.target.value);
  arrange();
};
byId("order").onclick = () => {
  descending = !descending;
  arrange();
};
byId("split").oninput = (event) => {
  for (const compare of document.querySelectorAll(".compare")) setSplit(compare, event.target.value);
};
byId("previous").onclick = () => turn(-1);
byId("next").onclick = () => turn(1);
byId("chart").onmousemove = (event) => (event.target.title = shown[indexAt(event)]?.name ?? "");
byId("chart").onclick = (event) => {
  const index = indexAt(event);
  if (!shown[index]) return;
  showPage(Math.floor(index / PAGE));
  const article = byId("cards").children[index % PAGE];
  article.classList.add("chosen");
  article.scrollIntoView({ block: "center" });
};
addEventListener("resize", drawChart);
arrange();
