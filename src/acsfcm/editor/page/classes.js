// The list of classes.

import { byId, element, percent } from "web/elements.js";
import { changeSettings, listedClasses, markColour, onUpdate, project, settings, state, update } from "./state.js";

let listed = null;

function withClass(classes, number) {
  let name = `Class ${number}`;
  while (classes.some((entry) => entry.name === name)) name += "+";
  return [...classes, { number, name }].sort((a, b) => a.number - b.number);
}

function rename(number, input) {
  const name = input.value.trim().replace(/\s+/g, " ");
  const isTaken = settings.classes.some(
    (entry) => entry.number !== number && entry.name.toLowerCase() === name.toLowerCase(),
  );
  // class_names.txt would take these for a comment and for a colour.
  const isUnfit = /^#|:\s*\d+\s*,/.test(name);
  input.setCustomValidity(
    isTaken
      ? "Another class has this name."
      : isUnfit
        ? "A name cannot start with #, or hold a colon and numbers."
        : "",
  );
  if (!input.reportValidity()) return;
  if (name)
    changeSettings({ classes: settings.classes.map((entry) => (entry.number === number ? { number, name } : entry)) });
  else input.value = input.defaultValue;
}

function row({ number, name }, place) {
  const choose = () => update({ label: number });
  const pick = element(
    "button.pick",
    { ariaLabel: `Paint ${name}`, title: `Paint ${name}`, onclick: choose },
    `${place + 1}`,
  );
  pick.style.background = markColour(number);
  const input = element("input", {
    type: "text",
    defaultValue: name,
    ariaLabel: `Name of class ${place + 1}`,
    title: project.hasGivenClasses ? "" : "Type to rename",
    maxLength: 200,
    readOnly: project.hasGivenClasses,
    onfocus: choose,
  });
  input.onchange = () => rename(number, input);
  input.onkeydown = ({ key }) => {
    if (key === "Escape") input.value = input.defaultValue;
    if (key === "Escape" || key === "Enter") byId("picture").focus();
  };
  const remove = () => changeSettings({ classes: settings.classes.filter((entry) => entry.number !== number) });
  const cross = element(
    "button.quiet.icon",
    { ariaLabel: `Remove ${name}`, title: "Remove this class", onclick: remove },
    "×",
  );
  return Object.assign(element("li", {}, pick, input, element("span.small"), cross), { number });
}

function render() {
  if (state.mode !== "classes") return;
  const classes = listedClasses();
  const isListed = (number) => classes.some((entry) => entry.number === number);
  // Undo can bring back the strokes of a class that was removed.
  const lost = state.sheet?.marks.find((mark) => mark.label && !isListed(mark.label));
  if (lost && !project.hasGivenClasses) return changeSettings({ classes: withClass(settings.classes, lost.label) });
  if (classes.length && !isListed(state.label)) return update({ label: classes[0].number });

  // Rows are kept while only their names change, so that the focus stays where the user put it.
  const numbers = classes.map((entry) => entry.number).join();
  if (listed !== numbers) byId("classes").replaceChildren(...classes.map(row));
  listed = numbers;
  classes.forEach(({ number, name }, place) => {
    const [pick, input, share, cross] = byId("classes").children[place].children;
    const found = state.answer?.shares?.[number];
    const isUnused =
      state.answer?.marked?.includes(number) === false &&
      !state.sheet.marks.some((mark) => mark.do === "paint" && mark.label === number);
    Object.assign(pick, { ariaPressed: number === state.label, ariaLabel: `Paint ${name}`, title: `Paint ${name}` });
    input.defaultValue = name;
    share.textContent = found === undefined ? "" : percent(found);
    cross.hidden = !isUnused || classes.length <= 2;
  });
  byId("add-class").hidden = project.hasGivenClasses || classes.length >= project.colours.length - 1;
}

byId("add-class").onclick = () => {
  let number = 1;
  while (settings.classes.some((entry) => entry.number === number)) number++;
  changeSettings({ classes: withClass(settings.classes, number) });
  const input = [...byId("classes").children].find((item) => item.number === number).children[1];
  input.focus();
  input.select();
};
onUpdate(render);
