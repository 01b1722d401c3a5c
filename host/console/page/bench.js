// What trying a tool and running a flow share: the form, the result, questions, approvals and the trace.

import { api } from "./api.js";
import { approvalForm } from "./approvals.js";
import { badge, button, card, copyButton, fill, h, notice, placeholder, trouble } from "./dom.js";
import { editor } from "./form.js";
import { format, show } from "./json.js";
import { runs, watch } from "./runs.js";
import { waterfall } from "./waterfall.js";

/** @typedef {import("./types.js").Ending} Ending */
/** @typedef {import("./types.js").JsonObject} JsonObject */

/** @param {import("./types.js").Block} block */
function showMedia({ type, mimeType, data }) {
  // As an image's source, even SVG can neither run scripts nor load anything.
  const src = `data:${mimeType};base64,${data}`;
  return type === "image" ? h("img", { src, alt: "The result's image" }) : h("audio", { src, controls: true });
}

/**
 * @param {HTMLFormElement} form
 * @param {() => void} submit
 */
function onSubmit(form, submit) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.defaultPrevented) form.requestSubmit();
  });
  return form;
}

/**
 * @param {object} options
 * @param {"call" | "run"} options.action
 * @param {object} options.target What the action applies to.
 * @param {string} options.title Of the form.
 * @param {import("./types.js").Schema} options.schema
 * @param {(input: JsonObject) => void} [options.edited]
 * @param {(run: import("./types.js").Run | undefined, isWaiting: boolean) => void} [options.progressed]
 */
export function bench({ action, target, title, schema, edited, progressed }) {
  const input = editor(schema, () => edited?.(input.value()));
  const status = h("div", { class: "aside", role: "status" });
  const result = h("div", "result", placeholder("The result appears here."));
  const trace = waterfall();
  let pending = new AbortController();
  const cancel = button("Cancel", () => pending.abort());
  cancel.hidden = true;
  let id = "";
  const report = () => progressed?.(runs.get(id), result.querySelector(".question") !== null);

  /** @param {object} request */
  async function send(request) {
    pending.abort();
    const own = (pending = new AbortController());
    fill(status, badge("running"));
    fill(result, placeholder("Running…"));
    cancel.hidden = false;
    report();
    try {
      /** @type {Ending} */
      const ending = await api(action, { ...target, ...request, run: id }, own.signal);
      const approval = ending.error?.approval;
      if (approval) showApproval(await api("approval", { id: approval.id }, own.signal), request);
      else showEnding(ending, request);
    } catch (error) {
      if (own !== pending) return;
      fill(status, own.signal.aborted ? badge("cancelled", "warn") : badge("failed", "bad"));
      fill(result, own.signal.aborted ? placeholder("Cancelled.") : trouble(error));
    }
    cancel.hidden = true;
    // After a long form, the result is above what is in sight.
    if (!result.contains(document.activeElement)) status.scrollIntoView({ block: "nearest" });
    report();
  }

  /**
   * Once the person has decided, the same request is repeated. It then runs, or is denied and recorded as rejected.
   * @param {import("./types.js").Approval} approval
   * @param {object} request
   */
  function showApproval(approval, request) {
    const form = approvalForm(approval, () => result.contains(form) && send(request));
    fill(status, badge("waiting for approval", "warn"));
    fill(result, form);
  }

  /**
   * @param {Ending} ending
   * @param {object} request
   */
  function showEnding({ error, question, payload, media = [], denials = error?.denials ?? [] }, request) {
    const unsaid = denials.filter((denial) => !error?.message.includes(denial.message));
    const refused = unsaid.map((denial) => notice("warn", `Denied: ${denial.message}`, denial.fix));
    if (error) {
      fill(status, badge([error.kind.replace("_", " "), error.status].join(" ").trim(), "bad"));
      fill(result, notice("bad", error.message, error.hint), ...refused);
    } else if (question) {
      const answers = editor(question.schema);
      const actions = h("div", "actions", h("button", "primary", "Answer"));
      const form = h("form", "question", question.message && h("p", "", question.message), answers.element, actions);
      const answer = () => send({ ...request, answer: { values: answers.value(), state: question.state } });
      fill(status, badge("waiting for an answer", "warn"));
      fill(result, ...refused, onSubmit(form, answer));
      /** @type {HTMLElement | null} */ (form.querySelector("textarea, select, button"))?.focus();
    } else {
      fill(
        status,
        badge("ok", "good"),
        copyButton(() => format(payload)),
      );
      fill(result, ...refused, ...media.map(showMedia), (payload !== null || media.length === 0) && show(payload));
    }
  }

  function start() {
    id = crypto.randomUUID();
    watch(action, (run) => {
      if (run.id !== id) return;
      trace.draw(run);
      report();
    });
    send({ input: input.value() });
  }

  const actions = h("div", "actions", h("button", "primary", "Run"), cancel, h("kbd", "", "Ctrl Enter"));
  const form = onSubmit(h("form", "", card(title, input.modes, input.element, actions)), start);
  return {
    columns: h("div", "columns", form, card("Result", status, result)),
    trace: card("Trace", null, trace.element),
  };
}
