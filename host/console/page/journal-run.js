// One stored run: how it stands, and the form for whatever it waits for.

import { api } from "./api.js";
import { approvalForm } from "./approvals.js";
import { badge, card, commandLine, confirmButton, duration, h, notice, onSubmit, table } from "./dom.js";
import { facts } from "./facts.js";
import { controlOf, labelled, textField } from "./fields.js";
import { editor } from "./form.js";
import { parseExactly, show } from "./json.js";
import { heading } from "./picker.js";
import { prose } from "./prose.js";

/** @typedef {import("./work.js").Report} Report */
/** @typedef {import("./work.js").StoredRun} StoredRun */
/** @typedef {(decision: object) => Promise<void>} Resume */

/** @type {Record<string, { label: string, tone: "" | "good" | "warn" | "bad" | "busy", isOver?: boolean }>} */
export const STATES = {
  queued: { label: "queued", tone: "" },
  running: { label: "running", tone: "busy" },
  interrupted: { label: "interrupted", tone: "warn" },
  asking: { label: "waiting for an answer", tone: "warn" },
  awaiting_approval: { label: "waiting for approval", tone: "warn" },
  held: { label: "held", tone: "warn" },
  in_shell: { label: "waiting in a shell", tone: "warn" },
  expired: { label: "expired", tone: "", isOver: true },
  cancelled: { label: "cancelled", tone: "", isOver: true },
  done: { label: "finished", tone: "good", isOver: true },
  partly_failed: { label: "finished, with failures", tone: "warn", isOver: true },
  failed: { label: "failed", tone: "bad", isOver: true },
};
const SETTLEMENTS = {
  "": "Choose…",
  done: "It took effect: go on after it",
  repeat: "It did not: make the call again",
  fail: "Let the call fail",
};

/**
 * @param {StoredRun} run
 * @param {NonNullable<Report["waiting"]>} waiting
 * @param {Resume} resume
 */
function questionForm({ id, stops }, { message, questions = [] }, resume) {
  const properties = Object.fromEntries(questions.map((it) => [it.id, { ...it.schema, description: it.prompt }]));
  const required = questions.filter((it) => !it.optional && it.schema.default === undefined).map((it) => it.id);
  const answers = editor({ type: "object", properties, required }, undefined, `runs/${id}/${stops}`);
  const form = h(
    "form",
    "asking",
    h("p", "asker", "A question from the flow. Answering it approves nothing."),
    message && prose(message),
    ...questions.map((it) => it.problem && notice("bad", `${it.id}: ${it.problem}`)),
    answers.element,
    h("div", "actions", h("button", "primary", "Answer")),
  );
  return card(
    "Question",
    answers.modes,
    onSubmit(form, () => answers.check() && resume({ answers: answers.value() })),
  );
}

/** @param {import("./work.js").Doubt} doubt */
function showDoubt({ number, began_at_utc, writes }) {
  return [
    h(
      "p",
      "",
      h("b", "", `Write ${number}`),
      ` began at ${new Date(began_at_utc).toLocaleString()}, and its outcome is unknown.`,
    ),
    ...writes.flatMap(({ tool, arguments: given }) => [h("code", "", tool), show(given)]),
    writes.length > 1 &&
      notice("warn", "These are one script's. Repeating runs all of it again, with the writes that did take effect."),
  ];
}

/**
 * No decision is chosen beforehand, so that no write is repeated or passed over by a slip.
 * @param {Report} report
 * @param {Resume} resume
 */
