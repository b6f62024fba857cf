// Making elements. Text goes in as text, never as markup, since names are the user's.

export const byId = (id) => document.getElementById(id);

/** An element such as "p.note", with properties and children. Children that are false or null are left out. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  made.append(...children.flat().filter(Boolean));
  return made;
}

export function swatch(colour) {
  const made = element("i.swatch");
  made.style.background = colour;
  return made;
}

export const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

/** Press the button in `group` that has this value, and release the others. */
export function choose(group, value) {
  for (const button of group.querySelectorAll("button[value]")) button.ariaPressed = button.value === String(value);
}

/** Call `act` with the value of whichever button in `group` is clicked. */
export function onChoice(group, act) {
  group.addEventListener("click", (event) => {
    const button = event.target.closest("button[value]");
    if (button) act(button.value);
  });
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** A test for names that hold every word typed, whatever their case and accents. */
export function nameFilter(typed) {
  const words = folded(typed).split(/\s+/).filter(Boolean);
  return (name) => words.every((word) => folded(name).includes(word));
}
