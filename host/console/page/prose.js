// Markdown, and the HTML that API descriptions mix into it, as prose. The text is never handed to the browser's parser:
// this file makes a few harmless kinds of element, and gives them no attribute from the text except a link's address.

import { h } from "./dom.js";
import { inline, withoutBlockTags } from "./prose-inline.js";

/** The rest of a longer text is shown as it is. */
const MAX_FORMATTED = 60_000;
/** Of lists and quotations. */
const MAX_DEPTH = 8;
const MAX_COLUMNS = 30;

const FENCE = /^ *(```+|~~~+)[^`]*$/;
const HEADING = /^ {0,3}#{1,6} +(.*)/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +(.*)/;
const QUOTE = /^ {0,3}> ?/;
const RULE = /^ {0,3}(-{3,}|\*{3,}|_{3,}|={3,})$/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+$/;

/**
 * @param {string[]} lines
 * @param {number} from
 * @param {(line: string, index: number) => boolean} belongs
 */
function endOf(lines, from, belongs) {
  let end = from;
  while (end < lines.length && belongs(lines[end], end)) end++;
  return end;
}

/** @param {string[]} lines A header, a rule, and the rows. */
function table([head, , ...body]) {
  /** @param {string} line @param {"th" | "td"} tag */
  const row = (line, tag) => {
    const cells = line
      .trim()
      .replace(/^\||\|$/g, "")
      .split(/(?<!\\)\|/, MAX_COLUMNS);
    return h("tr", "", ...cells.map((cell) => h(tag, "", ...inline(cell.trim()))));
  };
  return h("table", "", h("thead", "", row(head, "th")), h("tbody", "", ...body.map((line) => row(line, "td"))));
}

/**
 * @param {string[]} lines From the list's first item on.
 * @param {number} start
 * @param {number} depth
 * @returns {[HTMLElement, number]} The list, and the line after it.
 */
function list(lines, start, depth) {
  const [, indent, marker] = ITEM.exec(lines[start]) ?? [];
  const isNumbered = (/** @type {string} */ mark) => /\d/.test(mark);
  const element = isNumbered(marker) ? h("ol", { start: parseInt(marker) }) : h("ul");
  const isInside = (/** @type {string} */ line) => line.search(/\S|$/) > indent.length || line === "";
  let at = start;
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && isNumbered(item[2]) === isNumbered(marker);) {
    const end = endOf(lines, at + 1, isInside);
    const margin = new RegExp(`^ {0,${item[0].length - item[3].length}}`);
    const rest = lines.slice(at + 1, end).map((line) => line.replace(margin, ""));
    element.append(h("li", "", ...blocks([item[3], ...rest], depth + 1)));
    at = end;
  }
  return [element, at];
}

/**
 * @param {string[]} lines
 * @param {number} at
 * @param {number} depth
 * @returns {[HTMLElement, number] | undefined} A block other than a paragraph that starts here, and the line after it.
 */
function block(lines, at, depth) {
  const line = lines[at];
  const [fence, title] = [FENCE.exec(line)?.[1], HEADING.exec(line)?.[1]];
  if (fence) {
    const end = endOf(lines, at + 1, (inner) => !inner.trimStart().startsWith(fence));
    return [h("pre", "", lines.slice(at + 1, end).join("\n")), end + 1];
  }
  // A real heading would enter the page's own outline.
  if (title) return [h("p", "subject", ...inline(title)), at + 1];
  if (RULE.test(line)) return [h("hr"), at + 1];
  if (line.includes("|") && TABLE_RULE.test(lines[at + 1] ?? "")) {
    const end = endOf(lines, at + 2, (inner) => inner.includes("|"));
    return [table(lines.slice(at, end)), end];
  }
  if (depth >= MAX_DEPTH) return undefined;
  if (QUOTE.test(line)) {
    const end = endOf(lines, at, (inner) => QUOTE.test(inner));
    const inner = lines.slice(at, end).map((each) => each.replace(QUOTE, ""));
    return [h("blockquote", "", ...blocks(inner, depth + 1)), end];
  }
  return ITEM.test(line) ? list(lines, at, depth) : undefined;
}

/**
 * @param {string[]} lines
 * @param {number} depth
 */
function blocks(lines, depth) {
  /** @type {HTMLElement[]} */
  const made = [];
  /** @type {string[]} */
  let paragraph = [];
  function endParagraph() {
    const content = inline(paragraph.join("\n"));
    if (content.length > 0) made.push(h("p", "", ...content));
    paragraph = [];
  }
  for (let at = 0; at < lines.length;) {
    const [element, next] = block(lines, at, depth) ?? [undefined, at + 1];
    if (element || lines[at] === "") endParagraph();
    else paragraph.push(lines[at].trim());
    if (element) made.push(element);
    at = next;
  }
  endParagraph();
  return made;
}

/** @param {string} text */
export function prose(text) {
  const lines = withoutBlockTags(text.slice(0, MAX_FORMATTED)).split("\n");
  const rest = text.slice(MAX_FORMATTED);
  const trimmed = lines.map((line) => line.trimEnd());
  return h("div", "prose", ...blocks(trimmed, 0), rest && h("p", "", rest));
}

/**
 * The words alone, on one line. The text may have been cut inside a tag.
 * @param {string} text
 */
export function plainText(text) {
  if (!/[<&*_`[#|\\]/.test(text)) return text;
  const element = prose(text.replace(/<[a-z/][^>]*$/i, ""));
  element.querySelectorAll(".host").forEach((host) => host.remove());
  element.querySelectorAll("p, pre, td, th").forEach((each) => each.append(" "));
  return (element.textContent ?? "").replace(/\s+/g, " ").trim();
}
