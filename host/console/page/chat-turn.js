// One turn of a chat: the message, the reply as it is written, and the model's calls beside it.

import { api } from "./api.js";
import { approvalForm } from "./approvals.js";
import { duration, fill, h, notice } from "./dom.js";
import { showExcerpt } from "./json.js";
import { outcomeBadge } from "./outcomes.js";
import { prose } from "./prose.js";

/** @typedef {import("./work.js").Turn} Turn */
/** @typedef {import("./work.js").ChatCall} Call */

const FORGOTTEN = "What its calls did is not undone, and the model will not remember this turn.";
/** @type {Record<string, string | undefined>} */
const ENDINGS = { stopped: `Stopped. ${FORGOTTEN}`, interrupted: `The console stopped during this turn. ${FORGOTTEN}` };

/** It is changed in place, so an open or focused one stays so. */
function callRow() {
  const [summary, body] = [h("summary"), h("div", "particulars")];
  let drawn = "";
  /** @param {Call} call */
  function draw({ tool, input, output, outcome, milliseconds }) {
    if (outcome === drawn) return;
    drawn = outcome;
    fill(summary, h("b", { title: tool }, tool), h("code", "", input), outcomeBadge(outcome));
    const parts = Object.entries({ Input: input, [outcome === "ok" ? "Output" : "Error"]: output });
    const shown = parts.map(([title, text]) => text && h("div", "", h("p", "help", title), showExcerpt(text)));
    fill(body, ...shown, outcome !== "running" && h("p", "help", `Took ${duration(Math.max(1, milliseconds))}`));
  }
  return { element: h("details", "tool-call", summary, body), draw };
}

/** @param {string} prompt */
export function turnView(prompt) {
  const [reply, calls, asking, ending] = [h("div", "stack"), h("div", "made"), h("div"), h("div", { role: "status" })];
  const answer = h("div", "answer", reply, calls);
  const element = h("article", "turn", h("p", "prompt", prompt), answer, asking, ending);
  /** @type {Map<string, ReturnType<typeof callRow>>} */
  let rows = new Map();
  /** @type {string[]} */
  let texts = [];
  /** @type {[string | null, string]} */
  let [approvalId, state] = [null, ""];

  /** @param {string} id */
  async function ask(id) {
    /** @type {import("./work.js").Approval | undefined} It may have been decided elsewhere already. */
    const approval = await api("approval", { id }).catch(() => undefined);
    if (approval && id === approvalId)
      fill(
        asking,
        approvalForm(approval, () => {}),
      ).scrollIntoView({ block: "nearest" });
  }

  /** @param {Turn} turn */
  function draw(turn) {
    const said = turn.steps.flatMap((step) => ("text" in step ? [step.text] : []));
    if (said.length !== texts.length || said.some((text, at) => text !== texts[at])) {
      fill(reply, ...said.map((text, at) => (text === texts[at] ? reply.children[at] : prose(text))));
      texts = said;
    }
    const made = turn.steps.flatMap((step) => ("call" in step ? [step.call] : []));
    const former = rows;
    rows = new Map(made.map((call) => [call.id, former.get(call.id) ?? callRow()]));
    former.forEach((row, id) => rows.has(id) || row.element.remove());
    for (const call of made) {
      const row = /** @type {ReturnType<typeof callRow>} */ (rows.get(call.id));
      row.draw(call);
      if (!former.has(call.id)) calls.append(row.element);
    }
    if (turn.approval !== approvalId) {
      approvalId = turn.approval;
      fill(asking);
      if (approvalId) ask(approvalId);
    }
    if (turn.state === state) return;
    state = turn.state;
    const early = ENDINGS[state];
    fill(
      ending,
      state === "running" && h("p", "help working", "Answering…"),
      state === "waiting" && h("p", "help", "Waiting for your decision."),
      early && notice("warn", early),
      turn.error && notice("bad", turn.error.message, turn.error.hint),
      state === "failed" && made.length > 0 && h("p", "help", FORGOTTEN),
      turn.remark && notice("warn", turn.remark),
      turn.tokens !== null && h("p", "help", `${turn.tokens.toLocaleString("en")} tokens`),
    );
  }
  return { element, draw };
}
