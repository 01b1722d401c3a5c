// The part of `prose.js` that reads within a paragraph, and that rewrites HTML's blocks as Markdown's.
// Each repetition in these patterns is bounded, so that a hostile text cannot freeze the page.

import { h } from "./dom.js";

const MAX_DEPTH = 8;

/** @type {Record<string, string>} */
const ENTITIES = {
  amp: "&",
  lt: "<",
  gt: ">",
  quot: '"',
  apos: "'",
  nbsp: "\u00a0",
  ndash: "–",
  mdash: "—",
  hellip: "…",
  lsquo: "‘",
  rsquo: "’",
  ldquo: "“",
  rdquo: "”",
  copy: "©",
  reg: "®",
  trade: "™",
};
/** @type {Record<string, "strong" | "em" | "code" | "s">} */
const STYLES = { b: "strong", strong: "strong", i: "em", em: "em", code: "code", tt: "code", kbd: "code", del: "s" };
/** Dropped, while their text stays. Any other tag is likely a placeholder such as `<id>`, and is shown. */
const PLAIN_TAGS = /^(a|span|font|u|s|small|big|sub|sup|abbr|cite|var|samp|mark|ins|img|svg|iframe|button|form|input)$/;
const BLOCK_TAGS = "p|div|br|hr|h[1-6]|ul|ol|li|dl|dt|dd|table|thead|tbody|tr|td|th|blockquote|details|summary|section";

const BLOCK_TOKEN = new RegExp(
  [
    /(?<code>^ *```[^]*?(?:^ *```|$(?![^]))|`[^`\n]{1,500}`)/.source,
    /<(?<hidden>script|style)\b[^]*?(?:<\/\k<hidden>>|$(?![^]))|<!--[^]*?(?:-->|$(?![^]))/.source,
    /<pre\b[^<>]{0,500}>(?<pre>[^]*?)(?:<\/pre>|$(?![^]))/.source,
    `<(?<closes>/?)(?<tag>${BLOCK_TAGS})(?:[\\s/][^<>]{0,500})?>\\s{0,200}`,
  ].join("|"),
  "gim",
);
const INLINE_TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`][^]{0,500}?)\k<ticks>/,
    /(?<image>!?)\[(?<label>[^[\]]{0,300})\]\((?<target>(?:[^()\s]|\([^()\s]{0,100}\)){0,1000})(?: "[^"]{0,200}")?\)/,
    /<a\s[^<>]{0,200}?href=["'](?<href>[^"'<>]{0,1000})["'][^<>]{0,200}>(?<anchor>[^]{0,500}?)<\/a>/,
    /<(?<bracketed>https?:\/\/[^\s<>]{1,1000})>|(?<bare>https?:\/\/[^\s<>"`]{0,1000}[^\s<>"`.,;:!?)'*])/,
    /<(?<style>b|strong|i|em|code|tt|kbd|del)(?:\s[^<>]{0,200})?>(?<styled>[^]{0,1000}?)<\/\k<style>>/,
    /<\/?(?<tag>[a-z]{1,8})(?:[\s/][^<>]{0,1000})?>/,
    /(?<![\w*])(?<marks>\*{1,3}|_{1,2}|~~)(?<marked>[^\s*_](?:[^]{0,500}?[^\s*_])??)\k<marks>(?![\w*])/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gi",
);

/** @param {string} text */
function decoded(text) {
  return text.replace(/&(?:#(\d{1,7})|#x([\da-f]{1,6})|([a-z]{2,6}));/gi, (whole, decimal, hex, name) => {
    if (name) return Object.hasOwn(ENTITIES, name) ? ENTITIES[name] : whole;
    const code = decimal ? Number(decimal) : parseInt(hex, 16);
    return code > 0 && code <= 0x10ffff ? String.fromCodePoint(code) : whole;
  });
}

/**
 * Rewrites HTML's paragraphs, lists and tables as Markdown, and drops scripts, styles and comments. Code stays as it is.
 * @param {string} text
 */
export function withoutBlockTags(text) {
  /** @type {string[]} The marker of each open list. */
  const lists = [];
  let [isInTable, rows] = [false, 0];
  return text.replace(BLOCK_TOKEN, (...found) => {
    /** @type {Record<string, string | undefined>} */
    const { code, pre, closes, tag = "" } = found.at(-1);
    const name = tag.toLowerCase();
    if (pre !== undefined) return `\n\`\`\`\n${decoded(pre.replace(/<\/?code[^<>]{0,200}>/gi, "")).trim()}\n\`\`\`\n`;
    if (!name) return code ?? "";
    if (name === "table") [isInTable, rows] = [!closes, 0];
    else if (name === "tr" && closes) return ++rows === 1 ? "|\n|-|\n" : "|\n";
    else if (name === "td" || name === "th") return closes ? " " : "| ";
    else if (isInTable) return " ";
    else if (name === "br") return `\n${"   ".repeat(lists.length)}`;
    else if (name === "li")
      return closes ? "" : `\n${"   ".repeat(Math.max(0, lists.length - 1))}${lists.at(-1) ?? "-"} `;
    else if (name === "ul" || name === "ol") {
      if (closes) lists.pop();
      else if (lists.length < MAX_DEPTH) lists.push(name === "ol" ? "1." : "-");
    } else if (/^h\d/.test(name) && !closes) return "\n\n# ";
    return lists.length > 0 ? " " : "\n\n";
  });
}

