// What surrounds every section: the menu, the state of the connection and the switch for the theme.

import { link } from "./api.js";
import { onState } from "./connection.js";
import { button, fill, h, toasts } from "./dom.js";
import { icon } from "./icons.js";

/** @typedef {import("./types.js").Section} Section */

const STATES = {
  connecting: ["Connecting", ""],
  live: ["Connected", "good"],
  stopped: ["Stopped", "bad"],
  locked: ["No token", "warn"],
};
const YEAR_SECONDS = 365 * 24 * 60 * 60;

/** @type {Map<string, HTMLElement>} */
const counts = new Map();

/**
 * Shows a number beside a section's name in the menu. Zero hides it.
 * @param {string} id
 * @param {number} number
 */
export function setCount(id, number) {
  counts.get(id)?.replaceChildren(number > 99 ? "99+" : number > 0 ? String(number) : "");
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  document.cookie = `greentic-theme=${dataset.theme}; max-age=${YEAR_SECONDS}; samesite=strict`;
}

function footer() {
  const status = h("span", { id: "connection", role: "status" });
  onState((state) => (fill(status, h("span", "", STATES[state][0])).className = STATES[state][1]));
  const theme = fill(button("", switchTheme, "quiet repeatable"), icon("theme"));
  theme.setAttribute("aria-label", "Switch between light and dark");
  return h("div", "foot", status, theme);
}

/** @param {Section} section */
function menuItem({ id, title }) {
  const count = h("span", "count");
  counts.set(id, count);
  return h("a", { href: link(id), title }, icon(id), h("span", "label", title), count);
}

/**
 * @param {Section[]} sections
 * @param {HTMLElement} banner
 */
export function drawFrame(sections, banner) {
  const items = new Map(sections.map((section) => [section, menuItem(section)]));
  const groups = [...Map.groupBy(items, ([section]) => section.group)].map(([group, members]) =>
    h("div", { role: "group", "aria-label": group }, h("p", "", group), ...members.map(([, item]) => item)),
  );
  const menu = h("nav", { id: "menu", "aria-label": "Sections" }, ...groups);
  const main = h("main", { tabindex: -1 });

  // On a narrow screen the menu is folded behind a button, which names the current section.
  const opener = button("", () => setOpen(opener.ariaExpanded !== "true"), "opener repeatable");
  const setOpen = (/** @type {boolean} */ isOpen) => opener.setAttribute("aria-expanded", String(isOpen));
  opener.setAttribute("aria-controls", menu.id);
  setOpen(false);
  menu.addEventListener("click", () => {
    if (opener.ariaExpanded === "true") main.focus();
    setOpen(false);
  });
  menu.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    setOpen(false);
    opener.focus();
  });

  const logo = h("img", { src: "icon.svg", role: "presentation", width: 24, height: 24 });
  const brand = h("span", "brand", logo, h("b", "", "greentic"), h("span", "", "console"));
  const skip = button("Skip the menu", () => main.focus(), "skip");
  fill(document.body, h("header", "side", skip, brand, opener, menu, footer()), h("div", "work", banner, main), toasts);

  /**
   * @param {Section} current
   * @param {Map<Section, string>} places Where each section was left, which is where its item leads.
   */
  function mark(current, places) {
    for (const [section, item] of items) {
      item.href = (section !== current && places.get(section)) || link(section.id);
      item.setAttribute("aria-current", section === current ? "page" : "false");
    }
    fill(opener, icon("menu"), current.title).setAttribute("aria-label", `Menu: ${current.title}`);
  }
  return { main, mark };
}