function settlingForm({ in_doubt: doubts = [], waiting }, resume) {
  const fields = doubts.flatMap((doubt) => {
    const options = Object.entries(SETTLEMENTS).map(([value, label]) => new Option(label, value));
    const how = h("select", { name: `how-${doubt.number}`, required: true }, ...options);
    const result = textField(
      `Result of write ${doubt.number}`,
      { name: `result-${doubt.number}` },
      "As JSON, if later nodes need it.",
    );
    result.hidden = true;
    how.addEventListener("change", () => (result.hidden = how.value !== "done"));
    return [...showDoubt(doubt), labelled(how, [h("b", "", `Decision for write ${doubt.number}`)], undefined), result];
  });
  const why =
    doubts.length === 0 && notice("warn", waiting?.message ?? "It cannot go on.", "mend the cause, and resume it");
  const form = h("form", "stack", why, ...fields, h("div", "actions", h("button", "primary", "Resume")));
  /** @param {import("./work.js").Doubt} doubt */
  function settlement({ number }) {
    const how = controlOf(form, `how-${number}`).value;
    try {
      return {
        number,
        how,
        result: parseExactly((how === "done" && controlOf(form, `result-${number}`).value) || "null"),
      };
    } catch {
      throw new Error(`The result of write ${number} is not JSON.`);
    }
  }
  return card(
    "Held for you",
    null,
    onSubmit(form, () => resume({ settlements: doubts.map(settlement) })),
  );
}

/**
 * @param {import("./work.js").RunDetail} detail
 * @param {() => Promise<void>} refresh
 */
async function whatItWaitsFor({ run, report, command }, refresh) {
  /** @type {Resume} */
  const resume = (decision) => api("runs/resume", { id: run.id, stops: run.stops, ...decision }).then(refresh);
  const needsServer = `It goes on when \`greentic serve --http\` serves ${run.source}`;
  if (run.state === "in_shell" && command) {
    return card(
      "Started in a shell",
      null,
      h("p", "", "No server goes on with it. Run this, with its grants:"),
      commandLine(command),
    );
  }
  if (run.state === "queued") return notice("warn", "No server has taken it yet.", needsServer);
  if (run.state === "interrupted") return notice("warn", "Its server stopped while it was running.", needsServer);
  if (run.state === "asking" && report?.waiting) return questionForm(run, report.waiting, resume);
  if (run.state === "held" && report) return settlingForm(report, resume);
  if (run.state !== "awaiting_approval") return null;
  const decided = notice("warn", "Its approval no longer waits.", needsServer);
  /** @type {import("./work.js").Approval | undefined} */
  const approval = await api("approval", { id: report?.waiting?.approval?.id }).catch(() => undefined);
  if (!approval) return decided;
  const form = approvalForm(approval, () => form.replaceWith(decided));
  return form;
}

/** @param {Report} report */
function nodeTable({ node_summaries, failures }) {
  const rows = node_summaries.map(({ node_id, component, status, duration_ms }) => [
    h("b", "", node_id),
    h("code", "", component),
    h(
      "div",
      "",
      badge(status.toLowerCase(), status === "Ok" ? "good" : status === "Error" ? "bad" : ""),
      h("p", "help", failures[node_id]?.message),
    ),
    `${duration_ms < 1 ? "under " : ""}${duration(Math.max(1, duration_ms))}`,
  ]);
  return card("Nodes", null, table(["Node", "Does", "Status", "Took"], rows));
}

/**
 * @param {import("./work.js").RunDetail} detail
 * @param {() => Promise<void>} refresh
 */
export async function runPanel(detail, refresh) {
  const { run, report } = detail;
  const { label, tone, isOver } = STATES[run.state];
  const question = "Stop this run for good? What it has already done is not undone.";
  const cancel =
    !isOver && confirmButton("Cancel the run", question, () => api("runs/cancel", { name: run.id }).then(refresh));
  const time = (/** @type {string | null | undefined} */ text) => text && new Date(text).toLocaleString();
  const hasEnded = isOver && run.state !== "cancelled";
  const doubts = run.state === "cancelled" ? (report?.in_doubt ?? []) : [];
  return [
    heading(run.pack ?? "", run.flow, "", badge(label, tone), cancel),
    facts({
      Run: run.id,
      Caller: run.caller,
      Source: run.source,
      Started: time(run.started_at),
      Ended: hasEnded && time(report?.finished_at_utc),
    }),
    await whatItWaitsFor(detail, refresh),
    report?.error && notice("bad", report.error),
    doubts.length > 0 && card("In doubt", null, ...doubts.flatMap(showDoubt)),
    hasEnded && report && report.result !== null && card("Result", null, show(report.result)),
    report && report.node_summaries.length > 0 && nodeTable(report),
  ];
}
