// One Enable, from its start to its end: what the host says, and the question that it waits at.

import { api, link } from "./api.js";
import { poll } from "./connection.js";
import { badge, button, card, commandLine, empty, fill, h, notice, onSubmit } from "./dom.js";
import { controlOf, labelled, secretField, textField } from "./fields.js";
import { heading } from "./picker.js";

/** @typedef {import("./work.js").Enabling} Enabling */
/** @typedef {import("./work.js").EnableQuestion} Question */

const ACCESS = [
  ["read-only", "Only read", "A tool that may write is denied."],
  ["ask", "Ask me before each write", "Each such call waits under Approvals."],
  ["everything", "Everything", "Its tools may do whatever its key may."],
];

/** @param {import("./work.js").Field} field */
function fieldFor({ label, is_secret, is_optional, default: usual, choices }) {
  const attributes = { name: "answer", required: !is_optional && usual === null, placeholder: usual ?? "" };
  const optional = is_optional ? " Leave it empty for none." : "";
  if (is_secret)
    return secretField(label, attributes, `It goes into the secret store, and is never shown again.${optional}`);
  if (choices.length === 0) return textField(label, attributes, optional);
  const options = choices.map((choice) => new Option(choice, choice, choice === usual, choice === usual));
  return labelled(h("select", { name: "answer" }, ...options), [h("b", "", label)], undefined);
}

function accessChoice() {
  const option = (/** @type {string[]} */ [value, label, help]) =>
    h(
      "label",
      "option",
      h("input", { type: "radio", name: "answer", value, checked: value === "ask" }),
      h("b", "", label),
      h("span", "help", help),
    );
  return h("fieldset", "options", h("legend", "", "What may its tools do?"), ...ACCESS.map(option));
}

/** @param {Question} question */
function questionForm(question) {
  const control =
    question.kind === "field"
      ? fieldFor(question.field)
      : question.kind === "access"
        ? accessChoice()
        : h("p", "", h("b", "", question.text));
  const form = h(
    "form",
    "stack",
    control,
    h("div", "actions", h("button", "primary", question.kind === "consent" ? "Yes" : "Continue")),
  );
  const typed = () => (question.kind === "consent" ? "yes" : controlOf(form, "answer").value);
  return onSubmit(form, () => api("market/answer", { question: question.id, text: typed() }));
}

/** @param {string} address */
function signIn(address) {
  const open = h(
    "a",
    { class: "button", href: address, target: "_blank", rel: "noopener noreferrer" },
    `Sign in at ${new URL(address).host}`,
  );
  const help =
    "It opens in a new tab, and this page goes on when you have signed in. The browser must be on the console's machine.";
  return h("div", "stack", h("div", "actions", open), h("p", "help", help));
}

/**
 * @param {Enabling} enabling
 * @param {NonNullable<Enabling["ending"]>} ending
 * @param {() => void} restarted
 */
function showEnding({ entry, command }, ending, restarted) {
  if (ending.state === "added") {
    const places = [
      ["tools", "Try its tools"],
      ["chat", "Chat with it"],
    ].map(([id, label]) => h("a", { class: "button", href: link(id) }, label));
    const toClient = commandLine(`greentic update ${ending.name} --client cursor`);
    return h(
      "div",
      "stack",
      notice("good", ending.message),
      h("div", "actions", ...places),
      h("p", "help", "To give it to an MCP client:"),
      toClient,
    );
  }
  const name = textField(
    "Name",
    { name: "name" },
    "What its tools' names start with. Leave it empty for the entry's own.",
  );
  const form = h("form", "stack", name, h("div", "actions", h("button", "primary", "Try again")));
  onSubmit(form, () =>
    api("market/enable", { entry, name: controlOf(form, "name").value.trim() || undefined }).then(restarted),
  );
  const why = ending.state === "failed" ? notice("bad", ending.message, ending.hint) : notice("warn", "Cancelled.");
  const terminal = command
    ? [h("p", "help", "A terminal can grant more, and takes the flags that a hint names:"), commandLine(command)]
    : [];
  return h("div", "stack", why, h("p", "", "Nothing was kept."), form, ...terminal);
}

export function enablingPanel() {
  const [top, said, step] = [h("div"), h("ol", { class: "said", "aria-live": "polite" }), h("div")];
  const cancel = button("Cancel", () => api("market/cancel"));
  const body = card("Enable", cancel, said, step);
  let following = new AbortController();
  /** What `step` shows. It is left alone while that stays the same, so a half-typed key is not lost. */
  let [drawnId, drawnStep] = ["", ""];

  /** @param {Enabling | null} enabling */
  function draw(enabling) {
    body.hidden = !enabling;
    if (!enabling || enabling.ending) following.abort();
    if (!enabling)
      return void fill(
        top,
        heading("Marketplace", "Enable", ""),
        empty("Nothing is being enabled", "Choose an entry in the marketplace."),
      );
    const { id, entry, ending, question, sign_in, busy } = enabling;
    if (id !== drawnId) fill(said);
    const lines = enabling.said.slice(said.children.length);
    said.append(...lines.map(({ text, is_warning }) => h("li", is_warning ? "warning" : "", text)));
    const current = `${id} ${ending?.state ?? question?.id ?? sign_in ?? busy}`;
    if (current === drawnStep) return;
    [drawnId, drawnStep, cancel.hidden] = [id, current, !!ending];
    fill(top, heading("Marketplace", entry, "", ending?.state === "added" && badge("added", "good")));
    const waiting = h("p", { class: "help working", role: "status" }, `${busy ?? "Working"}…`);
    fill(
      step,
      ending
        ? showEnding(enabling, ending, follow)
        : question
          ? questionForm(question)
          : sign_in
            ? signIn(sign_in)
            : waiting,
    );
    // A button never takes the focus, so the Enter that sent one answer cannot agree to the next question.
    /** @type {HTMLElement | null} */ (
      step.querySelector("textarea, select, input:not([type=radio]), input:checked")
    )?.focus();
  }

  function follow() {
    following.abort();
    following = new AbortController();
    /** @type {number | undefined} */
    let after;
    const receive = (/** @type {Enabling | null} */ enabling) => {
      after = enabling?.version;
      draw(enabling);
    };
    poll("market/enabling", () => ({ after }), receive, {
      signal: following.signal,
      restart: () => (after = undefined),
    });
  }

  const back = h("p", "", h("a", { href: link("marketplace") }, "Back to the marketplace"));
  return { content: [top, body, back], follow, stop: () => following.abort() };
}
