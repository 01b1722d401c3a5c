import assert from "node:assert/strict";

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "another process's call is approved from the list"({ page, shell, open, press, sees }) {
    const order = `greentic call shop create_order --args '{"sku":"piano","quantity":2}' --bindings bindings.yaml`;
    await assert.rejects(shell(order), /approval/);
    await open("Approvals");
    await sees(page.locator("main"), '"quantity": 2');
    await press("Approve");
    await sees(page.locator("main"), "Approved.");
    await shell(order);
  },
};
