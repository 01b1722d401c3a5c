// A searchable list beside the thing that it has selected. A narrow screen shows one or the other.

import { edition } from "./connection.js";
import { count, fill, h, placeholder } from "./dom.js";
import { icon } from "./icons.js";
import { longList } from "./list.js";
import { plainText, prose } from "./prose.js";

/** @typedef {{ href: string, group: string, label: string, detail: string, tone?: string }} Item */
/** @typedef {import("./dom.js").Child} Child */

const ROW_HEIGHT = 52;
/** If the ranked search takes longer, as while its index is built, the plain matches are shown meanwhile. */
const PATIENCE_MS = 120;

/**
 * The ranked hits, then the other items that hold every word. A name that holds the whole query comes before both,
 * since the ranking knows nothing of half a word.
 * @param {Item[]} items
 * @param {string[]} texts Of the items, in lower case.
 * @param {string} query
 * @param {Item[]} ranked
 */
function matches(items, texts, query, ranked) {
  const whole = query.toLowerCase();
  const words = whole.split(/\s+/);
  const plain = items.filter((_, index) => words.every((word) => texts[index].includes(word)));
  const all = [...new Set([...ranked, ...plain])];
  return [...new Set([...all.filter((item) => item.label.toLowerCase().includes(whole)), ...all])];
}

/**
 * @param {string} noun
 * @param {{ search?: (query: string, signal: AbortSignal) => Promise<string[]> }} options `search` gives hrefs, best first.
 */
export function picker(noun, { search } = {}) {
  const box = h("input", { type: "search", placeholder: `Search ${noun}s`, "aria-label": `Search ${noun}s` });
  const list = longList({ label: `${noun}s`, rowHeight: ROW_HEIGHT, row });
  list.element.classList.add("items");
  const nothing = placeholder("Nothing matches.");
  const tally = h("footer", { role: "status" });
  const detail = h("div", "page");
  const back = h("a", "back", icon("back"), `All ${noun}s`);
  /** @type {Map<string, Item>} By href. */
  let known = new Map();
  /** @type {Item[][]} */
  let [items, found] = [[], []];
  /** @type {string[] | undefined} Made at the first search. */
  let texts;
  let [selected, selectedEdition] = ["", -1];
  let searching = new AbortController();
  let searched = Promise.resolve();
  nothing.hidden = true;

  /** @param {Item} item */
  function row({ href, group, label, detail, tone }) {
    const top = h("span", "line", h("b", "", label), group && h("span", "group", group));
    const attributes = { href, class: tone, "aria-current": String(href === selected) };
    return h("a", attributes, top, detail && h("span", "detail", plainText(detail)));
  }

  /** @param {string[]} hrefs */
  function draw(hrefs) {
    const query = box.value.trim();
    if (query) texts ??= items.map((item) => `${item.group} ${item.label} ${item.detail}`.toLowerCase());
    const ranked = hrefs.flatMap((href) => known.get(href) ?? []);
    found = query && texts ? matches(items, texts, query, ranked) : items;
    list.setItems(found);
    nothing.hidden = items.length === 0 || found.length > 0;
    const part = found.length < items.length ? `${found.length.toLocaleString("en")} of ` : "";
    tally.textContent = part + count(items.length, noun);
  }

  async function filter() {
    searching.abort();
    const { signal } = (searching = new AbortController());
    const query = box.value.trim();
    if (!search || !query) return draw([]);
    const meanwhile = setTimeout(() => signal.aborted || draw([]), PATIENCE_MS);
    const hrefs = await search(query, signal).catch(() => []);
    clearTimeout(meanwhile);
    if (!signal.aborted) draw(hrefs);
  }

  box.addEventListener("input", () => (searched = filter().then(() => void list.reveal(0))));
  box.addEventListener("keydown", async (event) => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    await searched;
    list.reveal(0)?.[event.key === "Enter" ? "click" : "focus"]();
  });
  list.element.addEventListener(
    "keydown",
    (event) => {
      if (event.key !== "ArrowUp" || /** @type {HTMLElement} */ (event.target).dataset.index !== "0") return;
      event.stopPropagation();
      box.focus();
    },
    { capture: true },
  );

  const searchBar = h("div", "search", icon("search"), box, h("kbd", "", "/"));
  const side = h("div", "chooser", searchBar, nothing, list.element, tally);
  return {
    element: h("div", "split", side, h("div", "chosen", back, detail)),
    detail,
    /** @param {Item[]} all */
    setItems(all) {
      // An item that has not changed keeps its row, and so its focus and a click that is under way.
      const unchanged = (/** @type {Item} */ item) => {
        const old = known.get(item.href);
        const keys = /** @type {const} */ (["group", "label", "detail", "tone"]);
        return old && keys.every((key) => old[key] === item[key]) ? old : item;
      };
      items = all.map(unchanged);
      [known, texts] = [new Map(items.map((item) => [item.href, item])), undefined];
      back.href = location.hash.split("/").slice(0, 2).join("/");
      searched = filter();
    },
    /**
     * Shows what `build` makes, unless something else is chosen meanwhile. What is showing already is built again only
     * when the sources have changed.
     * @param {string} href
     * @param {() => Promise<Child[]>} build
     */
    async select(href, build) {
      if (href === selected && selectedEdition === edition()) return;
      const isOther = href !== selected;
      [selected, selectedEdition] = [href, edition()];
      if (isOther) {
        const index = found.findIndex((item) => item.href === href);
        if (index >= 0) list.reveal(index);
        for (const each of list.element.querySelectorAll("a")) {
          each.ariaCurrent = String(each.getAttribute("href") === href);
        }
        // Until the new one is there, the old one's buttons must not be taken for its.
        detail.inert = true;
      }
      try {
        const content = (await build()).filter(Boolean);
        const isShown =
          content.length === detail.childNodes.length && content.every((it, at) => it === detail.childNodes[at]);
        if (href === selected && !isShown) fill(detail, ...content);
        if (href === selected && isOther) detail.scrollTop = 0;
      } catch (error) {
        if (href === selected) selectedEdition = -1;
        if (href === selected && isOther) fill(detail);
        throw error;
      } finally {
        if (href === selected) detail.inert = false;
      }
    },
    selected: () => selected,
    /** Has the next `select` build afresh, even what is showing. */
    expire: () => void (selectedEdition = -1),
  };
}

/**
 * @param {string} above
 * @param {string} title
 * @param {string} description In Markdown or HTML.
 * @param {Child[]} badges
 */
export function heading(above, title, description, ...badges) {
  return h(
    "header",
    "heading",
    above && h("p", "above", above),
    h("div", "title", h("h1", "", title), ...badges),
    description && folded(description),
  );
}

/** About six lines. */
const MAX_UNFOLDED = { characters: 600, lines: 8 };

/**
 * Prose that is cut short, if it is long, until a button shows the rest.
 * @param {string} text
 */
export function folded(text, className = "description") {
  const body = prose(text);
  if (text.length <= MAX_UNFOLDED.characters && text.split("\n").length <= MAX_UNFOLDED.lines) {
    return h("div", className, body);
  }
  const toggle = h("button", { type: "button", class: "link repeatable" });
  const setOpen = (/** @type {boolean} */ isOpen) => {
    body.classList.toggle("cut", !isOpen);
    fill(toggle, isOpen ? "Show less" : "Show all").ariaExpanded = String(isOpen);
  };
  toggle.addEventListener("click", () => setOpen(toggle.ariaExpanded !== "true"));
  body.addEventListener("focusin", () => setOpen(true));
  setOpen(false);
  return h("div", className, body, toggle);
}
