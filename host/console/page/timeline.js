// Live calls and audit entries as one list, newest first, for one search.

import { api } from "./api.js";
import { poll } from "./connection.js";

/** @typedef {import("./work.js").AuditEntry} AuditEntry */
/** @typedef {import("./work.js").AuditPage} AuditPage */
/** @typedef {import("./work.js").LiveCall} LiveCall */
/** @typedef {{ tool: string, caller: string, outcome: string }} Search */
/** @typedef {{ kind: "live" | "audit", id: string, ms: number, tool: string, caller: string, input: string, outcome: string, took?: number | null }} Row */

const AUDIT_EVERY_MS = 2000;
/** Entries of this age are read again, since an outcome is written after its entry. */
const UNSETTLED_SECONDS = 120;
const PREVIEW = 160;

/**
 * @param {LiveCall} call
 * @returns {Row}
 */
function liveRow({ id, started_ms, tool, caller, input, outcome, duration_ms }) {
  return { kind: "live", id, ms: started_ms, tool, caller, input: input ?? "", outcome, took: duration_ms };
}

/**
 * @param {AuditEntry} entry
 * @returns {Row}
 */
function auditRow({ id, time, tool, caller, outcome, arguments: given }) {
  return {
    kind: "audit",
    id,
    ms: Date.parse(time),
    tool,
    caller,
    input: JSON.stringify(given).slice(0, PREVIEW),
    outcome,
  };
}

/**
 * Follows both until `signal` aborts.
 * @param {Search} search
 * @param {() => void} changed
 * @param {AbortSignal} signal
 */
export function timeline(search, changed, signal) {
  /** @type {Map<string, { entry: AuditEntry, row: Row }>} */
  const audited = new Map();
  /** @type {Map<string, Row>} A row that has not changed stays the same object, and so keeps its element. */
  let liveRows = new Map();
  /** @type {import("./work.js").LiveCalls | undefined} */
  let live;
  /** @type {{ next: string | null, since?: number, damaged: number }} */
  const log = { next: null, damaged: 0 };
  /** @type {unknown} */
  let error;
  let [isRead, isReadingOlder] = [false, false];

  /** @param {AuditPage} page */
  function take({ entries, damaged }) {
    const news = entries.filter((entry) => audited.get(entry.id)?.entry.outcome !== entry.outcome);
    news.forEach((entry) => audited.set(entry.id, { entry, row: auditRow(entry) }));
    log.damaged = Math.max(log.damaged, damaged);
    return news.length > 0;
  }

  /** @param {AuditPage} page */
  function takeNewest(page) {
    log.since = page.now - UNSETTLED_SECONDS;
    // More has come than one page holds, so what is known no longer joins on to it.
    if (page.next && !page.entries.some((entry) => audited.has(entry.id))) {
      audited.clear();
      log.next = page.next;
    }
    return take(page);
  }

  /** @param {import("./work.js").LiveCalls} reply */
  function takeLive(reply) {
    const kept = (/** @type {Row} */ row) => {
      const old = liveRows.get(row.id);
      return old && old.outcome === row.outcome && old.tool === row.tool && old.input === row.input ? old : row;
    };
    [live, liveRows] = [reply, new Map(reply.calls.map((call) => [call.id, kept(liveRow(call))]))];
    changed();
  }

  async function start() {
    // The first request is made apart, so that a search which the console refuses is reported and not repeated.
    takeNewest(await api("audit", search, signal));
    const receive = (/** @type {AuditPage} */ page) => takeNewest(page) && changed();
    poll("audit", () => ({ ...search, since: log.since }), receive, { signal, everyMs: AUDIT_EVERY_MS });
  }

  poll("activity", () => ({ ...search, after: live?.version }), takeLive, {
    signal,
    restart: () => (live = undefined),
  });
  start()
    .catch((failure) => (error = failure))
    .then(() => {
      isRead = true;
      if (!signal.aborted) changed();
    });

  return {
    state: () => ({ live, error, isRead, damaged: log.damaged, hasOlder: log.next !== null }),
    /** An entry whose live call is listed is shown with that call, and not twice. */
    rows() {
      const alone = [...audited.values()].filter(({ entry }) => !liveRows.has(entry.watched_as ?? ""));
      return [...liveRows.values(), ...alone.map(({ row }) => row)].sort((a, b) => b.ms - a.ms);
    },
    entry: (/** @type {string} */ id) => audited.get(id)?.entry,
    async readOlder() {
      if (log.next === null || isReadingOlder) return;
      isReadingOlder = true;
      try {
        /** @type {AuditPage} */
        const page = await api("audit", { ...search, before: log.next }, signal);
        log.next = page.next;
        take(page);
        changed();
      } finally {
        isReadingOlder = false;
      }
    },
  };
}
