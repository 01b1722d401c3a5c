// The spans of recent runs, kept up to date from the host's feed, in bounded memory.

import { announceChange, poll } from "./connection.js";

/** @typedef {import("./types.js").Run} Run */
/** @typedef {import("./types.js").Span} Span */

const MAX_RUNS = 200;
/** In characters of the events' JSON. */
const MAX_SIZE = 32 << 20;
const MAX_RUN_SIZE = 8 << 20;
const MAX_SPANS = 2000;
const MAX_NOTES = 100;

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

/** @param {Run} run */
function tellWatchers(run) {
  watchers.forEach((watcher) => watcher(run));
}

/**
 * @param {string} id
 * @returns {Run}
 */
export function newRun(id) {
  return { id, roots: [], spans: new Map(), size: 0, clipped: false };
}

/**
 * @param {Run} run
 * @param {import("./types.js").RunEvent} event
 */
export function addEvent(run, event) {
  if ("pause" in event) {
    const root = run.roots.at(-1);
    if (root) root.pause = event.pause;
    return run;
  }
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
    // A new root is the run going on after a wait.
    const before = parent ? undefined : run.roots.at(-1);
    if (before?.pause) before.pause = { state: "resumed" };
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

/** @param {{ run: string } & import("./types.js").RunEvent} event */
function apply(event) {
  const run = runs.get(event.run) ?? newRun(event.run);
  runs.set(run.id, run);
  const expiry = "pause" in event && event.pause.expires_at;
  if (expiry) setTimeout(() => tellWatchers(run), (expiry + 1) * 1000 - Date.now());
  return addEvent(run, event);
}

/** What was running ended with the console that ran it. */
function cancelUnfinished() {
  for (const run of runs.values()) {
    for (const span of run.spans.values()) {
      if (!span.ended) Object.assign(span, { ended: true, record: { ...span.record, error: { kind: "cancelled" } } });
    }
    tellWatchers(run);
  }
}

export function follow() {
  /** @type {number | undefined} The first request does not wait for news. */
  let after;
  /** @type {(news: { events: import("./types.js").FeedEvent[], next: number }, isFresh: boolean) => void} */
  const receive = ({ events, next }, isFresh) => {
    after = next;
    const changed = new Set(events.filter((event) => "run" in event).map(apply));
    forgetOldest();
    changed.forEach(tellWatchers);
    if (!isFresh && events.some((event) => "reloaded" in event)) announceChange();
  };
  const restart = () => {
    after = undefined;
    cancelUnfinished();
  };
  return poll("events", () => ({ after }), receive, { restart });
}

/**
 * These spans and all below them, each before its children.
 * @param {Span[]} spans
 * @returns {Span[]}
 */
export function walk(spans) {
  return spans.flatMap((span) => [span, ...walk(span.children)]);
}

/**
 * A flow or node that stops to wait ends with neither an output nor an error.
 * @param {Span} span
 * @returns {boolean}
 */
function hasStopped({ record, parent, pause }) {
  if (pause || record.error?.kind === "needs_approval") return true;
  if (record.error || record.output !== undefined) return false;
  return record.type === "flow" ? record.input !== undefined : record.type === "node" && !!parent && hasStopped(parent);
}

/**
 * @param {Span} span
 * @returns {"running" | "waiting" | "resumed" | "expired" | "cancelled" | "denied" | "failed" | "done"}
 */
export function stateOf(span) {
  const { error, status = 0 } = span.record;
  if (!span.ended) return "running";
  if (hasStopped(span)) {
    let root = span;
    while (root.parent) root = root.parent;
    const expiry = root.pause?.expires_at;
    return expiry && expiry * 1000 <= Date.now() ? "expired" : (root.pause?.state ?? "waiting");
  }
  if (error?.kind === "cancelled" || error?.kind === "denied") return error.kind;
  return error || status >= 400 ? "failed" : "done";
}

/** @param {Run} run */
export function stateOfRun({ roots }) {
  const last = roots.at(-1);
  return last ? stateOf(last) : "running";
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
