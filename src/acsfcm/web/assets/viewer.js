// A canvas that shows a picture, with zoom and pan by mouse, keyboard and touch.

import { element } from "web/elements.js";

const MOST_ZOOM = 64;
const MARGIN = 16;
const SLIP = 5; // how far a pointer may move, in screen pixels, and still have clicked
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Whether a key belongs to the field in which it was pressed. */
export const isTyping = (event) =>
  event.target.matches("textarea, select, input:not([type=checkbox], [type=range])") ||
  (event.target.matches("[type=range]") && event.key in ARROWS);

/**
 * `host` supplies the behaviour. Points are [x, y] in the picture's pixels.
 *   paint(context)       draws, in the picture's pixels
 *   grab(point, event)   may return {move(point, hasMoved), end(hasMoved), cancel()} to take a drag, which otherwise pans
 *   click(point, event), hover(point or null), moved()   are optional
 */
export class Viewer {
  width = 1;
  height = 1;
  scale = 1;
  left = 0;
  top = 0;
  #host;
  #isFitted = true;
  #isSpaceHeld = false;
  #frame = 0;
  #pointers = new Map();
  #drag = null;
  #percentage;

  constructor(canvas, host) {
    this.canvas = canvas;
    this.#host = host;
    const button = (text, title, onclick) => element("button.quiet", { title, ariaLabel: title, onclick }, text);
    this.#percentage = button("100%", "Actual pixels (0)", () => this.zoom(1 / this.scale));
    const buttons = [
      button("−", "Zoom out (−)", () => this.zoom(1 / 1.5)),
      this.#percentage,
      button("+", "Zoom in (+)", () => this.zoom(1.5)),
      button("Fit", "Fit the picture (F)", () => this.fit()),
    ];
    canvas.after(element("div.floating.zoom", {}, buttons));
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#release(event);
    // A finger leaves as it lifts, and what its tap brought up should stay.
    canvas.onpointerleave = (event) => event.pointerType === "touch" || host.hover?.(null);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    addEventListener("keyup", (event) => event.key === " " && this.#holdSpace(false));
    addEventListener("blur", () => this.#holdSpace(false));
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.#place(this.scale, this.left, this.top))).observe(
      canvas,
    );
  }

  /** Begin on a picture. One of the same size keeps the place, so that a series can be compared. */
  open(width, height) {
    const isSameSize = width === this.width && height === this.height;
    Object.assign(this, { width, height });
    if (isSameSize && !this.#isFitted) this.redraw();
    else this.fit();
  }

  get #fittingScale() {
    const { clientWidth, clientHeight } = this.canvas;
    return Math.max(Math.min((clientWidth - 2 * MARGIN) / this.width, (clientHeight - 2 * MARGIN) / this.height), 1e-4);
  }

  fit() {
    const scale = this.#fittingScale;
    const { clientWidth, clientHeight } = this.canvas;
    this.#place(scale, (clientWidth - scale * this.width) / 2, (clientHeight - scale * this.height) / 2, true);
  }

  zoom(factor, [x, y] = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]) {
    const fitting = this.#fittingScale;
    const scale = clamp(this.scale * factor, Math.min(fitting / 2, 1), Math.max(MOST_ZOOM, fitting));
    const ratio = scale / this.scale;
    this.#place(scale, x - (x - this.left) * ratio, y - (y - this.top) * ratio);
  }

  pan(right, down) {
    this.#place(this.scale, this.left + right, this.top + down);
  }

  /** The part of the picture in view, as [left, top, right, bottom]. */
  get visible() {
    const [left, top] = this.#toPicture([0, 0]);
    const [right, bottom] = this.#toPicture([this.canvas.clientWidth, this.canvas.clientHeight]);
    return [Math.max(left, 0), Math.max(top, 0), Math.min(right, this.width), Math.min(bottom, this.height)];
  }

  contains([x, y]) {
    return x >= 0 && y >= 0 && x < this.width && y < this.height;
  }

