// The runs that servers have stored, newest first.

import { api, link } from "./api.js";
import { poll } from "./connection.js";
import { button, empty, fill, h, notice, switcher, trouble } from "./dom.js";
import { STATES, runPanel } from "./journal-run.js";
import { parseExactly } from "./json.js";
import { heading, picker } from "./picker.js";

/** @typedef {import("./work.js").RunDetail} RunDetail */
/** @typedef {import("./work.js").StoredRuns} StoredRuns */

const LOOK_EVERY_MS = 1000;

/** @param {import("./work.js").StoredRun} run */
function describe({ id, state, flow, pack, caller, started_at }) {
  const detail = [STATES[state].label, caller, started_at && new Date(started_at).toLocaleString()].filter(Boolean);
  return {
    href: link("runs", id),
    group: pack ?? "",
    label: flow,
    detail: detail.join(" · "),
    tone: `run ${STATES[state].tone}`,
  };
}

/** @returns {import("./types.js").View} */
export function runsView() {
  const list = picker("run");
  const [problems, panel] = [h("div", "problems"), h("div", "stack")];
  /** @type {{ with_those_over: boolean, before?: number | null }} */
  const wanted = { with_those_over: true };
  /** @type {number | null} */
  let next = null;
  let following = new AbortController();
  /** The chosen run, and how it stood when its panel was made. A panel is kept until that changes, with what is typed in it. */
  let shown = { id: "", standing: "", isOver: false };

  const turnTo = (/** @type {number | null} */ before) => {
    wanted.before = before;
    follow();
  };
  const [newest, older] = [button("Newest", () => turnTo(null)), button("Older", () => turnTo(next))];
  const which = switcher(["All", "Open"], (label) => {
    wanted.with_those_over = label === "All";
    turnTo(null);
  });
  newest.hidden = older.hidden = true;
  list.element.querySelector(".search")?.after(h("div", "toolbar above-list", which, newest, older), problems);

  async function refresh() {
    const { id } = shown;
    /** @type {RunDetail} */
    const detail = await api("runs/show", { name: id }, undefined, parseExactly);
    const standing = `${detail.run.state} ${detail.run.stops}`;
    if (shown.id !== id || shown.standing === standing) return;
    shown = { id, standing, isOver: STATES[detail.run.state].isOver ?? false };
    const content = await runPanel(detail, refreshOrExplain);
    if (shown.id !== id || shown.standing !== standing) return;
    const hadFocus = panel.contains(document.activeElement);
    fill(panel, ...content);
    if (hadFocus) list.element.closest("main")?.focus();
  }

  /** A run that a shell had left is deleted when it is cancelled or resumed. */
  function refreshOrExplain() {
    const { id } = shown;
    return refresh().catch((error) => {
      if (shown.id !== id) return;
      shown.standing = "";
      fill(panel, heading("", "Run", ""), trouble(error));
    });
  }

  /** @param {StoredRuns} page */
  function receive(page) {
    next = page.next;
    [older.hidden, newest.hidden] = [next === null, !wanted.before];
    list.setItems(page.runs.map(describe));
    fill(
      problems,
      page.problem && notice("warn", `Some runs cannot be read: ${page.problem.message}`, page.problem.hint),
    );
    if (shown.id && !shown.isOver) refreshOrExplain();
  }

  function follow() {
    following.abort();
    following = new AbortController();
    poll("runs", () => wanted, receive, { signal: following.signal, everyMs: LOOK_EVERY_MS });
  }

  return {
    element: list.element,
    async show([id = ""]) {
      if (id !== shown.id) shown = { id, standing: "", isOver: false };
      // Asked here too, so that a store which cannot be opened is reported.
      receive(await api("runs", wanted));
      follow();
      const about =
        "The runs that a server has accepted over HTTP or from a trigger, and those that `greentic run` has left waiting.";
      const overview = async () => [
        heading("", "Runs", about),
        empty("Choose a run", "You can answer, resume or cancel one that is not over."),
      ];
      await list.select(
        id ? link("runs", id) : link("runs"),
        id ? () => refreshOrExplain().then(() => [panel]) : overview,
      );
    },
    hide: () => following.abort(),
  };
}
