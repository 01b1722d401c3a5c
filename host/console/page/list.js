// A list of any length. Only the rows in sight exist, so 100,000 items cost no more than 30.

import { h } from "./dom.js";

/** Above and below what is in sight, so that quick scrolling shows no gap. */
const SPARE_ROWS = 8;

/**
 * The list is one stop for Tab, and the arrow keys move within it.
 * @template {object} T
 * @param {object} options
 * @param {string} options.label
 * @param {number} options.rowHeight In pixels.
 * @param {(item: T, index: number) => HTMLElement} options.row A link or a button. It is kept while its item is.
 * @param {() => void} [options.nearEnd] Called when the last rows come into sight, once for each length of the list.
 */
export function longList({ label, rowHeight, row, nearEnd }) {
  const track = h("div");
  const element = h("div", { class: "long-list", role: "group", "aria-label": label }, track);
  /** @type {T[]} */
  let items = [];
  /** @type {Map<T, HTMLElement>} */
  let rows = new Map();
  /** The row that Tab stops at. It exists even when it is out of sight, so that it keeps the focus. */
  let active = 0;
  let endReportedAt = 0;

  function draw() {
    const hadFocus = element.contains(document.activeElement);
    const first = Math.max(0, Math.floor(element.scrollTop / rowHeight) - SPARE_ROWS);
    const end = Math.min(items.length, first + Math.ceil(element.clientHeight / rowHeight) + 2 * SPARE_ROWS);
    const inSight = Array.from({ length: end - first }, (_, offset) => first + offset);
    const indexes = items.length > 0 ? [...new Set([...inSight, active])].sort((a, b) => a - b) : [];
    const former = rows;
    rows = new Map(indexes.map((index) => [items[index], former.get(items[index]) ?? row(items[index], index)]));
    former.forEach((shown, item) => rows.has(item) || shown.remove());
    let next = track.firstChild;
    for (const index of indexes) {
      const shown = /** @type {HTMLElement} */ (rows.get(items[index]));
      Object.assign(shown.style, { top: `${index * rowHeight}px`, height: `${rowHeight}px` });
      shown.tabIndex = index === active ? 0 : -1;
      shown.dataset.index = String(index);
      if (shown === next) next = next.nextSibling;
      else track.insertBefore(shown, next);
    }
    if (hadFocus && !element.contains(document.activeElement)) rows.get(items[active])?.focus({ preventScroll: true });
    if (end === items.length && end !== endReportedAt && element.isConnected) {
      endReportedAt = end;
      nearEnd?.();
    }
  }

  /**
   * Scrolls to a row, and makes it the one that Tab stops at.
   * @param {number} index
   */
  function reveal(index) {
    active = Math.max(0, Math.min(index, items.length - 1));
    const top = active * rowHeight;
    element.scrollTop = Math.min(top, Math.max(element.scrollTop, top + rowHeight - element.clientHeight));
    draw();
    return rows.get(items[active]);
  }

  element.addEventListener("scroll", draw);
  new ResizeObserver(draw).observe(element);
  element.addEventListener("focusin", ({ target }) => {
    const shown = /** @type {HTMLElement} */ (target).closest("[data-index]");
    if (!(shown instanceof HTMLElement) || Number(shown.dataset.index) === active) return;
    rows.get(items[active])?.setAttribute("tabindex", "-1");
    [active, shown.tabIndex] = [Number(shown.dataset.index), 0];
  });
  element.addEventListener("keydown", (event) => {
    const page = Math.floor(element.clientHeight / rowHeight);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: items.length, Home: -items.length };
    const step = /** @type {Record<string, number | undefined>} */ (steps)[event.key];
    if (step === undefined) return;
    event.preventDefault();
    reveal(active + step)?.focus({ preventScroll: true });
  });

  return {
    element,
    reveal,
    /** @param {T[]} all */
    setItems(all) {
      const stillThere = all.indexOf(items[active]);
      active = stillThere >= 0 ? stillThere : Math.max(0, Math.min(active, all.length - 1));
      if (all.length < items.length || all[0] !== items[0]) endReportedAt = 0;
      items = all;
      track.style.height = `${all.length * rowHeight}px`;
      draw();
    },
    /** Makes the rows afresh, for items that have changed in place. */
    redraw() {
      const hadFocus = element.contains(document.activeElement);
      rows.clear();
      track.replaceChildren();
      draw();
      if (hadFocus) rows.get(items[active])?.focus({ preventScroll: true });
    },
  };
}
