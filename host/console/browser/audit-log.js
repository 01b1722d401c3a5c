// A long audit log, written as the host would have written it.

const TOOLS = ["billing__create_invoice", "billing__void_invoice", "support__close_ticket", "stock__move_pallet"];
const CALLERS = ["local", "ann", "bo", "trigger:nightly"];
/** About what fills one of the host's files. */
const PER_FILE = 40_000;

/**
 * One entry a second, of which the last is an hour old. The oldest alone is a call of `archive__purge`.
 * @param {(path: string, text: string) => void} write
 * @param {number} length
 */
export function writeAuditLog(write, length) {
  const entries = Array.from({ length }, (_, n) => ({
    version: 1,
    id: n.toString(16).padStart(16, "0"),
    time: new Date(Date.now() - (3600 + length - n) * 1000).toISOString().replace("Z", "000Z"),
    caller: CALLERS[(n % 7) % CALLERS.length],
    via: [],
    tool: n === 0 ? "archive__purge" : TOOLS[n % TOOLS.length],
    arguments: { number: n, customer: `Customer ${n % 977}`, note: "As agreed on the telephone" },
    decision: "allowed",
  }));
  const ending = (/** @type {number} */ n) =>
    n % 50 === 7 ? { outcome: "tool", status: 500 } : { outcome: "ok", status: 200 };
  const fileOf = (/** @type {(typeof entries)[number]} */ { time, arguments: { number } }) =>
    `writes-${time.slice(0, 10)}-${String(1 + Math.floor(number / PER_FILE)).padStart(4, "0")}-90d-256mb.jsonl`;
  const files = entries.map(fileOf);
  for (const file of new Set(files)) {
    const own = entries.filter((_, n) => files[n] === file);
    const lines = own.flatMap((entry) => [entry, { version: 1, id: entry.id, ...ending(entry.arguments.number) }]);
    write(`home/data/audit/${file}`, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
  }
}
