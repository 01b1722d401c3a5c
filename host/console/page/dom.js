// Building blocks. Text only ever becomes text nodes: nothing here or elsewhere parses markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes | string} attributes A string is the class.
 */
function set(element, attributes) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (value !== undefined && value !== false && value !== "") {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(set(document.createElement(tag), attributes), ...children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(set(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);
}

/**
 * @param {string} label
 * @param {() => unknown} action
 */
export function button(label, action, className = "") {
  const element = h("button", { type: "button", class: className }, label);
  element.addEventListener("click", action);
  return element;
}

/**
 * @param {string} label
 * @param {"" | "good" | "warn" | "bad"} tone
 */
export function badge(label, tone = "") {
  return h("span", `badge ${tone}`, label);
}

/**
 * @param {string} title
 * @param {Child} aside Shown at the end of the title's line.
 * @param {Child[]} body
 */
export function card(title, aside, ...body) {
  const heading = h("header", "", h("h2", "", title), aside);
  return h("section", { class: "card", "aria-label": title }, heading, h("div", "body", ...body));
}

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = h("tr", "", ...headings.map((heading) => h("th", { scope: "col" }, heading)));
  const body = rows.map((cells) => h("tr", "", ...cells.map((cell) => h("td", "", cell))));
  return h("table", "", h("thead", "", head), h("tbody", "", ...body));
}

/** @param {Child[]} text */
export function placeholder(...text) {
  return h("p", "placeholder", ...text);
}

/**
 * @param {"good" | "warn" | "bad"} tone
 * @param {string} message
 * @param {string | null} [hint]
 */
export function notice(tone, message, hint) {
  return h("div", `notice ${tone}`, h("p", "", message), hint && h("p", "hint", hint));
}

/** An error that the host reported, with its advice. */
export class Trouble extends Error {
  /** @param {{ message: string, hint?: string | null }} refusal */
  constructor({ message, hint }) {
    super(message);
    this.hint = hint;
  }
}

/** @param {unknown} error */
export function trouble(error) {
  const message = error instanceof Error ? error.message : String(error);
  return notice("bad", message, error instanceof Trouble ? error.hint : null);
}

/**
 * A row of buttons of which one is pressed.
 * @param {string[]} labels
 * @param {(label: string) => boolean | void} choose Returns false to stay where it is.
 */
export function switcher(labels, choose) {
  const buttons = labels.map((label) => button(label, () => choose(label) !== false && press(label)));
  /** @param {string} label */
  function press(label) {
    buttons.forEach((each) => each.setAttribute("aria-pressed", String(each.textContent === label)));
  }
  press(labels[0]);
  return h("div", { class: "switcher", role: "group" }, ...buttons);
}

/** @param {() => string} text */
export function copyButton(text) {
  const element = button("Copy", async () => {
    await navigator.clipboard.writeText(text());
    element.textContent = "Copied";
    setTimeout(() => (element.textContent = "Copy"), 1500);
  });
  return element;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1) return `${Math.round(ms * 1000)} µs`;
  return ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(2)} s`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}
