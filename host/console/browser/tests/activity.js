import assert from "node:assert/strict";
import { once } from "node:events";

import { writeAuditLog } from "../audit-log.js";
import { mcpClient } from "../client.js";
import { HTML } from "../servers.js";

/** @type {Awaited<ReturnType<typeof mcpClient>>} */
let client;

/** @type {import("../harness.js").Setup} */
export const setup = ({ write, args }) => {
  writeAuditLog(write, 450);
  return args;
};

/** @param {import("playwright-core").Page} page @param {string} name */
const row = (page, name) => page.getByRole("group", { name: "Calls" }).getByRole("link", { name });

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "a client's read appears as it is made, with its waterfall and without the key"({
    page,
    open,
    start,
    card,
    sees,
  }) {
    await open("Activity");
    client = await mcpClient(start, ["shop", "--bindings", "bindings.yaml"]);
    await client.call("shop__get_account", {});
    await sees(card("Servers being watched"), "greentic serve shop");
    await row(page, "shop__get_account").click();
    await card("Trace").locator(".span.call summary").click();
    await sees(card("Trace"), "[secret]");
  },

  async "a write is followed while it runs, and listed once with its audit entry"({
    page,
    servers,
    card,
    sees,
    inspect,
  }) {
    servers.holdOrders = true;
    const held = once(servers.events, "held");
    const order = client.call("shop__create_order", { sku: HTML, quantity: 2 });
    await held;
    await row(page, "shop__create_order running").click();
    await card("Trace").locator(".span.http.running").waitFor();
    servers.holdOrders = false;
    servers.events.emit("release");
    await order;
    await sees(card("Audit entry"), "allowed");
    await row(page, "shop__create_order ok").waitFor();
    await page.waitForResponse(
      async (reply) =>
        reply.url().endsWith("/audit") && !!reply.request().postDataJSON().since && !reply.request().postDataJSON().id,
    );
    assert.equal(await row(page, "shop__create_order").count(), 1);
    assert.equal(await page.locator("#injected").count(), 0);
    await inspect("activity-call");
  },

  async "a call that needs approval waits in Activity"({ page, open, sees, press, inspect, servers }) {
    await open("Activity");
    await client.call("shop__create_order", { sku: "piano", quantity: 1 });
    await row(page, "needed approval").waitFor();
    await sees(page.locator(".approval"), '"piano"');
    await inspect("activity");
    await press("Approve");
    await sees(page.locator(".approval"), "Approved.");
    await client.call("shop__create_order", { sku: "piano", quantity: 1 });
    assert.match(servers.orders.at(-1) ?? "", /piano/);
  },

  async "the log is searched by tool, caller and outcome, by keyboard alone"({ page, tabTo, sees, card }) {
    const tally = page.locator(".chooser footer");
    await page.keyboard.press("/");
    await page.keyboard.type("invoice");
    await tabTo(page.getByRole("combobox", { name: "Caller" }));
    await page.keyboard.type("ann");
    await tabTo(page.getByRole("combobox", { name: "Outcome" }));
    await page.keyboard.type("Not");
    // Of the entries that failed, numbers 57 and 257 are ann's calls of an invoice's tool.
    await sees(tally, /^2 calls/);
    await tabTo(row(page, "billing__void_invoice").first());
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await sees(card("Audit entry"), /^57$/);
    await sees(card("Trace"), "No waterfall was kept");
  },

  async "scrolling reaches the oldest entry, and its address opens it again"({ page, sees, card }) {
    await page.getByRole("searchbox").fill("");
    await page.getByRole("combobox", { name: "Caller" }).fill("");
    await page.getByRole("combobox", { name: "Outcome" }).selectOption("");
    await sees(page.locator(".chooser footer"), "and older ones");
    await page.locator('.calls [tabindex="0"]').focus();
    while (!(await row(page, "archive__purge").isVisible())) await page.keyboard.press("End", { delay: 50 });
    await row(page, "archive__purge").click();
    await page.reload();
    await sees(card("Audit entry"), "archive__purge");
  },
};
