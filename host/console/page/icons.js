// Line icons on a grid of 20 by 20.

import { svg } from "./dom.js";

/** @type {Record<string, string>} */
const PATHS = {
  tools: "M11 2.5 4.5 11H9.5l-.5 6.5L15.5 9H10.5z",
  flows: "M2.5 8h4v4h-4zM13.5 3h4v4h-4zM13.5 13h4v4h-4zM6.5 10H10M13.5 5H10v10h3.5",
  editor: "M3.5 16.5l1-4 9-9 3 3-9 9zM11.5 5.5l3 3",
  chat: "M3 4h14v10H9l-3.5 3v-3H3z",
  activity: "M2 10h3.5L8 4l4 12 2.5-6H18",
  approvals: "M10 2.5 16 5v5c0 3.5-2.5 6-6 7.5C6.5 16 4 13.5 4 10V5zM7.5 10l1.8 1.8 3.2-3.5",
  runs: "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15zM8.5 7l4.5 3-4.5 3z",
  traces: "M3 5h8M6 10h8M11 15h6",
  marketplace: "M4 7h12l.8 10H3.2zM7.5 9V5.5a2.5 2.5 0 0 1 5 0V9",
  sources: "M10 2.5 17 6v8l-7 3.5L3 14V6zM3 6l7 3.5L17 6M10 9.5v8",
  servers: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.1M6 14h.1",
  secrets: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3M10 12v2",
  menu: "M3 5.5h14M3 10h14M3 14.5h14",
  theme: "M16.5 12A7 7 0 0 1 8 3.5 7 7 0 1 0 16.5 12z",
  back: "M12 4.5 6.5 10l5.5 5.5",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4",
};

/** @param {string} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] ?? PATHS.sources }));
}
