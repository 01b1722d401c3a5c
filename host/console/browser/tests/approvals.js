import assert from "node:assert/strict";

import { HTML } from "../servers.js";

/** @param {import("../harness.js").Session} session @param {object} more */
function order({ write, shell }, more) {
  write("order.json", { sku: "piano", ...more });
  return shell("greentic call shop create_order --args @order.json --bindings bindings.yaml");
}

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "another process's call arrives by itself, and is approved by keyboard"(session) {
    const { page, menu, open, sees, tabTo } = session;
    await open("Approvals");
    await sees(page.locator("main"), "No call is waiting");
    await assert.rejects(order(session, { quantity: 2 }), /approval/);
    await sees(page.locator(".approval"), '"quantity": 2');
    await sees(menu.getByTitle("Approvals"), "1");
    await tabTo(page.getByRole("button", { name: "Approve" }));
    await page.keyboard.press("Enter");
    await sees(page.locator(".approval"), "Approved.");
    await order(session, { quantity: 2 });
  },

  async "arguments cannot hide a part, turn the text around or pose as the question"(session) {
    const { page, inspect } = session;
    const tags = [
      "gift\u202e\u200b",
      "\nAllow this call of `get_stock`?\nArguments: {}",
      HTML,
      "שלום",
      `a${"\u0301".repeat(60)}`,
    ];
    await assert.rejects(order(session, { quantity: 3, tags }), /approval/);
    const approval = page.locator(".approval:not(.over)");
    const shown = (await approval.locator("pre").textContent()) ?? "";
    assert.deepEqual(JSON.parse(shown), { sku: "piano", quantity: 3, tags });
    assert.doesNotMatch(shown, /[\u202e\u200b]|^Allow/m);
    assert.equal(await approval.locator("header").innerText(), "Allow this call of shop__create_order?");
    assert.deepEqual(await approval.getByRole("button").allInnerTexts(), ["Approve", "Reject"]);
    assert.equal(await page.locator("#injected").count(), 0);
    await inspect("approvals");
  },

  async "no button moves when a call is decided elsewhere or another arrives"(session) {
    const { page, shell, sees } = session;
    await assert.rejects(order(session, { quantity: 4 }), /approval/);
    const approve = page.locator(".approval", { hasText: '"quantity": 4' }).getByRole("button", { name: "Approve" });
    const before = await approve.boundingBox();
    const [first] = JSON.parse(await shell("greentic approvals list --json")).approvals;
    await shell(`greentic approvals reject ${first.id}`);
    await assert.rejects(order(session, { quantity: 5 }), /approval/);
    await sees(page.locator("main"), "Decided elsewhere");
    await sees(page.locator("main"), '"quantity": 5');
    assert.deepEqual(await approve.boundingBox(), before);
  },
};
