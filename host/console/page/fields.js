// Labelled controls for the page's own forms. `form.js` makes those of a tool's schema.

import { fill, h, submitOnEnter } from "./dom.js";

let lastId = 0;

/**
 * Ties a label and its help to a control.
 * @param {HTMLElement} control
 * @param {import("./dom.js").Child[]} label
 * @param {HTMLElement | false | "" | undefined} help
 */
export function labelled(control, label, help) {
  control.id = `field-${++lastId}`;
  if (help) control.setAttribute("aria-describedby", (help.id = `${control.id}-help`));
  return h("div", "field", h("label", { for: control.id }, ...label), control, help);
}

/**
 * @param {string} label
 * @param {import("./dom.js").Attributes} attributes
 * @param {string} [help]
 */
export function textField(label, attributes, help) {
  const input = h("input", { autocomplete: "off", spellcheck: "false", ...attributes });
  return labelled(input, [h("b", "", label)], help && h("p", "help", help));
}

/**
 * A password input would drop the line breaks of a pasted key, so this is a text area that shows dots.
 * @param {string} label
 * @param {import("./dom.js").Attributes} attributes
 * @param {string} [help]
 */
export function secretField(label, attributes, help) {
  const quiet = { autocomplete: "off", autocapitalize: "off", autocorrect: "off", spellcheck: "false" };
  const area = submitOnEnter(h("textarea", { rows: 1, class: "masked", ...quiet, ...attributes }));
  const lines = h("span", "type");
  area.addEventListener("input", () => {
    const number = area.value.trimEnd().split("\n").length;
    fill(lines, number > 1 && `${number} lines`);
    area.form?.addEventListener("reset", () => fill(lines), { once: true });
  });
  return labelled(area, [h("b", "", label), lines], help && h("p", "help", help));
}

/**
 * @param {HTMLFormElement} form
 * @param {string} name
 */
export function controlOf(form, name) {
  return /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
}
