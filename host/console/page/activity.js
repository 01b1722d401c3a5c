// The calls of this user's running servers as they happen, and the audit log, in one list with one search.

import { auditedCall, liveCall } from "./activity-call.js";
import { link } from "./api.js";
import { waitingList } from "./approvals.js";
import { card, count, duration, fill, h, notice, placeholder, trouble } from "./dom.js";
import { keep } from "./drafts.js";
import { icon } from "./icons.js";
import { longList } from "./list.js";
import { outcomeBadge } from "./outcomes.js";
import { heading } from "./picker.js";
import { timeline } from "./timeline.js";

/** @typedef {import("./timeline.js").Row} Row */

const ROW_HEIGHT = 56;
/** A search of the whole log is started only when the typing pauses. */
const PAUSE_MS = 150;
const OUTCOMES = {
  "": "Any outcome",
  ok: "Ok",
  failed: "Not ok",
  denied: "Denied",
  needs_approval: "Needed approval",
  running: "Running",
  cancelled: "Cancelled",
  unknown: "Unknown",
};
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "short" });

/** @param {() => void} changed */
function searchBar(changed) {
  const tool = h("input", { type: "search", placeholder: "Search by tool", "aria-label": "Search by tool" });
  const caller = h("input", { placeholder: "Caller", "aria-label": "Caller", list: "callers", autocomplete: "off" });
  const callers = h("datalist", { id: "callers" });
  const options = Object.entries(OUTCOMES).map(([value, label]) => new Option(label, value));
  const outcome = h("select", { "aria-label": "Outcome" }, ...options);
  keep(tool, "activity/tool");
  keep(caller, "activity/caller");
  const box = h("div", "search", icon("search"), tool, h("kbd", "", "/"));
  const element = h("search", "", box, h("div", "toolbar", caller, outcome), callers);
  let timer = 0;
  element.addEventListener("input", () => {
    clearTimeout(timer);
    timer = window.setTimeout(changed, PAUSE_MS);
  });
  return {
    element,
    value: () => ({ tool: tool.value, caller: caller.value, outcome: outcome.value }),
    /** @param {Row[]} rows */
    suggestFrom(rows) {
      const known = new Set([...callers.options].map((option) => option.value));
      const fresh = [...new Set(rows.map((row) => row.caller))].filter((id) => !known.has(id));
      callers.append(...fresh.slice(0, Math.max(0, 100 - known.size)).map((id) => new Option(id, id)));
    },
  };
}

/** @param {import("./work.js").WatchedServer[]} servers */
function serverList(servers) {
  if (servers.length === 0) {
    return placeholder(
      "None has made a call yet. A ",
      h("code", "", "greentic serve"),
      " of yours appears at its next call.",
    );
  }
  const item = (/** @type {import("./work.js").WatchedServer} */ { command, process }) =>
    h("li", "", h("code", "", `greentic ${command}`), h("span", "help", `process ${process}`));
  return h("ul", "watched", ...servers.map(item));
}

/** @returns {import("./types.js").View} */
export function activityView() {
  const search = searchBar(follow);
  const list = longList({
    label: "Calls",
    rowHeight: ROW_HEIGHT,
    row,
    nearEnd: () => calls?.readOlder().catch(() => {}),
  });
  list.element.classList.add("items", "calls");
  const [problems, tally, detail, servers] = [h("div", "problems"), h("footer"), h("div", "page"), h("div")];
  const approvals = waitingList(null);
  const about =
    "What your MCP clients and servers are calling now, and what the audit log has kept. Choose a call to see its waterfall.";
  const overview = [heading("", "Activity", about), approvals.element, card("Servers being watched", null, servers)];
  /** @type {ReturnType<typeof timeline> | undefined} */
  let calls;
  /** @type {Row[]} */
  let rows = [];
  let [following, showing] = [new AbortController(), new AbortController()];
  let chosen = "";

  /** @param {Row} call */
  function row({ kind, id, ms, tool, caller, input, outcome, took }) {
    const href = link("activity", kind, id);
    const time = (new Date(ms).toDateString() === new Date().toDateString() ? TIME : DAY_AND_TIME).format(ms);
    const parts = [time, caller, took && duration(took), input !== "{}" && input].filter(Boolean);
    const top = h("span", "line", h("b", "", tool), outcomeBadge(outcome));
    return h("a", { href, "aria-current": String(href === chosen) }, top, h("span", "detail", parts.join(" · ")));
  }

  function draw() {
    if (!calls) return;
    const { live, error, isRead, damaged, hasOlder } = calls.state();
    const top = rows[0];
    rows = calls.rows();
    list.setItems(rows);
    // Somebody who has scrolled down keeps their place while new calls arrive above it.
    if (list.element.scrollTop > 0) list.element.scrollTop += Math.max(0, rows.indexOf(top)) * ROW_HEIGHT;
    search.suggestFrom(rows);
    const isSearched = Object.values(search.value()).some(Boolean);
    fill(
      problems,
      error ? trouble(error) : null,
      live?.problem && notice("warn", live.problem),
      !!live?.missed &&
        notice("warn", `${count(live.missed, "call")} came too fast to show. The audit log has the writes.`),
      damaged > 0 && notice("warn", `The audit log has ${count(damaged, "damaged line")}.`),
      isRead && !error && rows.length === 0 && placeholder(isSearched ? "No call matches." : "No calls yet."),
    );
    const listed = isRead ? count(rows.length, "call") + (hasOlder ? ", and older ones" : "") : "Searching…";
    tally.textContent = `${listed} · watching ${count(live?.servers.length ?? 0, "server")}`;
    fill(servers, serverList(live?.servers ?? []));
  }

  function follow() {
    following.abort();
    following = new AbortController();
    calls = timeline(search.value(), draw, following.signal);
    list.reveal(0);
  }

  const back = h("a", { class: "back", href: link("activity") }, icon("back"), "All calls");
  const side = h("div", "chooser", search.element, problems, list.element, tally);
  return {
    element: h("div", "split wide", side, h("div", "chosen", back, detail)),
    async show([kind, id]) {
      if (!calls || following.signal.aborted || calls.state().error) follow();
      const href = id ? link("activity", kind, id) : "";
      if (href && href === chosen && !showing.signal.aborted) return;
      showing.abort();
      const { signal } = (showing = new AbortController());
      chosen = href;
      for (const each of list.element.querySelectorAll("a"))
        each.ariaCurrent = String(each.getAttribute("href") === href);
      if (!id) {
        fill(detail, ...overview);
        return approvals.update();
      }
      approvals.clear();
      const building = kind === "live" ? liveCall(id, signal) : auditedCall(id, calls?.entry(id), signal);
      const content = await building.catch((error) => [heading("", "Call", ""), trouble(error)]);
      if (!signal.aborted) fill(detail, ...content);
    },
    hide() {
      [following, showing].forEach((each) => each.abort());
      approvals.clear();
    },
  };
}
