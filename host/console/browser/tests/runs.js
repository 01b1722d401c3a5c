import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";

/** @type {Awaited<ReturnType<typeof serve>>} */
let server;

/** @param {import("../harness.js").Session} session */
async function serve({ start }) {
  const child = start(["serve", "shop", "--bindings", "bindings.yaml", "--http", "0"]);
  let origin = "";
  for await (const line of createInterface(child.stderr)) {
    origin = /listening on (http:\/\/[^/]+)/.exec(line)?.[1] ?? "";
    if (origin) break;
  }
  child.stderr.resume();
  return {
    kill: () => Promise.all([once(child, "exit"), child.kill("SIGKILL")]),
    /** Starts a run, and opens it in the page. @param {import("playwright-core").Page} page @param {object} input */
    async run(page, input) {
      const headers = { accept: "application/json", "content-type": "application/json", prefer: "respond-async" };
      const reply = await fetch(`${origin}/flows/restock`, { method: "POST", headers, body: JSON.stringify(input) });
      const { session_id } = /** @type {{ session_id: string }} */ (await reply.json());
      await page.locator(`.items a[href$="${session_id}"]`).click();
      await page.getByText(session_id).waitFor();
    },
  };
}

/** @param {import("playwright-core").Page} page @param {string} state */
const stands = (page, state) => page.locator(".heading").getByText(state, { exact: true }).waitFor();

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "a run is answered by keyboard, its call approved, and its result shown"(session) {
    const { page, open, field, tabTo, press, sees, card, inspect } = session;
    server = await serve(session);
    await open("Runs");
    await server.run(page, {});
    await stands(page, "waiting for an answer");
    await tabTo(field("sku"));
    await page.keyboard.type("piano");
    await page.keyboard.press("Enter");
    await stands(page, "waiting for approval");
    await press("Approve");
    await stands(page, "finished");
    await sees(card("Result"), "Ordered 20 more");
    await inspect("run");
  },

  async "a run is cancelled, and leaves the open ones"({ page, press, sees }) {
    await server.run(page, {});
    await stands(page, "waiting for an answer");
    await press("Cancel the run");
    await page.getByRole("dialog").getByRole("button", { name: "Cancel the run" }).click();
    await stands(page, "cancelled");
    await press("Open");
    await sees(page.locator(".chooser footer"), "0 runs");
  },

  async "a write that a crash left in doubt is not repeated without a decision"(session) {
    const { page, servers, press, inspect } = session;
    servers.holdOrders = true;
    const held = once(servers.events, "held");
    await server.run(page, { sku: "kettle" });
    await held;
    await server.kill();
    await stands(page, "interrupted");
    server = await serve(session);
    await stands(page, "held");
    await inspect("run-held");
    await press("Resume");
    await page.getByLabel(/^Decision for write/).selectOption("done");
    await page.getByLabel(/^Result of write/).fill('{"eta_days": 9}');
    await press("Resume");
    await page.getByText("due in 9 days").waitFor();
    assert.equal(servers.orders.filter((order) => order.includes("kettle")).length, 1);
  },
};
