// What the editor shows. Modules change it through `update`, and redraw in `onUpdate`.

import { Saver } from "./saving.js";
import { request } from "./server.js";

export const project = await request("GET", "project");
export const saver = new Saver(project.id);
await saver.recover();
export const settings = await request("GET", "settings");

export const MODES = {
  subject: {
    tools: ["select", "brush", "override", "name"],
    looks: { faded: "Faded", cutout: "Cut-out", photo: "Photo" },
  },
  classes: {
    tools: [...(project.hasGivenClasses ? [] : ["brush"]), "override"],
    looks: { overlay: "Overlay", unsure: "Unsure", photo: "Photo" },
  },
  regions: {
    tools: ["merge", "name", "override"],
    looks: { overlay: "Overlay", outlines: "Outlines", photo: "Photo" },
  },
};

export const state = {
  name: null, // of the image
  mode: "subject",
  tool: "select",
  look: "faded",
  label: 1, // what is being marked
  brush: 16, // its width on the screen
  image: null, // {width, height, bands, notes, photo}
  sheet: null, // the image's marks in this mode
  detail: null, // while the slider is held
  answer: null,
  order: [], // the classes that the last answer had, by label
  problem: null,
  notice: null, // why a click changed nothing
  draft: null, // the mark being made
  picked: null, // a point in the region or object that the next one is joined to
  pointer: null,
};

/** The sheets of the images that were opened, by mode and name, with their undo history. */
export const sheets = new Map();

const listeners = [];
export const onUpdate = (listener) => listeners.push(listener);

export function update(changes = {}) {
  Object.assign(state, changes);
  for (const listener of listeners) listener();
}

/** Only what changed is sent. The reply also holds what other tabs have changed. */
export function changeSettings(changes) {
  saver.save("settings", changes, (saved) => Object.assign(settings, saved));
  return saver.flush();
}

export const choices = () => settings.exports[state.mode] ?? {};
export const changeChoices = (changes) => changeSettings({ exports: { [state.mode]: { ...choices(), ...changes } } });

/** All that a result depends on, apart from the marks. */
export const outlook = () =>
  JSON.stringify([state.mode, settings.classes, settings.deep, settings.bands, choices().objects]);

/** The classes that are being taught, or else those that the command line's options gave. */
export const listedClasses = () =>
  project.hasGivenClasses ? (state.answer?.classes ?? []) : settings.classes.filter((entry) => !entry.isRemoved);

/** Classes in the order of their labels in the outputs, and then those that have none yet. */
export const classOrder = () => [...new Set([...state.order, ...listedClasses().map((entry) => entry.number)])];

export const offeredTools = () => [
  ...MODES[state.mode].tools,
  ...(choices().objects?.length ? ["add", "remove", "split", "merge"] : []),
  ...["eraser", "move"],
];

export function changeMarks(marks) {
  state.sheet.change(marks);
  update({ draft: null, notice: null });
}

export const addMarks = (...marks) => changeMarks([...state.sheet.marks, ...marks]);
export const lastMark = (kind) => state.sheet?.marks.findLast((mark) => mark.do === kind);
export const setMark = (kind, value) =>
  changeMarks([...state.sheet.marks.filter((mark) => mark.do !== kind), { do: kind, value }]);
export const aboutImage = (path, more = {}) => `${path}?${new URLSearchParams({ image: state.name, ...more })}`;

/** A picture keeps the choice that it was marked under. Classes are taught for all pictures at once. */
export const usesModel = () =>
  (state.mode === "classes" ? null : (lastMark("deep")?.value ?? state.sheet?.deep)) ?? settings.deep[state.mode];

const SIDE_COLOURS = { 1: "#1fbf62", 2: "#f0434f" };
export const markColour = (label) =>
  (state.mode === "subject" ? SIDE_COLOURS[label] : project.colours[classOrder().indexOf(label) + 1 || -1]) ??
  "#ffffff";
