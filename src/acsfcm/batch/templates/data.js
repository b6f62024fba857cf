// The report's data, and the words for it.

import { byId, element, percent, swatch } from "web/elements.js";

export const { labels, scores, problems, truthNames, hasExamples, areRegions } = JSON.parse(
  byId("overall").textContent,
);
export const images = JSON.parse(byId("images").textContent);

const collator = new Intl.Collator(undefined, { numeric: true });
images.sort((a, b) => collator.compare(a.name, b.name));
images.forEach((image, rank) => (image.rank = rank));

export const labelName = (label) => labels[label]?.name ?? `${areRegions ? "Region" : "Label"} ${label}`;

/** Remarks on an image, by which the list can also be narrowed. */
export const TAGS = {
  edited: { title: "Edited", holds: (image) => image.edited },
  unlike: { title: "Unlike any example", holds: (image) => image.unlike },
  example: { title: "Example", holds: (image) => image.example },
  unscored: {
    title: "Not scored",
    holds: (image) => Object.keys(scores).length > 0 && !image.scores && !image.example,
  },
};

export const tags = (image) =>
  Object.entries(TAGS).map(([key, { title, holds }]) => holds(image) && element(`span.tag.${key}`, {}, title));

export function facts(image) {
  const objects =
    image.objects === undefined ? null : `${image.objects.toLocaleString()} object${image.objects === 1 ? "" : "s"}`;
  return [image.size.join(" × "), image.count, objects].filter(Boolean).join(" · ");
}

/** A line for one label, from its `share` and perhaps its `size` and its real `colour`. */
export function labelLine(label, { share, size, colour, name }) {
  return element(
    "li",
    {},
    swatch(labels[label].overlay),
    colour && Object.assign(swatch(colour), { className: "swatch real", title: `Mean colour ${colour}` }),
    element("span.clipped", {}, name ?? labelName(label)),
    size && element("span.small", {}, size),
    element("b", {}, percent(share)),
  );
}
