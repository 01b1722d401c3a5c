// A searchable list beside the thing that it has selected.

import { count, fill, h, placeholder } from "./dom.js";

/** @typedef {{ href: string, group: string, label: string, detail: string, tone?: string }} Item */

/** More than this many rows would slow typing, and nobody scrolls that far. Search covers them all. */
const MAX_ROWS = 1500;

/** @param {string} noun */
export function picker(noun) {
  const search = h("input", { type: "search", placeholder: `Search ${noun}s`, "aria-label": `Search ${noun}s` });
  const list = h("nav", { class: "items", "aria-label": `${noun}s` });
  const tally = h("footer", { role: "status" });
  const detail = h("div", "page");
  /** @type {Item[]} */
  let items = [];
  let selected = "";

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = items.filter((item) => {
      const text = `${item.group} ${item.label} ${item.detail}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    const focused = list.contains(document.activeElement) && document.activeElement?.getAttribute("href");
    const rows = found
      .slice(0, MAX_ROWS)
      .flatMap((item, index) => [
        item.group !== found[index - 1]?.group && h("h3", "", item.group),
        h(
          "a",
          { href: item.href, class: item.tone },
          h("b", "", item.label),
          item.detail && h("span", "", item.detail),
        ),
      ]);
    fill(list, ...rows, items.length > 0 && found.length === 0 && placeholder("Nothing matches."));
    const shown = Math.min(found.length, MAX_ROWS);
    tally.textContent = `${shown < items.length ? `${shown.toLocaleString("en")} of ` : ""}${count(items.length, noun)}`;
    mark();
    links()
      .find((each) => each.getAttribute("href") === focused)
      ?.focus();
  }

  function links() {
    return [...list.querySelectorAll("a")];
  }

  /** The list is one stop for Tab, and the arrow keys move within it. */
  function mark() {
    const all = links();
    const current = all.find((each) => each.getAttribute("href") === selected);
    for (const each of all) {
      each.setAttribute("aria-current", String(each === current));
      each.tabIndex = each === (current ?? all[0]) ? 0 : -1;
    }
  }

  const side = h("aside", "", h("div", "search", search, h("kbd", "", "/")), list, tally);
  search.addEventListener("input", draw);
  side.addEventListener("keydown", (event) => {
    const stops = [search, ...links()];
    const at = stops.findIndex((stop) => stop === event.target);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      stops[at + step]?.focus();
    } else if (event.key === "Enter" && at === 0) {
      stops[1]?.click();
    }
  });

  return {
    element: h("div", "split", side, detail),
    detail,
    /** @param {Item[]} all */
    setItems(all) {
      if (JSON.stringify(all) === JSON.stringify(items) && tally.textContent) return;
      items = all;
      draw();
    },
    /**
     * Shows what `build` makes, unless it is showing already or something else is chosen meanwhile.
     * @param {string} href
     * @param {() => Promise<import("./dom.js").Child[]>} build
     */
    async select(href, build) {
      if (href === selected) return;
      selected = href;
      mark();
      const content = await build();
      if (href === selected) fill(detail, ...content).scrollTop = 0;
    },
    selected: () => selected,
  };
}

/**
 * @param {string} above
 * @param {string} title
 * @param {string} description
 * @param {import("./dom.js").Child[]} badges
 */
export function heading(above, title, description, ...badges) {
  return h(
    "header",
    "heading",
    above && h("p", "above", above),
    h("div", "title", h("h1", "", title), ...badges),
    description && h("p", "description", description),
  );
}
