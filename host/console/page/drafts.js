// What a person has typed and not yet sent. It outlasts a change of section, and a reload of the tab.

const PREFIX = "draft/";
/** A draft that may hold a credential stays in memory, since browsers write `sessionStorage` to disk. */
const CREDENTIAL = /(pass(word|wd|phrase|code)|secret|token|(api|access|private).?key|authorization)\\*"\s*:/i;
/** Browsers refuse an address of a few megabytes. */
const MAX_EXPORTED = 500_000;

/** @type {Map<string, unknown>} */
const inMemory = new Map();

/**
 * @template T
 * @param {string} key
 * @param {T} initial
 */
export function draft(key, initial) {
  function clear() {
    inMemory.delete(key);
    sessionStorage.removeItem(PREFIX + key);
  }
  return {
    /** @returns {T} */
    get() {
      const stored = sessionStorage.getItem(PREFIX + key);
      return inMemory.has(key) ? /** @type {T} */ (inMemory.get(key)) : stored === null ? initial : JSON.parse(stored);
    },
    /** @param {T} value Plain JSON. */
    set(value, { isSensitive = false } = {}) {
      clear();
      inMemory.set(key, value);
      const text = JSON.stringify(value);
      try {
        if (!isSensitive && !CREDENTIAL.test(text)) sessionStorage.setItem(PREFIX + key, text);
      } catch {
        // The storage is full, so this draft lasts only until a reload.
      }
    },
    clear,
  };
}

/**
 * Fills a control from its draft, and keeps the draft up to date. Resetting the control's form needs `clear()` too.
 * @param {HTMLInputElement | HTMLTextAreaElement} control
 * @param {string} key
 */
export function keep(control, key) {
  const kept = draft(key, control.value);
  control.value = kept.get();
  control.addEventListener("input", () => kept.set(control.value));
  return kept;
}

/** The stored drafts as text, for a console at another port. */
export function exportDrafts() {
  const text = JSON.stringify(Object.entries(sessionStorage).filter(([key]) => key.startsWith(PREFIX)));
  return text.length > MAX_EXPORTED ? "[]" : text;
}

/** @param {string} text */
export function importDrafts(text) {
  for (const [key, value] of JSON.parse(text)) sessionStorage.setItem(key, value);
}
