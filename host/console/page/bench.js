// What trying a tool and running a flow share: the form, the result, questions, approvals and the trace.

import { Disconnected, api, link } from "./api.js";
import { approvalForm } from "./approvals.js";
import {
  badge,
  button,
  card,
  copyButton,
  fill,
  h,
  notice,
  onSubmit,
  placeholder,
  statusBadge,
  trouble,
} from "./dom.js";
import { editor } from "./form.js";
import { format, parseExactly, show } from "./json.js";
import { prose } from "./prose.js";
import { runs, stateOfRun, watch } from "./runs.js";
import { waterfall } from "./waterfall.js";

/** @typedef {import("./types.js").Ending} Ending */
/** @typedef {import("./types.js").JsonObject} JsonObject */
/** @typedef {import("./dom.js").Child} Child */

/** Past this, the oldest panel loses its result. What was typed into it is kept as a draft. */
const MAX_PANELS = 30;

/** @type {Map<string, { definition: string, content: Child[] }>} The most recently shown is last. */
const panels = new Map();

/**
 * The panel that was made for `key` before, with its result, unless `definition` has changed since.
 * @param {string} key
 * @param {object} definition
 * @param {() => Child[]} make
 */
export function keptPanel(key, definition, make) {
  const [kept, text] = [panels.get(key), JSON.stringify(definition)];
  const panel = kept?.definition === text ? kept : { definition: text, content: make() };
  panels.delete(key);
  panels.set(key, panel);
  if (panels.size > MAX_PANELS) panels.delete([...panels.keys()][0]);
  return panel.content;
}

/** @param {import("./types.js").Block} block */
function showMedia({ type, mimeType, data }) {
  // As an image's source, even SVG can neither run scripts nor load anything.
  const src = `data:${mimeType};base64,${data}`;
  return type === "image" ? h("img", { src, alt: "The result's image" }) : h("audio", { src, controls: true });
}

/** @param {Ending} ending */
function showDenials({ error, denials = error?.denials ?? [] }) {
  const unsaid = denials.filter((denial) => !error?.message.includes(denial.message));
  const advice = h(
    "p",
    "help",
    h("a", { href: link("sources") }, "Sources"),
    " shows what is granted, and how to grant more.",
  );
  return [
    ...unsaid.map((denial) => notice("warn", `Denied: ${denial.message}`, denial.fix)),
    denials.length > 0 && advice,
  ];
}

/**
 * A tool's or a flow's own question. It is labelled as theirs, so that it cannot pass for the host asking for approval.
 * @param {NonNullable<Ending["question"]>} question
 * @param {(values: JsonObject) => unknown} answer
 */
function questionForm({ message, schema }, answer) {
  const answers = editor(schema);
  const label = h("p", "asker", "A question from the tool or flow. Answering it approves nothing.");
  const actions = h("div", "actions", h("button", "primary", "Answer"));
  const form = h("form", "asking", label, message && prose(message), answers.element, actions);
  return onSubmit(form, () => answers.check() && answer(answers.value()));
}

/**
 * @param {object} options
 * @param {"call" | "run"} options.action
 * @param {object} options.target What the action applies to.
 * @param {string} options.title Of the form.
 * @param {import("./types.js").Schema} options.schema
 * @param {(input: JsonObject) => void} [options.edited]
 * @param {(run: import("./types.js").Run | undefined) => void} [options.progressed]
 */
export function bench({ action, target, title, schema, edited, progressed }) {
  const key = [action, ...Object.values(target)].join("/");
  const input = editor(schema, () => edited?.(input.value()), key, { isPartial: action === "run" });
  const status = h("div", { class: "aside", role: "status" });
  const result = h("div", "result", placeholder("The result appears here."));
  const trace = waterfall();
  const cancel = button("Cancel", () => (pending ? pending.abort() : abandon()));
  cancel.hidden = true;
  /** @type {AbortController | undefined} */
  let pending;
  let id = "";
  let isWaitingForApproval = false;

  /**
   * @param {Child} state
   * @param {Child[]} content
   */
  function showResult(state, ...content) {
    fill(status, state);
    fill(result, ...content);
    isWaitingForApproval = false;
    const hadFocus = document.activeElement === cancel;
    cancel.hidden = !pending && !result.querySelector(".asking");
    if (hadFocus && cancel.hidden) run.focus();
  }

  /** @param {object} request */
  async function send(request) {
    const { signal } = (pending = new AbortController());
    showResult(statusBadge("running"), placeholder("Running…"));
    progressed?.(runs.get(id));
    try {
      /** @type {Ending} */
      const ending = await api(action, { ...target, ...request, run: id }, signal, parseExactly);
      const approval = ending.error?.approval && (await api("approval", { id: ending.error.approval.id }, signal));
      pending = undefined;
      if (approval) showApproval(approval, request);
      else showEnding(ending, request);
    } catch (error) {
      pending = undefined;
      const doubt =
        error instanceof Disconnected && placeholder("If it stopped during the call, the call may have been made.");
      if (signal.aborted)
        showResult(statusBadge("cancelled"), placeholder("Cancelled. What was already sent is not undone."));
      else showResult(statusBadge("failed"), trouble(error), doubt);
    }
  }

  /**
   * Once the person has decided, the same request is repeated. It then runs, or is denied and recorded as rejected.
   * @param {import("./work.js").Approval} approval
   * @param {object} request
   */
  function showApproval(approval, request) {
    const form = approvalForm(approval, () => result.contains(form) && send(request));
    showResult(badge("waiting for approval", "warn"), form);
    isWaitingForApproval = true;
    status.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {Ending} ending
   * @param {object} request
   */
  function showEnding(ending, request) {
    const { error, place, question, payload, media = [] } = ending;
    if (error) {
      const state = badge([error.kind.replace("_", " "), error.status].join(" ").trim(), "bad");
      showResult(state, notice("bad", error.message, error.hint), ...showDenials(ending));
    } else if (question) {
      const form = questionForm(question, (values) => send({ ...request, answer: { values, state: question.state } }));
      showResult(badge("waiting for an answer", "warn"), ...showDenials(ending), form);
      /** @type {HTMLElement | null} */ (form.querySelector("textarea, select, button"))?.focus();
    } else {
      const shown = (payload !== null || media.length === 0) && show(payload);
      showResult(badge("ok", "good"), ...showDenials(ending), ...media.map(showMedia), shown);
      status.append(copyButton(() => format(payload)));
    }
    // After a long form, the result is out of sight.
    status.scrollIntoView({ block: "nearest" });
    if (error && place) input.pointAt(place, error.message);
  }

  function abandon() {
    showResult(statusBadge("cancelled"), placeholder("Cancelled. The question was not answered."));
    return api("run/abandon", { name: id });
  }

  function start() {
    if (pending || !input.check()) return undefined;
    if (result.querySelector(".asking")) abandon().catch(() => {});
    id = crypto.randomUUID();
    return send({ input: input.value() });
  }

  watch(key, (changed) => {
    if (changed.id !== id) return;
    trace.draw(changed);
    progressed?.(changed);
    if (isWaitingForApproval && stateOfRun(changed) === "expired") {
      showResult(statusBadge("expired"), placeholder("Nobody decided in time. Run it again to ask afresh."));
    }
  });
  const run = h("button", "primary", "Run");
  const actions = h("div", "actions", run, cancel, h("kbd", "", "Ctrl Enter"));
  const form = onSubmit(h("form", "", card(title, input.modes, input.element, actions)), start);
  edited?.(input.value());
  return {
    columns: h("div", "columns bench", form, card("Result", status, result)),
    trace: card("Trace", null, trace.element),
  };
}
