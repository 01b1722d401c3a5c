import { approvalsView } from "./approvals.js";
import { fill, h, trouble } from "./dom.js";
import { flowsView } from "./flows.js";
import { follow } from "./runs.js";
import { secretsView, serversView } from "./settings.js";
import { sourcesView } from "./sources.js";
import { toolsView } from "./tools.js";
import { tracesView } from "./traces.js";

/** Each is made once, so what was typed and run is still there on coming back. */
const views = new Map([
  ["tools", toolsView()],
  ["flows", flowsView()],
  ["traces", tracesView()],
  ["approvals", approvalsView()],
  ["sources", sourcesView()],
  ["servers", serversView()],
  ["secrets", secretsView()],
]);
const main = /** @type {HTMLElement} */ (document.querySelector("main"));

async function route() {
  if (location.hash.startsWith("#token=")) return location.reload();
  try {
    const [section = "", ...path] = location.hash.split("/").slice(1).map(decodeURIComponent);
    const view = views.get(section);
    if (!view) return location.replace("#/tools");
    for (const tab of document.querySelectorAll(".top nav a")) {
      tab.setAttribute("aria-current", String(tab.getAttribute("href") === `#/${section}`));
    }
    if (main.firstChild !== view.element) fill(main, view.element);
    await view.show(path);
  } catch (error) {
    fill(main, h("div", "page", trouble(error)));
  }
}

document.getElementById("theme")?.addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
});

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && !isTyping && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("hashchange", route);
route();
follow((isLive) => {
  const status = /** @type {HTMLElement} */ (document.getElementById("connection"));
  const text = isLive ? "Live" : "Disconnected";
  if (status.textContent !== text) fill(status, text).className = isLive ? "good" : "bad";
});
