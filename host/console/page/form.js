// A schema's value, edited as a form or as JSON. `controls.js` makes the form's fields.

import { control, readTyped } from "./controls.js";
import { fill, h, placeholder, switcher, withCode } from "./dom.js";
import { draft } from "./drafts.js";
import { isObject } from "./json.js";
import { alternativesOf, propertiesOf, resolve } from "./schema.js";

/** @typedef {import("./types.js").Control} Control */

let lastId = 0;

/**
 * The whole value as JSON. Nothing is required here, so a tool can be tried with any arguments.
 * @param {string} text
 * @returns {Control}
 */
function jsonControl(text) {
  const input = h("textarea", { class: "json whole", spellcheck: "false", "aria-label": "JSON" });
  input.value = text;
  const state = () => readTyped(input.value, "object");
  return {
    element: h("div", "field", input),
    isFilled: () => true,
    read: () => state().value,
    faults: () => (state().problem ? [{ input, message: `The input ${state().problem}` }] : []),
    find: () => undefined,
  };
}

/**
 * @param {import("./types.js").Slot} slot
 * @param {import("./types.js").JsonObject} value
 * @returns {Control}
 */
function formControl(slot, value) {
  const isEmpty = Object.keys(value).length === 0;
  if (propertiesOf(slot.schema).length > 0 || alternativesOf(slot.schema, slot.root).length > 0) {
    return control(slot, isEmpty ? undefined : value);
  }
  const words = isEmpty ? "No fields are declared. Anything else goes in as JSON." : "The JSON tab shows what is sent.";
  return {
    element: placeholder(words),
    isFilled: () => true,
    read: () => value,
    faults: () => [],
    find: () => undefined,
  };
}

/**
 * @param {import("./types.js").Schema} root
 * @param {() => void} changed
 * @param {string} [draftKey] What is typed is kept under this name.
 * @param {{ isPartial?: boolean }} options With `isPartial`, required fields may be left out, as a flow asks for those.
 */
export function editor(root, changed = () => {}, draftKey, { isPartial = false } = {}) {
  const slot = { root, schema: resolve(root, root), path: [], isRequired: true, isBare: true, isPartial };
  const blank = { mode: "Form", text: "{}" };
  const kept = draftKey ? draft(draftKey, blank) : undefined;
  const element = h("div");
  const mistake = h("p", { class: "mistake", role: "alert", id: `mistake-${++lastId}` });
  let { mode } = kept?.get() ?? blank;
  /** @type {Control} */
  let current;

  /** @param {string} text */
  function draw(text) {
    const { value } = readTyped(text, "object");
    current = mode === "JSON" ? jsonControl(text) : formControl(slot, isObject(value) ? value : {});
    fill(element, current.element);
  }

  function value() {
    const read = current.read();
    return isObject(read) ? read : {};
  }

  function text() {
    return mode === "JSON" ? (element.querySelector("textarea")?.value ?? "") : JSON.stringify(value(), null, 2);
  }

  function save() {
    kept?.set({ mode, text: text() }, { isSensitive: JSON.stringify(root).includes('"password"') });
  }

  function clearMistake() {
    mistake.remove();
    element.querySelectorAll("[aria-invalid]").forEach((input) => input.removeAttribute("aria-invalid"));
  }

  /** @param {import("./types.js").Fault} fault */
  function showMistake({ input, message }) {
    clearMistake();
    for (let group = input.closest("details"); group; group = group.parentElement?.closest("details") ?? null) {
      group.open = true;
    }
    input.setAttribute("aria-invalid", "true");
    input.setAttribute("aria-errormessage", mistake.id);
    input.after(fill(mistake, ...withCode(message)));
    input.focus({ preventScroll: true });
    input.scrollIntoView({ block: "center" });
  }

  /** Says whether `value()` is what the person meant. If not, it goes to the first mistake. */
  function check() {
    const [first] = current.faults(true);
    if (first) showMistake(first);
    else clearMistake();
    return !first;
  }

  /** @param {string} chosen */
  function switchTo(chosen) {
    if (chosen === mode) return true;
    if (mode === "JSON" && !check()) return false;
    const now = text();
    mode = chosen;
    draw(now);
    save();
    return true;
  }

  element.addEventListener("input", () => {
    clearMistake();
    save();
    changed();
  });
  draw((kept?.get() ?? blank).text);
  return {
    element,
    modes: switcher(["Form", "JSON"], switchTo, mode),
    value,
    check,
    /**
     * Shows the host's objection at the field that it is about.
     * @param {string[]} place
     * @param {string} message
     */
    pointAt(place, message) {
      const input = current.find(place);
      if (input) showMistake({ input, message });
    },
  };
}
