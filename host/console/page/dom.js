// Building blocks. Text only ever becomes text nodes: nothing here or elsewhere parses markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

const TOAST_MS = 4000;
/** A longer message is a tool's own, and could make an element of every few characters. */
const MAX_MARKED = 10_000;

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

/** The second click of a double click, and a held Enter, press nothing. The class `repeatable` allows them. */
export function ignoreRepeatedPresses() {
  /** @param {Event} event @param {string} selector */
  function ignoreOn(event, selector) {
    if (!(event.target instanceof Element && event.target.closest(selector))) return;
    event.preventDefault();
    event.stopPropagation();
  }
  const once = "button:not(.repeatable)";
  addEventListener("click", (event) => event.detail > 1 && ignoreOn(event, once), { capture: true });
  const isHeld = (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && event.repeat;
  addEventListener("keydown", (event) => isHeld(event) && ignoreOn(event, `${once}, input`), { capture: true });
}

/**
 * `action`, which does nothing while its last promise is pending. A failure is shown as a toast.
 * @param {() => Element | null} control It looks busy meanwhile. It is not disabled, since that would take its focus.
 * @param {() => unknown} action
 */
function oneAtATime(control, action) {
  let isBusy = false;
  return async () => {
    if (isBusy) return;
    const pressed = control();
    try {
      const result = action();
      if (!(result instanceof Promise)) return;
      isBusy = true;
      pressed?.setAttribute("aria-disabled", "true");
      await result;
    } catch (error) {
      showToast(trouble(error));
    } finally {
      if (isBusy) pressed?.removeAttribute("aria-disabled");
      isBusy = false;
    }
  };
}

/**
 * @param {string} label
 * @param {() => unknown} action If it returns a promise, the button is busy until that settles.
 */
export function button(label, action, className = "") {
  const element = h("button", { type: "button", class: className }, label);
  element.addEventListener(
    "click",
    oneAtATime(() => element, action),
  );
  return element;
}

/**
 * Has a form run `action`, as `button` would, also on Ctrl-Enter.
 * @param {HTMLFormElement} form
 * @param {() => unknown} action
 */
export function onSubmit(form, action) {
  const submit = oneAtATime(() => form.querySelector("button:not([type=button])"), action);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.defaultPrevented) return;
    event.preventDefault();
    if (!event.repeat) form.requestSubmit();
  });
  return form;
}

/**
 * Enter submits the area's form, and Shift-Enter adds a line.
 * @param {HTMLTextAreaElement} area
 */
export function submitOnEnter(area) {
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) area.form?.requestSubmit();
  });
  return area;
}

/**
 * A button for what cannot be undone. It asks first, and the focus starts on Cancel.
 * @param {string} label
 * @param {string} question
 * @param {() => unknown} action
 */
export function confirmButton(label, question, action) {
  async function ask() {
    const cancel = button("Cancel", () => dialog.close());
    const agree = button(label, () => dialog.close("yes"), "primary danger");
    const dialog = h("dialog", { "aria-label": label }, h("p", "", question), h("div", "actions", cancel, agree));
    document.body.append(dialog);
    dialog.showModal();
    await new Promise((resume) => dialog.addEventListener("close", resume));
    dialog.remove();
    if (dialog.returnValue === "yes") await action();
  }
  return button(label, ask, "danger");
}

/**
 * @param {string} label
 * @param {"" | "good" | "warn" | "bad" | "busy"} tone
 */
export function badge(label, tone = "") {
  return h("span", `badge ${tone}`, label);
}

/** @type {Record<string, "good" | "warn" | "bad" | "busy" | undefined>} */
const STATE_TONES = { running: "busy", waiting: "warn", done: "good", failed: "bad", denied: "bad" };

/** @param {string} state Such as running, waiting, done, failed, denied, cancelled or expired. */
export function statusBadge(state) {
  return badge(state, STATE_TONES[state]);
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
  // On a narrow screen each row is stacked, and each cell shows its heading.
  const cell = (/** @type {Child} */ content, /** @type {number} */ at) =>
    h("td", { "data-heading": headings[at] }, content);
  const body = rows.map((cells) => h("tr", "", ...cells.map(cell)));
  return h("table", "records", h("thead", "", head), h("tbody", "", ...body));
}

/** @param {Child[]} text */
export function placeholder(...text) {
  return h("p", "placeholder", ...text);
}

/**
 * What a section shows when it has nothing to list.
 * @param {string} title
 * @param {Child[]} text
 */
export function empty(title, ...text) {
  return h("div", "placeholder empty", h("b", "", title), h("p", "", ...text));
}

/**
 * The host's messages put names and commands in backticks. Those stay in the text, unseen, so a copy reads as it would
 * in a terminal.
 * @param {string} text
 */
export function withCode(text) {
  const tick = () => h("span", "tick", "`");
  const parts = text.length > MAX_MARKED ? [text] : text.split(/`([^`\n]+)`/);
  return parts.map((part, at) => (at % 2 ? h("code", "", tick(), part, tick()) : part));
}

/**
 * @param {"good" | "warn" | "bad"} tone
 * @param {string} message
 * @param {string | null} [hint]
 */
export function notice(tone, message, hint) {
  return h("div", `notice ${tone}`, h("p", "", ...withCode(message)), hint && h("p", "hint", ...withCode(hint)));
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

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {HTMLElement} shown */
function showToast(shown) {
  fill(toasts, shown);
  setTimeout(() => shown.remove(), shown.matches(".bad") ? 3 * TOAST_MS : TOAST_MS);
}

/**
 * A message that goes away by itself.
 * @param {string} message
 * @param {"good" | "warn" | "bad"} tone
 */
export function toast(message, tone = "good") {
  showToast(notice(tone, message));
}

/**
 * A row of buttons of which one is pressed.
 * @param {string[]} labels
 * @param {(label: string) => boolean | void} choose Returns false to stay where it is.
 */
export function switcher(labels, choose, first = labels[0]) {
  const buttons = labels.map((label) => button(label, () => choose(label) !== false && press(label), "repeatable"));
  /** @param {string} label */
  function press(label) {
    buttons.forEach((each) => each.setAttribute("aria-pressed", String(each.textContent === label)));
  }
  press(first);
  return h("div", { class: "switcher", role: "group" }, ...buttons);
}

/** @param {() => string | Promise<string>} text */
export function copyButton(text) {
  const element = button("Copy", async () => {
    await navigator.clipboard.writeText(await text());
    element.textContent = "Copied";
    setTimeout(() => (element.textContent = "Copy"), 1500);
  });
  return element;
}

/** @param {string} text A line to paste into a terminal. */
export function commandLine(text) {
  return h(
    "div",
    "command",
    h("code", "", text),
    copyButton(() => text),
  );
}

/**
 * Such as "5 minutes ago", with the exact time as its title.
 * @param {number} ms Since 1970.
 */
export function ago(ms) {
  const [date, seconds] = [new Date(ms), (ms - Date.now()) / 1000];
  const units = /** @type {const} */ ([
    ["day", 86_400],
    ["hour", 3600],
    ["minute", 60],
  ]);
  const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  const text =
    unit && length ? new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / length), unit) : "just now";
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, text);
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
