import { badge, duration, fill, h, notice, placeholder, statusBadge } from "./dom.js";
import { format, isObject, parseExactly, showExcerpt } from "./json.js";
import { nameOf, stateOf, walk } from "./runs.js";

/** @typedef {import("./types.js").Span} Span */

const TICK_MS = 100;

/** @param {import("./types.js").Note} note */
function showNote(note) {
  switch (note.type) {
    case "retry":
      return notice(
        "warn",
        `Attempt ${note.attempt} ended in ${note.cause?.kind}, and was repeated after ${duration(note.delay_ms ?? 0)}`,
      );
    case "denial":
      return notice("bad", `Denied: ${note.message}`, note.fix);
    case "progress":
      return h("p", "log", `progress ${note.progress}${note.total ? ` of ${note.total}` : ""} ${note.message ?? ""}`);
    default:
      return h("p", "log", note.text);
  }
}

/**
 * The input of an HTTP span is its query and body.
 * @param {import("./types.js").SpanRecord} record
 */
function requestParts({ method, origin, path = "", input = "{}" }) {
  const Request = `${method} ${origin}${path}`;
  try {
    const sent = parseExactly(input);
    const { query, body } = isObject(sent) ? sent : {};
    return { Request, Query: format(query), Body: format(body) };
  } catch {
    return { Request, "Query and body, cut short": input };
  }
}

/**
 * What went into a span, what happened in it and what came out.
 * @param {Span} span
 */
export function particulars({ record, notes, reply }) {
  const given = record.type === "http" ? requestParts(record) : { Input: record.input };
  const parts = Object.entries({ ...given, Reply: reply, Output: record.output });
  const payloads = parts.flatMap(([title, text]) =>
    text ? [h("div", "", h("h3", "", title), showExcerpt(text))] : [],
  );
  const tone = ["needs_approval", "cancelled"].includes(record.error?.kind ?? "") ? "warn" : "bad";
  const error = record.error && notice(tone, record.error.message ?? record.error.kind);
  const all = [payloads.length > 0 && h("div", "payloads", ...payloads), ...notes.map(showNote), error];
  return all.some(Boolean) ? all : [placeholder("Nothing more was recorded.")];
}

/** @param {Span} span */
function marks(span) {
  const [{ record, notes }, state] = [span, stateOf(span)];
  const failure = state === "failed" && record.error && badge(record.error.kind.replace("_", " "), "bad");
  const retries = notes.filter((note) => note.type === "retry").length;
  const isDenied = notes.some((note) => note.type === "denial");
  return [
    record.type === "http" && record.status ? badge(String(record.status), record.status < 400 ? "good" : "bad") : null,
    retries > 0 && badge(retries === 1 ? "1 retry" : `${retries} retries`, "warn"),
    isDenied ? statusBadge("denied") : ["running", "done", "failed"].includes(state) ? failure : statusBadge(state),
  ];
}

/** @param {Span} span */
function row(span) {
  const [name, bar, time, body] = [h("span", "name"), h("i"), h("span", "time"), h("div", "particulars")];
  const element = h("details", "", h("summary", "", name, h("span", "track", bar), time), body);
  let depth = 0;
  for (let above = span.parent; above; above = above.parent) depth++;
  name.style.setProperty("--depth", String(depth));
  element.addEventListener("toggle", () => fill(body, ...(element.open ? particulars(span) : [])));
  let drawn = "";

  /**
   * @param {number} offset
   * @param {number} elapsed
   * @param {number} total
   */
  function update(offset, elapsed, total) {
    bar.style.setProperty("--offset", `${(100 * offset) / total}%`);
    bar.style.setProperty("--length", `${(100 * elapsed) / total}%`);
    time.textContent = duration(elapsed);
    const version = `${stateOf(span)} ${span.notes.length} ${span.reply.length}`;
    if (version === drawn) return;
    drawn = version;
    element.className = `span ${span.record.type} ${stateOf(span)}`;
    fill(name, h("span", "kind", span.record.type), h("b", { title: nameOf(span) }, nameOf(span)), ...marks(span));
    if (element.open) fill(body, ...particulars(span));
  }
  return { element, update };
}

/** Rows are changed in place, so an open or focused one stays so while a run goes on. */
export function waterfall() {
  const element = h("div", "waterfall");
  /** @type {Map<Span, ReturnType<typeof row>>} */
  const rows = new Map();
  const clipped = notice("warn", "This run is too large to show whole.");
  let timer = 0;

  /** @param {import("./types.js").Run} run */
  function draw(run) {
    clearTimeout(timer);
    const spans = walk(run.roots);
    if (!rows.has(spans[0])) {
      rows.clear();
      fill(element);
    }
    const elapsed = (/** @type {Span} */ { ended, record }) =>
      ended ? record.duration_ms : Math.max(0, Date.now() - record.started_ms);
    // A flow that waited for an answer has a root for each stretch. They are drawn end to end, without the wait.
    const total = run.roots.reduce((sum, root) => sum + elapsed(root), 0.001);
    let [before, origin] = [0, 0];
    let next = element.firstChild;
    for (const span of spans) {
      if (!span.parent) [origin, before] = [span.record.started_ms - before, before + elapsed(span)];
      const drawn = rows.get(span) ?? row(span);
      rows.set(span, drawn);
      if (drawn.element === next) next = next.nextSibling;
      else element.insertBefore(drawn.element, next);
      drawn.update(span.record.started_ms - origin, elapsed(span), total);
    }
    if (run.clipped) element.append(clipped);
    if (run.roots.some((root) => !root.ended))
      timer = window.setTimeout(() => element.isConnected && draw(run), TICK_MS);
  }

  fill(element, placeholder("Each call, attempt and HTTP request appears here as it happens."));
  return { element, draw };
}
