// Running a flow: its graph, its questions and its agents.

import assert from "node:assert/strict";
import { once } from "node:events";

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "a flow asks its question, and each node is lit as it runs"({
    page,
    servers,
    open,
    choose,
    press,
    field,
    card,
    sees,
    inspect,
  }) {
    const lit = (/** @type {string} */ state) => page.locator(`.graph .node.${state} .id`);
    servers.holdOrders = true;
    await open("Flows");
    await choose("restock");
    await press("Run");
    await card("Result").getByText("Which product?").waitFor();
    await sees(card("Result"), "Answering it approves nothing.");
    await sees(lit("waiting"), "ask");
    await page.keyboard.type("kettle");
    await Promise.all([once(servers.events, "held"), page.keyboard.press("Enter")]);
    await sees(lit("running"), "order");
    assert.deepEqual(await lit("done").allTextContents(), ["ask", "stock"]);
    servers.holdOrders = false;
    servers.events.emit("release");
    await sees(card("Result"), "Ordered 20 more");

    servers.outages = 1;
    await field("sku").fill("kettle");
    await press("Run");
    await sees(card("Trace"), "1 retry");
    await card("Trace").locator(".flow.done").waitFor();
    assert.deepEqual(await lit("done").allTextContents(), ["ask", "stock", "order", "report"]);
    await sees(card("Result"), "Ordered 20 more");
    await inspect("flow");
  },

  async "an agent's calls stand beside its reply"({ choose, field, press, card, sees }) {
    await choose("assistant");
    await field("question").fill("Are we short of kettles or teapots?");
    await press("Run");
    await sees(card("Agent answer"), "Both are running low: 3 kettles and 3 teapots are left in Rotterdam.");
    const calls = await card("Agent answer").locator("summary code").allTextContents();
    assert.deepEqual(calls.sort(), ['{"sku":"kettle"}', '{"sku":"teapot"}']);
  },
};
