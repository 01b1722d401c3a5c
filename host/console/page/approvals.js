// Calls that wait for a person, and the two buttons that decide one.
//
// Only this file draws the frame of an approval, and only from what the store holds. A tool's text never gets that frame.

import { api } from "./api.js";
import { poll } from "./connection.js";
import { ago, button, empty, fill, h, notice, trouble } from "./dom.js";
import { facts } from "./facts.js";
import { setCount } from "./frame.js";
import { icon } from "./icons.js";
import { heading } from "./picker.js";

/** @typedef {import("./work.js").Approval} Approval */

const LOOK_EVERY_MS = 1000;
/** A JSON string, and the colon that makes it a key. */
const STRING = /("[^"\\]*(?:\\.[^"\\]*)*")(:)?/g;
/** Past this, the strings are not set apart, and all of the text runs left to right. */
const MAX_ISOLATED = 100_000;

const changes = new EventTarget();
/** @type {string[]} */
let waitingIds = [];

/** Keeps the menu's count, and each list of approvals, up to date. */
export function followApprovals() {
  const receive = (/** @type {string[]} */ ids) => {
    setCount("approvals", ids.length);
    if (ids.join() === waitingIds.join()) return;
    waitingIds = ids;
    changes.dispatchEvent(new Event("change"));
  };
  return poll("approvals/ids", () => ({}), receive, { everyMs: LOOK_EVERY_MS });
}

/**
 * All of it, however long. Each string is set apart, so that right-to-left letters cannot change places with their neighbours.
 * @param {string} json
 */
function exactArguments(json) {
  if (json.length > MAX_ISOLATED) return h("pre", "code", h("bdo", { dir: "ltr" }, json));
  const block = h("pre", "code");
  let shown = 0;
  for (const { 1: string, 2: colon, index } of json.matchAll(STRING)) {
    block.append(json.slice(shown, index), h("bdi", { dir: "ltr", class: colon ? "key" : "string" }, string));
    shown = index + string.length;
  }
  block.append(json.slice(shown));
  return block;
}

/**
 * The host's question with Approve and Reject. Neither takes the focus, so a stray Enter decides nothing.
 * @param {Approval} approval
 * @param {(isApproved: boolean) => void} decided
 */
export function approvalForm(approval, decided) {
  const { id, tool, caller, via, origin, reason, approvers } = approval;
  const outcome = h("div", { role: "status" });
  let isDeciding = false;
  /** @param {boolean} isApproved */
  async function decide(isApproved) {
    if (isDeciding) return;
    isDeciding = true;
    try {
      await api("approval/decide", { id, is_approved: isApproved });
      decided(isApproved);
    } catch (error) {
      fill(outcome, trouble(error));
      isDeciding = false;
    }
  }
  const name = h("code", "", h("bdi", { dir: "ltr" }, tool));
  const question =
    approval.arguments === null ? ["The flow ", name, " asks you to confirm"] : ["Allow this call of ", name, "?"];
  const about = facts({
    "Why you are asked": approval.arguments !== null && reason,
    "Goes to": origin,
    "Called by": caller,
    Through: via.join(" > "),
    Asked: ago(approval.asked_at * 1000),
    Expires: new Date(approval.expires_at * 1000).toLocaleString(),
  });
  const subject = approval.arguments === null ? h("blockquote", "", reason) : exactArguments(approval.arguments);
  const actions = h(
    "div",
    "actions",
    !approvers && button("Approve", () => decide(true), "primary"),
    button("Reject", () => decide(false)),
    approvers && h("p", "help", `Only ${approvers} can approve it, on the server's own page.`),
  );
  const top = h("header", "", icon("approvals"), h("p", "", ...question));
  return h(
    "section",
    { class: "question approval", "aria-label": `Approval ${id}` },
    top,
    about,
    subject,
    actions,
    outcome,
  );
}

/**
 * The approvals that wait. A new one goes to the end, and one that is over keeps its place and its height until the list
 * is shown afresh, so no other call can slide under a pointer that is about to click.
 * @param {import("./dom.js").Child} whenEmpty
 */
export function waitingList(whenEmpty) {
  const element = h("div", "stack");
  /** @type {Map<string, HTMLElement>} */
  const open = new Map();
  /** @type {Set<string>} */
  const known = new Set();

  /**
   * @param {HTMLElement} form
   * @param {HTMLElement} verdict
   */
  function close(form, verdict) {
    const hadFocus = form.contains(document.activeElement);
    form.classList.add("over");
    verdict.tabIndex = -1;
    fill(/** @type {HTMLElement} */ (form.querySelector(".actions")), verdict);
    if (hadFocus) verdict.focus();
  }

  /** @param {Approval} approval */
  function add(approval) {
    const form = approvalForm(approval, (isApproved) => {
      open.delete(approval.id);
      close(form, isApproved ? notice("good", "Approved. It runs when repeated.") : notice("warn", "Rejected."));
    });
    if (known.size === 0) fill(element);
    known.add(approval.id);
    open.set(approval.id, form);
    element.append(form);
  }

  async function update() {
    /** @type {Approval[]} */
    const waiting = await api("approvals");
    for (const [id, form] of open) {
      if (waiting.some((approval) => approval.id === id)) continue;
      open.delete(id);
      close(form, notice("warn", "Decided elsewhere, or expired."));
    }
    waiting.filter((approval) => !known.has(approval.id)).forEach(add);
    if (known.size === 0) fill(element, whenEmpty);
  }

  changes.addEventListener("change", () => element.isConnected && update().catch(() => {}));
  return {
    element,
    update,
    clear() {
      [open, known].forEach((each) => each.clear());
      fill(element);
    },
  };
}

/** @returns {import("./types.js").View} */
export function approvalsView() {
  const list = waitingList(
    empty("No call is waiting", "A call that a rule asks about appears here as soon as it is made."),
  );
  const top = heading("", "Approvals", "Calls that wait for a person, from this page and from any other command.");
  return { element: h("div", "page narrow", top, list.element), show: list.update, hide: list.clear };
}
