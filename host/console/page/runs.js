// The spans of recent runs, kept up to date from the host's feed, in bounded memory.

import { api } from "./api.js";

/** @typedef {import("./types.js").Run} Run */
/** @typedef {import("./types.js").Span} Span */

const MAX_RUNS = 200;
/** In characters of the events' JSON. */
const MAX_SIZE = 32 << 20;
const MAX_RUN_SIZE = 8 << 20;
const MAX_SPANS = 2000;
const MAX_NOTES = 100;
const RECONNECT_MS = 1500;

/** @type {Map<string, Run>} Oldest first. */
export const runs = new Map();
/** @type {Map<string, (run: Run) => void>} */
const watchers = new Map();

/**
 * Calls `watcher` with each run that changes, in place of whoever watched under this name before.
 * @param {string} name
 * @param {(run: Run) => void} watcher
 */
export function watch(name, watcher) {
  watchers.set(name, watcher);
}

/** @param {import("./types.js").FeedEvent} event */
function apply(event) {
  /** @type {Run} */
  const run = runs.get(event.run) ?? { id: event.run, roots: [], spans: new Map(), size: 0, clipped: false };
  runs.set(run.id, run);
  const { span_id } = "note" in event ? event.note : "start" in event ? event.start : event.end;
  const span = run.spans.get(span_id);
  const hasRoom = run.size < MAX_RUN_SIZE;
  if ("note" in event) {
    if (!span || !hasRoom) return run;
    if (event.note.type === "delta") span.reply += event.note.text;
    else if (span.notes.length < MAX_NOTES) span.notes.push(event.note);
    else return run;
  } else if (span && "end" in event) {
    const record = hasRoom ? event.end : { ...event.end, input: span.record.input, output: undefined };
    Object.assign(span, { record, ended: true });
  } else if (hasRoom && run.spans.size < MAX_SPANS) {
    const record = "start" in event ? event.start : event.end;
    const parent = run.spans.get(record.parent_id ?? "");
    const added = { record, ended: "end" in event, parent, children: [], notes: [], reply: "" };
    (parent?.children ?? run.roots).push(added);
    run.spans.set(span_id, added);
  } else {
    run.clipped = true;
    return run;
  }
  run.size += JSON.stringify(event).length;
  return run;
}

function forgetOldest() {
  let size = [...runs.values()].reduce((sum, run) => sum + run.size, 0);
  for (const run of runs.values()) {
    if (runs.size <= MAX_RUNS && size <= MAX_SIZE) break;
    runs.delete(run.id);
    size -= run.size;
  }
}

/** @param {(isLive: boolean) => void} report */
export async function follow(report) {
  /** @type {number | undefined} The first request does not wait for news. */
  let after;
  for (;;) {
    /** @type {{ events: import("./types.js").FeedEvent[], next: number } | undefined} */
    const news = await api("events", { after }).catch(() => undefined);
    report(news !== undefined);
    if (!news) {
      await new Promise((resume) => setTimeout(resume, RECONNECT_MS));
      continue;
    }
    after = news.next;
    const changed = new Set(news.events.map(apply));
    forgetOldest();
    changed.forEach((run) => watchers.forEach((watcher) => watcher(run)));
  }
}

/**
 * These spans and all below them, each before its children.
 * @param {Span[]} spans
 * @returns {Span[]}
 */
export function walk(spans) {
  return spans.flatMap((span) => [span, ...walk(span.children)]);
}

/** @param {Span} span */
export function stateOf({ ended, record }) {
  if (!ended) return "running";
  return record.error || (record.status ?? 0) >= 400 ? "failed" : "done";
}

/** @param {Span} span */
export function nameOf({ record }) {
  switch (record.type) {
    case "http":
      return `${record.method} ${record.origin?.replace(/^https?:\/\//, "")}${record.path ?? ""}`;
    case "attempt":
      return `#${record.attempt}`;
    case "round":
      return `#${record.round} ${record.model}`;
    default:
      return record.tool ?? record.node ?? record.flow ?? record.method ?? "";
  }
}
