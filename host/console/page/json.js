import { h } from "./dom.js";

/** Colouring makes an element of every token, and a result may be megabytes long. */
const MAX_COLOURED = 50_000;
const MAX_SHOWN = 500_000;
const TOKEN = /("(?:[^"\\]|\\.)*")(:)?|-?\d[\d.eE+-]*|true|false|null/g;

const exact = /** @type {{ rawJSON(text: string): unknown, isRawJSON(value: unknown): boolean }} */ (
  /** @type {unknown} */ (JSON)
);

/**
 * As `JSON.parse`, but an id past 2^53 or a long decimal keeps its digits when it is written back.
 * @param {string} text
 * @returns {unknown}
 */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const revive = (_key, value, { source = "" } = {}) => {
    const isLongInteger = Number.isInteger(value) && !Number.isSafeInteger(value);
    const isLongDecimal = /^-?[\d.]{17,}$/.test(source) && String(value) !== source;
    return source && (isLongInteger || isLongDecimal) ? exact.rawJSON(source) : value;
  };
  return JSON.parse(text, /[\d.]{16}/.test(text) ? revive : undefined);
}

/**
 * For what a person typed or a tool returned. Every number is written back as it stood, so `1.10` stays `1.10`.
 * @param {string} text
 * @returns {unknown}
 */
export function parseExactly(text) {
  /** @type {(key: string, value: unknown, context?: { source?: string }) => unknown} */
  const revive = (_key, value, { source = "" } = {}) =>
    typeof value === "number" && String(value) !== source ? exact.rawJSON(source) : value;
  return JSON.parse(text, revive);
}

/**
 * The name of a value's type in JSON Schema.
 * @param {unknown} value
 */
export function typeOfValue(value) {
  return value === null ? "null" : Array.isArray(value) ? "array" : exact.isRawJSON(value) ? "number" : typeof value;
}

/**
 * @param {unknown} value
 * @returns {value is import("./types.js").JsonObject}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !exact.isRawJSON(value);
}

/**
 * Text as it is, and anything else as indented JSON.
 * @param {unknown} value
 */
export function format(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/** @param {unknown} value */
export function show(value) {
  const text = format(value);
  const block = h("pre", { class: "code", tabindex: 0 });
  let shown = 0;
  if (typeof value !== "string" && text.length <= MAX_COLOURED) {
    for (const { 0: token, 1: string, 2: colon, index } of text.matchAll(TOKEN)) {
      block.append(text.slice(shown, index), h("span", colon ? "key" : string ? "string" : "literal", token));
      shown = index + token.length;
    }
  }
  block.append(text.slice(shown, MAX_SHOWN), text.length > MAX_SHOWN ? "…" : "");
  return block;
}

/**
 * Text that is JSON, unless it was cut short or never was.
 * @param {string} text
 */
export function showExcerpt(text) {
  try {
    return show(parseExactly(text));
  } catch {
    return show(text);
  }
}
