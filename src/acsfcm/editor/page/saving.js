// Marks with their undo history, and the queue that saves each change as it is made.

import { request } from "./server.js";

const SECONDS_TO_RETRY = 5;

export class Saver extends EventTarget {
  failure = null;
  #waiting = []; // {path, body, key, isSent, onSaved}, oldest first
  #running = null;
  #retry;
  #prefix;

  /** What waits is also kept in the browser, under `projectId`, in case the server or the tab goes first. */
  constructor(projectId) {
    super();
    this.#prefix = `acsfcm ${projectId} `;
    addEventListener("beforeunload", (event) => this.isSaved || event.preventDefault());
  }

  get isSaved() {
    return this.#waiting.length === 0;
  }

  /** Save what an earlier visit could not. */
  recover() {
    for (const key of Object.keys(localStorage).sort()) {
      const path = key.slice(this.#prefix.length).replace(/^[\d.]+ /, "");
      if (key.startsWith(this.#prefix)) this.#waiting.push({ path, key, body: JSON.parse(localStorage[key]) });
    }
    return this.flush();
  }

  /** A change from `body.before` takes in an earlier one that has not left yet. */
  save(path, body, onSaved) {
    const last = this.#waiting.findLast((entry) => entry.path === path);
    const key = `${this.#prefix}${(performance.timeOrigin + performance.now()).toFixed(3)} ${path}`;
    const entry = last?.body.before && !last.isSent ? last : { path, key };
    if (entry !== last) this.#waiting.push(entry);
    Object.assign(entry, { body: entry === last ? { ...body, before: last.body.before } : body, onSaved });
    this.flush();
    localStorage.setItem(entry.key, JSON.stringify(entry.body));
  }

  /** Resolves when all is saved, or has failed. */
  flush() {
    return this.isSaved ? this.#running : (this.#running ??= this.#sendAll());
  }

  /** Give up what cannot be saved. */
  discard() {
    for (const { key } of this.#waiting.splice(0)) localStorage.removeItem(key);
  }

  async #sendAll() {
    clearTimeout(this.#retry);
    const failed = new Map();
    const next = () => this.#waiting.find(({ path }) => !failed.has(path));
    for (let entry = next(); entry; entry = next()) {
      entry.isSent = true;
      const reply = await request("PUT", entry.path, entry.body).catch((error) => failed.set(entry.path, error));
      if (failed.has(entry.path)) continue;
      this.#waiting = this.#waiting.filter((other) => other !== entry);
      localStorage.removeItem(entry.key);
      entry.onSaved?.(reply);
    }
    this.failure = [...failed.values()][0]?.message ?? null;
    if (!this.isSaved) this.#retry = setTimeout(() => this.flush(), 1000 * SECONDS_TO_RETRY);
    this.#running = null;
    this.dispatchEvent(new Event("change"));
  }
}

/** One image's marks in one mode. The list is never changed in place. */
export class Sheet {
  marks = [];
  changes = 0;
  #undone = [];
  #earlier = [];

  constructor(saver, name, mode) {
    Object.assign(this, { saver, name, mode });
  }

  get canUndo() {
    return this.#earlier.length > 0 || this.marks.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** Take the saved marks. If another tab has had a part in them, going back in this one's history would undo that. */
  adopt(marks) {
    if (JSON.stringify(marks) !== JSON.stringify(this.marks))
      [this.marks, this.#earlier, this.#undone] = [marks, [], []];
  }

  change(marks) {
    this.#earlier.push(this.marks);
    this.#undone = [];
    this.#save(marks);
  }

  undo() {
    if (!this.canUndo) return;
    this.#undone.push(this.marks);
    // The marks of an earlier visit are undone one by one.
    this.#save(this.#earlier.pop() ?? this.marks.slice(0, -1));
  }

  redo() {
    if (!this.canRedo) return;
    this.#earlier.push(this.marks);
    this.#save(this.#undone.pop());
  }

  #save(marks) {
    const path = `marks/${this.mode}?${new URLSearchParams({ image: this.name })}`;
    this.saver.save(
      path,
      { before: this.marks, marks },
      (merged) => merged && this.marks === marks && this.adopt(merged),
    );
    this.marks = marks;
    this.changes++;
    if (!marks.length) this.deep = null;
  }
}
