// How a call ended, from the audit log's word for it.

import { badge } from "./dom.js";

/** @type {Record<string, [string, "" | "good" | "warn" | "busy"] | undefined>} Any other is a kind of failure. */
const OUTCOMES = {
  ok: ["ok", "good"],
  running: ["running", "busy"],
  started: ["started", ""],
  question: ["asked a question", "warn"],
  needs_approval: ["needed approval", "warn"],
  cancelled: ["cancelled", ""],
  unknown: ["outcome unknown", "warn"],
};

/** @param {string} outcome */
export function outcomeBadge(outcome) {
  const known = OUTCOMES[outcome];
  return known ? badge(...known) : badge(outcome === "tool" ? "failed" : outcome.replaceAll("_", " "), "bad");
}
