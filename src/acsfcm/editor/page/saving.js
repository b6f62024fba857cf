// Marks with their undo history, and the queue that saves them as they are made.

import { request } from "./server.js";

const CONFLICT = 409;
const SECONDS_TO_RETRY = 5;
const writer = crypto.randomUUID();

export class Saver extends EventTarget {
  failure = null;
  #waiting = new Map(); // the newest body for each address
  #running = null;
  #retry;
  #prefix;

  /** What waits is also kept in the browser, under `projectId`, in case the server or the tab goes first. */
  constructor(projectId) {
    super();
    this.#prefix = `acsfcm ${projectId} `;
    addEventListener("beforeunload", (event) => this.failure && event.preventDefault());
    addEventListener("pagehide", () => {
      for (const [path, body] of this.#waiting) request("PUT", path, body, { keepalive: true }).catch(() => {});
    });
  }

  get isSaved() {
    return this.#waiting.size === 0;
  }

  /** Save what an earlier visit could not. */
  recover() {
    for (const [key, text] of Object.entries(localStorage)) {
      if (key.startsWith(this.#prefix)) this.#waiting.set(key.slice(this.#prefix.length), JSON.parse(text));
    }
    return this.flush();
  }

  save(path, body) {
    this.#waiting.set(path, body);
    this.flush();
    localStorage.setItem(this.#prefix + path, JSON.stringify(body));
  }

  /** Resolves when all is saved, or has failed. */
  flush() {
    return this.isSaved ? this.#running : (this.#running ??= this.#sendAll());
  }

  async #sendAll() {
    clearTimeout(this.#retry);
    const failed = new Map();
    const next = () => [...this.#waiting].find(([path]) => !failed.has(path));
    for (let entry = next(); entry; entry = next()) {
      const [path, body] = entry;
      const error = await request("PUT", path, body).then(
        () => null,
        (reason) => reason,
      );
      if (error) failed.set(path, error);
      // Marks that lost to another tab's can never be saved.
      if ((!error || error.status === CONFLICT) && this.#waiting.get(path) === body) {
        this.#waiting.delete(path);
        localStorage.removeItem(this.#prefix + path);
      }
    }
    this.failure = [...failed.values()][0]?.message ?? null;
    if (this.#waiting.size) this.#retry = setTimeout(() => this.flush(), 1000 * SECONDS_TO_RETRY);
    this.#running = null;
    this.dispatchEvent(new Event("change"));
  }
}

/** One image's marks in one mode. The list is never changed in place. */
export class Sheet {
  #undone = [];
  #earlier = [];

  constructor(saver, name, mode, { marks, revision }) {
    Object.assign(this, { saver, name, mode, marks, revision, base: revision });
  }

  get canUndo() {
    return this.#earlier.length > 0 || this.marks.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  get isTouched() {
    return this.revision > this.base;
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
    this.marks = marks;
    const path = `marks/${this.mode}?${new URLSearchParams({ image: this.name })}`;
    this.saver.save(path, { marks, writer, base: this.base, revision: ++this.revision });
  }
}
