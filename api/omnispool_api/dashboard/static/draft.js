"use strict";
// The editor's unsaved changes. They are kept in the browser, so that they outlive the page.

class Draft {
  // A change is {line, field, base, value}, where `base` is what was saved when it was typed.
  #changes = new Map();
  #history = [];
  #prefix;

  constructor(jobId) {
    // Each change has a key of its own, so that two tabs do not overwrite each other's.
    this.#prefix = `omnispool draft ${jobId} `;
    for (const key of Object.keys(localStorage).filter((key) => key.startsWith(this.#prefix))) {
      this.#changes.set(key, JSON.parse(localStorage[key]));
    }
    this.isKept = true;
  }

  get changes() { return [...this.#changes.values()]; }

  get canUndo() { return this.#history.length > 0; }

  find(line, field) { return this.#changes.get(`${this.#prefix}${line} ${field}`); }

  put(change) {
    const key = `${this.#prefix}${change.line} ${change.field}`;
    if (change.value === change.base) {
      this.#changes.delete(key);
      return localStorage.removeItem(key);
    }
    this.#changes.set(key, change);
    try {
      localStorage[key] = JSON.stringify(change);
    } catch {
      this.isKept = false; // the browser's storage is full, so the page warns before it is left
    }
  }

  // Remembers values for `takeLastStep`. Keystrokes in one place within a second are one step.
  remember(values) {
    const last = this.#history.at(-1);
    const isSamePlace = last?.values.length === 1 && values.length === 1
      && last.values[0].line === values[0].line && last.values[0].field === values[0].field;
    if (isSamePlace && Date.now() - last.at < 1000) last.at = Date.now();
    else this.#history.push({ values, at: Date.now() });
  }

  takeLastStep() { return this.#history.pop()?.values ?? []; }
}