  /** Act on a key for zoom or pan, and say whether it was one. */
  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return false;
    if (event.key === "+" || event.key === "=") this.zoom(1.5);
    else if (event.key === "-") this.zoom(1 / 1.5);
    else if (event.key === "f") this.fit();
    else if (event.key === "0") this.zoom(1 / this.scale);
    else if (event.key === " " && !event.target.matches("button, input, summary")) this.#holdSpace(true);
    else if (event.shiftKey && event.key in ARROWS) this.pan(...ARROWS[event.key].map((way) => 80 * way));
    else return false;
    event.preventDefault();
    return true;
  }

  redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      const { canvas, scale } = this;
      const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
        Math.round(side * devicePixelRatio),
      );
      if (!width || !height) return;
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
      const context = canvas.getContext("2d");
      context.reset();
      context.scale(devicePixelRatio, devicePixelRatio);
      context.transform(scale, 0, 0, scale, this.left, this.top);
      this.#host.paint(context);
    });
  }

  /** Draw an image over `box`, as [x, y, width, height]. Its pixels show as squares once they are large. */
  drawImage(context, image, box = [0, 0, this.width, this.height]) {
    context.imageSmoothingEnabled = image.width < box[2] || this.scale < 4;
    context.drawImage(image, ...box);
  }

  #place(scale, left, top, isFitted = false) {
    const { clientWidth, clientHeight } = this.canvas;
    this.#isFitted = isFitted;
    this.scale = scale;
    // Some of the picture always stays in view.
    this.left = clamp(left, 48 - scale * this.width, clientWidth - 48);
    this.top = clamp(top, 48 - scale * this.height, clientHeight - 48);
    this.#percentage.textContent = `${Math.round(100 * scale)}%`;
    this.redraw();
    this.#host.moved?.();
  }

  #holdSpace(isHeld) {
    this.#isSpaceHeld = isHeld;
    this.canvas.classList.toggle("panning", isHeld);
  }

  #onCanvas(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #toPicture([x, y]) {
    return [(x - this.left) / this.scale, (y - this.top) / this.scale];
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    // A pinch on a touchpad arrives as small steps of the wheel, with Ctrl.
    this.zoom(Math.exp(-clamp(pixels * (event.ctrlKey ? 5 : 1), -150, 150) / 450), this.#onCanvas(event));
  }

  #press(event) {
    const start = this.#onCanvas(event);
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, start);
    this.#drag?.taken?.cancel();
    this.#drag = null;
    if (this.#pointers.size > 1 || event.button === 1 || this.#isSpaceHeld) return;
    this.#drag = { start, hasMoved: false, taken: this.#host.grab?.(this.#toPicture(start), event) };
  }

  #move(event) {
    const now = this.#onCanvas(event);
    const before = this.#pointers.get(event.pointerId);
    if (event.pointerType !== "touch") this.#host.hover?.(this.#toPicture(now));
    if (!before) return;
    this.#pointers.set(event.pointerId, now);
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    const drag = this.#drag;
    if (drag) drag.hasMoved ||= distance(now, drag.start) > SLIP;
    if (drag?.taken) return drag.taken.move(this.#toPicture(now), drag.hasMoved);
    if (drag && !drag.hasMoved) return;
    const fingers = this.#pointers.size;
    this.pan((now[0] - before[0]) / fingers, (now[1] - before[1]) / fingers);
    if (fingers === 2) {
      const other = [...this.#pointers].find(([id]) => id !== event.pointerId)[1];
      const between = [(now[0] + other[0]) / 2, (now[1] + other[1]) / 2];
      this.zoom(distance(now, other) / Math.max(distance(before, other), 1), between);
    }
  }

  #release(event) {
    const drag = this.#drag;
    this.#pointers.delete(event.pointerId);
    this.#drag = null;
    if (!drag) return;
    if (event.type === "pointercancel") drag.taken?.cancel();
    else if (drag.taken) drag.taken.end(drag.hasMoved);
    else if (!drag.hasMoved) this.#host.click?.(this.#toPicture(drag.start), event);
  }
}
