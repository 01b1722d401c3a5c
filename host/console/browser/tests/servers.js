import assert from "node:assert/strict";

import { TOKEN } from "../servers.js";

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "a server is registered once, and only where the operator allowed it"({
    page,
    servers,
    open,
    field,
    press,
    card,
    sees,
  }) {
    await open("Servers");
    await field("name").fill("remote");
    await field("token").fill(TOKEN);
    await field("endpoint").fill(`${servers.origin.replace("127.0.0.1", "localhost")}/mcp`);
    await press("Register");
    await sees(card("Register a server"), "MCP servers must be on a public internet address");
    await field("endpoint").fill(`${servers.origin}/mcp`);
    await open("Tools");
    await open("Servers");
    let requests = 0;
    page.on("request", (request) => request.url().endsWith("server/add") && requests++);
    await page.getByRole("button", { name: "Register" }).dblclick();
    await sees(card("Register a server"), "Registered remote, which has 2 tools");
    assert.equal(requests, 1);
  },

  async "a server is tested and refreshed, and another tab sees its new tool"({
    page,
    host,
    servers,
    press,
    card,
    sees,
    inspect,
  }) {
    const tab = await page.context().newPage();
    await tab.goto(host.origin);
    await sees(tab.locator("footer"), "10 tools");
    await press("Test");
    await sees(card("Known servers"), "2 tools");
    servers.remoteTools.push({ name: "newcomer", inputSchema: { type: "object" } });
    await press("Refresh");
    await sees(card("Known servers"), "3 tools");
    await sees(tab.locator("footer"), "11 tools");
    await tab.close();
    await inspect("servers");
  },

  async "an edit keeps the token only while the endpoint stays"({ page, servers, field, press, card, sees, tabTo }) {
    await tabTo(page.getByRole("link", { name: "Edit", exact: true }));
    await page.keyboard.press("Enter");
    await card("Edit remote").waitFor();
    await page.keyboard.press("Enter");
    await sees(page.locator(".toasts"), "Saved remote");
    await page.getByRole("link", { name: "Edit", exact: true }).click();
    await card("Edit remote").waitFor();
    await field("endpoint").fill(`${servers.origin}/mcp/moved`);
    await press("Save");
    await sees(card("Edit remote"), "401");
    await field("token").fill(TOKEN);
    await press("Save");
    await sees(card("Known servers"), "/mcp/moved");
  },

  async "a removed server takes its token and its tools with it"({ page, open, card, sees, shell }) {
    assert.equal((await shell("greentic secret list")).match(/server\.remote/g)?.length, 1);
    await card("Known servers").getByRole("button", { name: "Remove" }).click();
    await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
    await sees(card("Known servers"), "No servers yet");
    assert.doesNotMatch(await shell("greentic secret list"), /remote/);
    await open("Tools");
    await sees(page.locator("footer"), "8 tools");
  },
};