/**
 * A link always shows where it leads, since whoever wrote it may not be trusted. Any other scheme is left as text.
 * @param {string} address
 * @param {(Node | string)[]} label
 */
function anchor(address, label) {
  const url = URL.parse(decoded(address));
  if (!url || !["http:", "https:"].includes(url.protocol)) return label;
  const element = h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, ...label);
  element.querySelectorAll("a").forEach((inner) => inner.replaceWith(...inner.childNodes));
  if (!element.textContent?.trim()) element.append(url.href);
  const namesItsHost = URL.parse(element.textContent ?? "")?.host === url.host && !url.username;
  return namesItsHost ? [element] : [element, h("span", "host", ` (${url.host})`)];
}

/**
 * @param {RegExpExecArray} token
 * @param {number} depth
 * @returns {(Node | string)[]}
 */
function nodesOf(token, depth) {
  const parts = /** @type {Record<string, string | undefined>} */ (token.groups);
  const inner = (/** @type {string} */ text = "") => inline(text, depth + 1);
  const address = parts.bracketed ?? parts.bare;
  if (parts.escaped) return [parts.escaped];
  if (parts.code) return [h("code", "", parts.code)];
  // Loading an image would tell its server that the text was read, and whatever the text put in its address.
  if (parts.image) return inner(parts.label);
  if (parts.target !== undefined) return anchor(parts.target, inner(parts.label));
  if (parts.href !== undefined) return anchor(parts.href, inner(parts.anchor));
  if (address) return anchor(address, [decoded(address)]);
  if (parts.style) {
    const tag = STYLES[parts.style.toLowerCase()];
    return [h(tag, "", ...(tag === "code" ? [decoded(parts.styled ?? "")] : inner(parts.styled)))];
  }
  if (parts.marks) {
    const tag = parts.marks === "~~" ? "s" : parts.marks.length === 1 ? "em" : "strong";
    return [h(tag, "", ...inner(parts.marked))];
  }
  const name = parts.tag?.toLowerCase() ?? "";
  return PLAIN_TAGS.test(name) || Object.hasOwn(STYLES, name) ? [] : [token[0]];
}

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function inline(text, depth = 0) {
  /** @type {(Node | string)[]} */
  const made = [];
  let copied = 0;
  for (const token of depth < MAX_DEPTH ? text.matchAll(INLINE_TOKEN) : []) {
    made.push(decoded(text.slice(copied, token.index)), ...nodesOf(token, depth));
    copied = token.index + token[0].length;
  }
  return [...made, decoded(text.slice(copied))].filter(Boolean);
}
