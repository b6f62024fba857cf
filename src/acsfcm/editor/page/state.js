// What the editor shows. Modules change it through `update`, and redraw in `onUpdate`.

import { Saver } from "./saving.js";
import { request } from "./server.js";

export const project = await request("GET", "project");
export const saver = new Saver(project.id);
await saver.recover();
export const settings = await request("GET", "settings");

export const MODES = {
  subject: {
    tools: ["select", "brush", "override", "eraser", "move"],
    looks: { faded: "Faded", cutout: "Cut-out", photo: "Photo" },
  },
  classes: {
    tools: [...(project.hasGivenClasses ? [] : ["brush"]), "override", "eraser", "move"],
    looks: { overlay: "Overlay", unsure: "Unsure", photo: "Photo" },
  },
  regions: {
    tools: ["merge", "name", "override", "eraser", "move"],
    looks: { overlay: "Overlay", outlines: "Outlines", photo: "Photo" },
  },
};

export const state = {
  index: 0,
  mode: "subject",
  tool: "select",
  look: "faded",
  label: 1, // what is being marked
  brush: 16, // its width on the screen
  image: null, // {name, width, height, notes, photo}
  sheet: null, // the image's marks in this mode
  detail: null, // while the slider is held
  answer: null,
  problem: null,
  draft: null, // the mark being made
  picked: null, // a point in the region that the next one is merged into
  pointer: null,
};

const listeners = [];
export const onUpdate = (listener) => listeners.push(listener);

export function update(changes = {}) {
  Object.assign(state, changes);
  for (const listener of listeners) listener();
}

export function changeSettings(changes) {
  Object.assign(settings, changes);
  // Only what changed is sent, so that another tab's class names survive a change of mode here.
  saver.save(`settings?changed=${Object.keys(changes)}`, changes);
  update();
}

/** The classes that are being taught, or else those that the command line's options gave. */
export const listedClasses = () => (project.hasGivenClasses ? (state.answer?.classes ?? []) : settings.classes);

export function changeMarks(marks) {
  state.sheet.change(marks);
  update({ draft: null });
}

export const addMarks = (...marks) => changeMarks([...state.sheet.marks, ...marks]);
export const lastMark = (kind) => state.sheet?.marks.findLast((mark) => mark.do === kind);
export const aboutImage = (path, more = {}) =>
  `${path}?${new URLSearchParams({ image: project.images[state.index], ...more })}`;

const SIDE_COLOURS = { 1: "#1fbf62", 2: "#f0434f" };
export const markColour = (label) =>
  (state.mode === "subject" ? SIDE_COLOURS : project.colours)[label] ?? state.answer?.colours?.[label] ?? "#ffffff";
