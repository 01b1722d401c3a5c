// One call of Activity: its waterfall, and what the audit log says of it.

import { api, link } from "./api.js";
import { card, duration, fill, h, notice, placeholder } from "./dom.js";
import { facts } from "./facts.js";
import { parseExactly, show } from "./json.js";
import { outcomeBadge } from "./outcomes.js";
import { heading } from "./picker.js";
import { addEvent, newRun } from "./runs.js";
import { waterfall } from "./waterfall.js";

/** @typedef {import("./work.js").AuditEntry} AuditEntry */
/** @typedef {import("./work.js").LiveTrace} LiveTrace */

const FOLLOW_EVERY_MS = 300;
/** A flow may make thousands of calls, and each has its own row in the list. */
const MAX_ENTRIES = 20;
const NOT_WATCHED =
  "No waterfall was kept. The console has one for each of the latest calls that a server made while it was running.";

/** @param {AuditEntry} entry */
function entryCard(entry) {
  const waits = entry.decision === "asked" && h("p", "", h("a", { href: link("approvals") }, entry.approval));
  const about = facts({
    Tool: entry.tool,
    Time: new Date(entry.time).toLocaleString(),
    Caller: entry.caller,
    Through: entry.via.join(" > "),
    Decision: entry.approver ? `${entry.decision} by ${entry.approver}` : entry.decision,
    Rule: entry.rule,
    Approval: waits || entry.approval,
    Status: entry.status ? String(entry.status) : null,
  });
  const doubt =
    entry.outcome === "unknown" && notice("warn", "It is still running, or its process ended during the call.");
  return card(
    "Audit entry",
    outcomeBadge(entry.outcome),
    about,
    entry.denial && notice("bad", entry.denial),
    doubt,
    show(entry.arguments),
  );
}

/**
 * The entries that hold `id`, oldest first, with their numbers as they were written.
 * @param {string} id
 * @param {number | undefined} sinceMs
 * @param {AbortSignal} signal
 */
async function entriesWith(id, sinceMs, signal) {
  const since = sinceMs && Math.floor(sinceMs / 1000);
  /** @type {import("./work.js").AuditPage} */
  const page = await api("audit", { id, since }, signal, parseExactly);
  return page.entries.filter((entry) => entry.id === id || entry.watched_as === id).reverse();
}

/**
 * Draws a live call until it has ended.
 * @param {LiveTrace} first
 * @param {(call: import("./work.js").LiveCall) => unknown} progressed Called at the start, and again at the end.
 * @param {AbortSignal} signal
 */
function followTrace(first, progressed, signal) {
  const [trace, run] = [waterfall(), newRun(first.call.id)];
  let drawn = 0;
  /** @param {LiveTrace} latest */
  function draw({ call, events, is_clipped }) {
    events.slice(drawn).forEach((event) => addEvent(run, event));
    if (drawn === 0 || call.outcome !== "running") progressed(call);
    [drawn, run.clipped] = [events.length, run.clipped || is_clipped];
    if (call.outcome === "running") {
      setTimeout(
        () =>
          api("activity/call", { name: call.id }, signal).then(
            (it) => draw(/** @type {LiveTrace} */ (it)),
            () => {},
          ),
        FOLLOW_EVERY_MS,
      );
    } else {
      // Nothing more will be heard of what has not ended.
      for (const span of run.spans.values()) {
        if (!span.ended) Object.assign(span, { ended: true, record: { ...span.record, error: { kind: "unknown" } } });
      }
    }
    trace.draw(run);
  }
  draw(first);
  return card("Trace", null, trace.element);
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export async function liveCall(id, signal) {
  /** @type {LiveTrace} */
  const first = await api("activity/call", { name: id }, signal);
  const [top, audit] = [h("div", "stack"), h("div", "stack")];
  /** @param {import("./work.js").LiveCall} call */
  async function progressed({ server, tool, caller, outcome, started_ms, duration_ms }) {
    const about = facts({
      Time: new Date(started_ms).toLocaleString(),
      Took: duration_ms !== null && duration(duration_ms),
      Caller: caller,
      Process: `greentic ${server.command} (${server.process})`,
    });
    fill(top, heading("Call", tool, "", outcomeBadge(outcome)), about);
    const entries = await entriesWith(id, started_ms, signal).catch(() => []);
    const more =
      entries.length > MAX_ENTRIES && placeholder("It has more entries. Search for their tools to see them.");
    fill(audit, ...entries.slice(0, MAX_ENTRIES).map(entryCard), more);
  }
  return [top, followTrace(first, progressed, signal), audit];
}

/**
 * @param {string} id
 * @param {AuditEntry | undefined} listed It says from when on the log need be read.
 * @param {AbortSignal} signal
 */
export async function auditedCall(id, listed, signal) {
  const [entry] = await entriesWith(id, listed && Date.parse(listed.time), signal);
  if (!entry) throw new Error("The audit log has no such entry. It may have been dropped for its age.");
  /** @type {LiveTrace | undefined} */
  const watched = entry.watched_as
    ? await api("activity/call", { name: entry.watched_as }, signal).catch(() => undefined)
    : undefined;
  const trace = watched ? followTrace(watched, () => {}, signal) : card("Trace", null, placeholder(NOT_WATCHED));
  return [heading("Call", entry.tool, "", outcomeBadge(entry.outcome)), entryCard(entry), trace];
}
