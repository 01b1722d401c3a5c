// Finding a tool, calling it, and taking the call elsewhere.

import assert from "node:assert/strict";
import { once } from "node:events";

import { json } from "../servers.js";
import { description, operation, reports } from "../sources.js";

/** @type {import("../harness.js").Setup} */
export const setup = ({ write, servers, args }) => {
  write("reports.json", reports(servers.origin, 1000));
  return args;
};

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "one of a thousand tools is found and run by keyboard, and its denial is explained"({
    page,
    card,
    sees,
    tabTo,
  }) {
    await sees(page.locator("footer"), "1,005 tools");
    await page.keyboard.press("/");
    await page.keyboard.type("REGION 987");
    await page.keyboard.press("ArrowDown");
    await page.locator(".items :focus").getByText("report_987").waitFor();
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: "report_987" }).waitFor();
    await tabTo(page.getByRole("button", { name: "Run", exact: true }));
    await page.keyboard.press("Enter");
    await sees(card("Result"), "--allow-net http://localhost");
    await sees(card("Trace"), "denied");
  },

  async "search is ranked, and also finds half a word"({ page, choose, sees }) {
    // No tool has these words as they are typed.
    await choose("add orders", "create_order");
    await choose("get_acc", "get_account");
    await page.getByRole("searchbox").fill("zebra");
    await sees(page.locator("main"), "Nothing matches.");
  },

  async "a retry shows in the waterfall, and an echoed key is masked"({
    page,
    servers,
    choose,
    field,
    card,
    press,
    sees,
    inspect,
  }) {
    await choose("get_stock");
    servers.outages = 1;
    await field("sku").fill("kettle");
    await page.keyboard.press("Enter");
    await sees(card("Result"), "Rotterdam");
    await card("Trace").locator(".call.done > summary").click();
    await sees(card("Trace"), "Attempt 1 ended in tool_error");
    assert.deepEqual(await card("Trace").locator(".http .badge").allTextContents(), ["503", "200"]);
    await sees(card("Schema"), "The product's stock code.");
    await inspect("tool");
    await choose("get_account");
    await press("Run");
    await sees(card("Result"), "[secret]");
  },

  async "the form, its JSON, the copied command and the copied node all send the same request"(session) {
    const { page, servers, choose, field, card, press, sees, write, shell } = session;
    const sku = "it's {{in.x}} $HOME";
    await choose("create_order");
    await field("sku").fill(sku);
    await field("quantity").fill("9007199254740993");
    await field("shipping").selectOption("express");
    await page.locator("summary", { hasText: "address" }).click();
    await field("address.city").fill("Malmö");
    await press("Add item to tags");
    await page.keyboard.type("in.sku");
    await press("JSON");
    assert.match(await page.getByRole("textbox", { name: "JSON" }).inputValue(), /"quantity": 9007199254740993,/);
    await press("Form");
    await press("Run");
    await sees(card("Result"), "9007199254740993");
    await press("Flow node");
    await sees(card("Use it"), "mcp.exec");
    const node = await card("Use it").locator("pre").innerText();
    write("copied.ygtc", `id: copied\ntype: job\nnodes:\n${node.replace(/^/gm, "  ")}`);
    await shell("greentic run copied.ygtc --component inventory=shop --bindings bindings.yaml");
    await press("Shell");
    await card("Use it").getByRole("button", { name: "Copy" }).click();
    await sees(card("Use it"), "Copied");
    await shell(`unset GREENTIC_HOME; ${await page.evaluate(() => navigator.clipboard.readText())}`);
    const [first, ...others] = servers.orders;
    assert.deepEqual(others, [first, first]);
    assert.match(first, /"quantity":9007199254740993/);
    assert.deepEqual(
      { ...JSON.parse(first), quantity: 0 },
      { sku, quantity: 0, shipping: "express", address: { city: "Malmö" }, tags: ["in.sku"] },
    );
  },

  async "a double click, a second press and a held key each send one request"({ page, servers, card, field, sees }) {
    const [run, before] = [page.getByRole("button", { name: "Run", exact: true }), servers.orders.length];
    const isDone = () => card("Result").getByText("ok", { exact: true }).waitFor();
    // The first call has ended by the time of the second click.
    await run.click();
    await isDone();
    await run.hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await field("sku").focus();
    await page.keyboard.down("Enter");
    await isDone();
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    await isDone();
    assert.equal(servers.orders.length, before + 2);

    servers.holdOrders = true;
    await Promise.all([once(servers.events, "held"), run.dblclick()]);
    await field("sku").press("Enter");
    await page.keyboard.press("Control+Enter");
    servers.events.emit("release");
    await sees(card("Result"), "confirmed");
    assert.equal(servers.orders.length, before + 3);
  },

  async "cancelling a call ends its request, and its trace says cancelled"({ servers, press, card }) {
    await Promise.all([once(servers.events, "held"), press("Run")]);
    await Promise.all([once(servers.events, "abandoned"), press("Cancel")]);
    await card("Trace").locator(".call.cancelled").waitFor();
    servers.holdOrders = false;
  },

  async "a call that needs approval is rejected, and then approved"({ servers, field, press, card, sees, inspect }) {
    const before = servers.orders.length;
    await field("sku").fill("piano");
    await press("Run");
    await sees(card("Result"), '"sku": "piano"');
    await sees(card("Result"), '"quantity": 9007199254740993');
    await inspect("approval");
    await press("Reject");
    await sees(card("Result"), "denied");
    assert.equal(servers.orders.length, before);
    await press("Run");
    await press("Approve");
    await card("Result").getByText("ok", { exact: true }).waitFor();
    assert.equal(servers.orders.length, before + 1);
  },

  async "the copied command goes where MCP_BASE_URL sent the console's call"(session) {
    const { page, host, servers, write, shell, choose, press, card, sees } = session;
    let requests = 0;
    servers.routes.set("staging", (_, response) => json(response, { request: ++requests }));
    write("ping.json", description(`${servers.origin}/real`, { "/ping": { get: operation("ping", "Answers.") } }));
    await host.stop();
    const args = ["ping.json", "--allow-net", servers.origin, "--allow-env", "MCP_BASE_URL"];
    await host.start({ args, env: { MCP_BASE_URL: `${servers.origin}/staging` } });
    await page.goto(host.address);
    await sees(page.locator("footer"), /^1 tool$/);
    await choose("ping");
    await press("Run");
    await sees(card("Result"), '"request"');
    await sees(card("Use it"), "greentic call");
    assert.match(await shell(await card("Use it").locator("pre").innerText()), /"request": ?2/);
  },
};
