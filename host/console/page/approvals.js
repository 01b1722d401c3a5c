// Calls that wait for a person, and the two buttons that decide one.

import { api } from "./api.js";
import { button, card, fill, h, notice, placeholder, trouble } from "./dom.js";
import { heading } from "./picker.js";

/** @typedef {import("./types.js").Approval} Approval */

/**
 * The host's question with Approve and Reject. Neither takes the focus, so a stray Enter decides nothing.
 * @param {Approval} approval
 * @param {(isApproved: boolean) => void} decided
 */
export function approvalForm({ id, question }, decided) {
  const outcome = h("div", { role: "status" });
  /** @param {boolean} isApproved */
  async function decide(isApproved) {
    actions.inert = true;
    try {
      await api("approval/decide", { id, is_approved: isApproved });
      decided(isApproved);
    } catch (error) {
      fill(outcome, trouble(error));
      actions.inert = false;
    }
  }
  const actions = h(
    "div",
    "actions",
    button("Approve", () => decide(true), "primary"),
    button("Reject", () => decide(false)),
  );
  return h("div", "question", h("pre", "code", question), actions, outcome);
}

/** @param {Approval} approval */
function waitingCard(approval) {
  const body = h("div");
  const form = approvalForm(approval, (isApproved) =>
    fill(
      body,
      isApproved ? notice("good", "Approved. The call runs when it is repeated.") : notice("warn", "Rejected."),
    ),
  );
  const asked = h("span", "aside", new Date(approval.asked_at * 1000).toLocaleString());
  return card(`Approval ${approval.id}`, asked, fill(body, form));
}

/** @returns {import("./types.js").View} */
export function approvalsView() {
  const list = h("div", "stack");
  // The list changes only on request, so no other call can slide under a pointer that is about to click.
  async function show() {
    /** @type {Approval[]} */
    const waiting = await api("approvals");
    fill(list, ...waiting.map(waitingCard), waiting.length === 0 && placeholder("No call is waiting."));
  }
  const top = heading("", "Approvals", "Calls that wait for a person, from this page and from any other command.");
  const refresh = button("Refresh", () => show().catch((error) => fill(list, trouble(error))));
  return { element: h("div", "page narrow", top, h("div", "actions", refresh), list), show };
}
