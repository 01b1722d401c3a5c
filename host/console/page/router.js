// Shows the section that the address names. The address is `#/SECTION/PART/PART`, so Back and links just work.

import { Disconnected, link } from "./api.js";
import { button, empty, fill, h, trouble } from "./dom.js";

/** @typedef {import("./types.js").Section} Section */
/** @typedef {import("./types.js").View} View */

/** @type {Section[]} */
let sections;
/** @type {ReturnType<typeof import("./frame.js").drawFrame>} */
let frame;
/** @type {Map<Section, View | Promise<View>>} Each is made once, so what was typed and run is still there on coming back. */
const views = new Map();
/** @type {Map<Section, string>} */
const places = new Map();
/** @type {WeakMap<Element, number>} A browser forgets how far an element was scrolled once it leaves the page. */
const scrolled = new WeakMap();
/** @type {WeakSet<View>} */
const shownBefore = new WeakSet();
/** @type {View | undefined} */
let current;
let latestTurn = 0;

/**
 * @param {typeof sections} all
 * @param {typeof frame} around
 */
export function startRouter(all, around) {
  [sections, frame] = [all, around];
}

/**
 * @param {string} href
 * @param {{ replace?: boolean }} options With `replace`, Back skips the place that is left.
 */
export function go(href, { replace = false } = {}) {
  location[replace ? "replace" : "assign"](href);
}

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** @param {HTMLElement} element */
function display(element) {
  if (frame.main.firstChild === element) return;
  const scrollers = () => frame.main.querySelectorAll(".page, .long-list");
  scrollers().forEach((each) => scrolled.set(each, each.scrollTop));
  fill(frame.main, element);
  scrollers().forEach((each) => (each.scrollTop = scrolled.get(each) ?? 0));
}

/**
 * @param {Section} section
 * @param {unknown} error
 */
function failure(section, error) {
  const why =
    error instanceof Disconnected
      ? [empty("Waiting for the console", "This section appears as soon as it answers.")]
      : [trouble(error), h("div", "actions", button("Try again", showRoute))];
  return h("div", "page narrow", h("header", "heading", h("h1", "", section.title)), ...why);
}

/** Safe to repeat: a view asks again for what it shows, and keeps what was typed. */
export async function showRoute() {
  const turn = ++latestTurn;
  const [id, ...path] = location.hash.split("/").slice(1).map(decode);
  const section = sections.find((each) => each.id === id);
  if (!section) return go(link(sections[0].id), { replace: true });
  places.set(section, location.hash);
  frame.mark(section, places);
  document.title = [path.at(-1), section.title, "greentic console"].filter(Boolean).join(" · ");

  if (!views.has(section)) views.set(section, section.load());
  const view = await /** @type {View | Promise<View>} */ (views.get(section));
  if (turn !== latestTurn) return;
  if (view !== current) current?.hide?.();
  current = view;
  const focused = document.activeElement;
  frame.main.classList.toggle("deep", path.length > 0);
  display(view.element);
  // The link that was pressed may be gone, or hidden on a narrow screen.
  if (focused && focused !== document.body && !focused.checkVisibility()) frame.main.focus();
  try {
    await view.show(path);
    shownBefore.add(view);
  } catch (error) {
    // What a view already shows is worth more than a second notice beside the banner.
    const isStillUseful = error instanceof Disconnected && shownBefore.has(view);
    if (turn === latestTurn && !isStillUseful) display(failure(section, error));
  }
}
