// Uses the console in headless Chromium as a person would. Usage: node drive.js GREENTIC SCREENSHOT_FOLDER
// It writes its sources into the working folder, and takes the browser from CHROMIUM or the PATH.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

import { chromium } from "playwright-core";

import { HTML, KEY, TOKEN, startServers } from "./servers.js";
import { writeSources } from "./sources.js";

const [greentic, screenshots] = process.argv.slice(2);
const env = {
  ...process.env,
  GREENTIC_STORE_KEY: randomBytes(32).toString("hex"),
  PATH: `${dirname(greentic)}:${process.env.PATH}`,
};
const shell = async (/** @type {string} */ command) =>
  (await promisify(execFile)("sh", ["-c", command], { env })).stdout;

const servers = await startServers();
const host = spawn(greentic, ["console", ...writeSources(servers.origin)], {
  env,
  stdio: ["ignore", "inherit", "pipe"],
});
process.on("exit", () => host.kill());
const [greeting] = await once(createInterface(host.stderr), "line");
const address = /^Open (\S+)/.exec(greeting)?.[1] ?? assert.fail(greeting);

const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
// The browser is kept from looking up any name, so that it calls nobody of its own accord.
const browser = await chromium.launch({
  executablePath,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage({
  viewport: { width: 1360, height: 900 },
  permissions: ["clipboard-read", "clipboard-write"],
});
page.setDefaultTimeout(120_000);

/** @type {Record<"faults" | "requested" | "replies", string[]>} */
const { faults, requested, replies } = { faults: [], requested: [], replies: [] };
page.on("pageerror", (error) => faults.push(error.message));
page.on(
  "console",
  (line) => line.type() === "error" && !line.text().startsWith("Failed to load") && faults.push(line.text()),
);
page.on("request", (request) => requested.push(request.url()));
page.on("response", async (response) => replies.push(await response.text().catch(() => "")));

const card = (/** @type {string} */ name) => page.getByRole("region", { name, exact: true });
const press = (/** @type {string} */ name) => page.getByRole("button", { name, exact: true }).click();
const open = (/** @type {string} */ name) => page.getByRole("navigation", { name: "Sections" }).getByText(name).click();
const field = (/** @type {string} */ name) => page.locator(`[name="${name}"]`);
/** @param {import("playwright-core").Locator} place @param {string} text */
const sees = (place, text) => place.getByText(text).first().waitFor();

/** @param {string} words @param {string} title */
async function choose(words, title = words) {
  await page.getByRole("searchbox").fill(words);
  await page.locator(".items a").first().click();
  await page.getByRole("heading", { level: 1, name: title, exact: true }).waitFor();
  await page.getByRole("searchbox").fill("");
}

/** @param {string} name */
async function shoot(name) {
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${screenshots}/${name}-${colorScheme}.png`, animations: "disabled" });
  }
}

/** @type {Record<string, () => Promise<void>>} In order, since each leaves the page as the next expects it. */
const steps = {
  async "without the token the page says where to get it"() {
    await page.goto(new URL(address).origin);
    await sees(page.locator("main"), "open the address that `greentic console` printed");
    await page.goto(address);
    await sees(page.locator("aside"), "1,005 tools");
    assert.doesNotMatch(page.url(), /token/);
  },

  async "a secret is set and never shown"() {
    await open("Secrets");
    await field("name").fill("shop");
    await field("value").fill(KEY);
    await page.keyboard.press("Enter");
    await sees(card("Stored secrets"), "store:shop");
    await sees(card("Set a secret"), "Stored shop");
    assert.equal(await field("value").inputValue(), "");
    await shoot("secrets");
  },

  async "one of a thousand tools is found and run by keyboard, and its denial is explained"() {
    await open("Tools");
    // A key press waits for nothing, and the view is drawn only after the click.
    await sees(page.locator("aside"), "1,005 tools");
    await page.keyboard.press("/");
    await page.keyboard.type("REGION 987");
    await sees(page.locator("aside"), "1 of 1,005 tools");
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await page.getByRole("heading", { name: "report_987" }).waitFor();
    for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await sees(card("Result"), "--allow-net http://localhost");
    await sees(card("Trace"), "denied");
    await shoot("denied");
  },

  async "a retry shows in the waterfall, and an echoed key is masked"() {
    await choose("get_stock");
    servers.outages = 1;
    await field("sku").fill("kettle");
    await page.keyboard.press("Enter");
    await sees(card("Result"), "Rotterdam");
    await card("Trace").locator(".call.done > summary").click();
    await sees(card("Trace"), "Attempt 1 ended in tool_error");
    assert.deepEqual(await card("Trace").locator(".http .badge").allTextContents(), ["503", "200"]);
    await shoot("tool");
    await choose("get_account");
    await press("Run");
    await sees(card("Result"), "[secret]");
  },

  async "the form, its JSON, the copied command and the copied node all send the same request"() {
    const sku = "it's {{in.x}} $HOME";
    await choose("create_order");
    await field("sku").fill(sku);
    await field("quantity").fill("many");
    await press("Run");
    await field("quantity").fill("9007199254740993");
    await field("shipping").selectOption("express");
    await page.locator("summary", { hasText: "address" }).click();
    await field("city").fill("Malmö");
    await field("tags").fill('["in.sku"]');
    await press("JSON");
    assert.match(await page.getByRole("textbox", { name: "JSON" }).inputValue(), /"quantity": 9007199254740993,/);
    await press("Form");
    await press("Run");
    await sees(card("Result"), "9007199254740993");
    await shoot("form");
    await sees(card("Use it"), "in.sku");
    await press("Flow node");
    const node = await card("Use it").locator("pre").innerText();
    writeFileSync("copied.ygtc", `id: copied\ntype: job\nnodes:\n${node.replace(/^/gm, "  ")}`);
    await shell("greentic run copied.ygtc --component inventory=shop --bindings bindings.yaml");
    await press("Shell");
    await card("Use it").getByRole("button", { name: "Copy" }).click();
    await sees(card("Use it"), "Copied");
    await shell(await page.evaluate(() => navigator.clipboard.readText()));
    const [first, ...others] = servers.orders;
    assert.deepEqual(others, [first, first]);
    assert.match(first, /"quantity":9007199254740993/);
    assert.deepEqual(
      { ...JSON.parse(first), quantity: 0 },
      { sku, quantity: 0, shipping: "express", address: { city: "Malmö" }, tags: ["in.sku"] },
    );
  },

  async "cancelling a call ends its request"() {
    servers.holdOrders = true;
    await Promise.all([once(servers.events, "held"), press("Run")]);
    await Promise.all([once(servers.events, "abandoned"), press("Cancel")]);
    await sees(card("Trace"), "cancelled");
  },

  async "a call that needs approval is rejected, and then approved"() {
    servers.holdOrders = false;
    const before = servers.orders.length;
    await press("Form");
    await field("sku").fill("piano");
    await press("Run");
    await sees(card("Result"), '"sku": "piano"');
    await sees(card("Result"), '"quantity": 9007199254740993');
    await shoot("approval");
    await press("Reject");
    await sees(card("Result"), "denied");
    assert.equal(servers.orders.length, before);
    await press("Run");
    await press("Approve");
    await card("Result").getByText("ok", { exact: true }).waitFor();
    assert.equal(servers.orders.length, before + 1);
  },

  async "another process's call is approved from the list"() {
    const order = `greentic call shop create_order --args '{"sku":"piano","quantity":2}' --bindings bindings.yaml`;
    await assert.rejects(shell(order), /approval/);
    await open("Approvals");
    await sees(page.locator("main"), '"quantity": 2');
    await shoot("approvals");
    await press("Approve");
    await sees(page.locator("main"), "Approved.");
    await shell(order);
    await press("Refresh");
    await sees(page.locator("main"), "No call is waiting.");
    servers.holdOrders = true;
  },

  async "a flow asks its question, and each node is lit as it runs"() {
    const lit = (/** @type {string} */ state) => page.locator(`.graph .node.${state} .id`);
    await open("Flows");
    await choose("restock");
    await press("Run");
    await card("Result").getByText("Which product?").waitFor();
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
    await page.setViewportSize({ width: 1360, height: 1040 });
    await shoot("flow");
  },

  async "an agent's calls stand beside its reply"() {
    await choose("assistant");
    await field("question").fill("Are we short of kettles or teapots?");
    await press("Run");
    await sees(card("Agent answer"), "Both are running low: 3 kettles and 3 teapots are left in Rotterdam.");
    const calls = await card("Agent answer").locator("summary code").allTextContents();
    assert.deepEqual(calls.sort(), ['{"sku":"kettle"}', '{"sku":"teapot"}']);
    await shoot("agent");
  },

  async "a server is registered only where the operator allowed it, then tested and refreshed"() {
    await open("Servers");
    await field("name").fill("remote");
    await field("token").fill(TOKEN);
    await field("endpoint").fill(`${servers.origin.replace("127.0.0.1", "localhost")}/mcp`);
    await press("Register");
    await sees(card("Register a server"), "MCP servers must be on a public internet address");
    await field("endpoint").fill(`${servers.origin}/mcp`);
    await press("Register");
    await sees(card("Register a server"), "Registered remote, which has 2 tools");
    await press("Test");
    await sees(card("Known servers"), "2 tools");
    servers.remoteTools.push("newcomer");
    await press("Refresh");
    await sees(card("Known servers"), "3 tools");
    await shoot("servers");
    await open("Tools");
    await sees(page.locator("aside"), "1,008 tools");
  },

  async "HTML in a tool's name, description, schema and result stays text"() {
    await choose("onerror", HTML);
    assert.equal(await page.locator(".description").textContent(), HTML);
    await card("Arguments").locator("select").selectOption(HTML);
    await press("Run");
    await sees(card("Result"), HTML);
    await card("Trace").locator(".call.done > summary").click();
    await sees(card("Trace").locator(".particulars"), HTML);
    await shoot("html");
    assert.equal(await page.locator("main :is(img, script, #injected)").count(), 0);
    assert.equal(await page.evaluate(() => "pwned" in window), false);
    await assert.rejects(
      page.evaluate(() => (document.body.innerHTML = "<b>")),
      /TrustedHTML/,
    );
    assert.match(faults.pop() ?? "", /TrustedHTML/);
    await choose("picture");
    await press("Run");
    await card("Result")
      .getByRole("img")
      .evaluate((/** @type {HTMLImageElement} */ image) => image.decode());
  },

  async "what a source asks for stands beside its grant and the doctor's findings"() {
    await open("Sources");
    await sees(card("shop"), "ApiKey from store:shop");
    await sees(card("reports"), "not granted");
    await sees(card("Doctor"), "`reports` asks to reach http://localhost");
    await shoot("sources");
  },

  async "traces outlast a reload of the page"() {
    await open("Traces");
    await page.reload();
    await choose("restock");
    await card("Trace").locator(".call > summary").last().click();
    await sees(card("Trace"), "confirmed");
    await shoot("traces");
    await page.setViewportSize({ width: 600, height: 900 });
    await shoot("narrow");
  },

  async "the page met no error, loaded nothing from elsewhere and was told no secret"() {
    assert.deepEqual(faults, []);
    assert.deepEqual(
      requested.filter((url) => !url.startsWith(new URL(address).origin) && !url.startsWith("data:")),
      [],
    );
    assert.ok(replies.some((reply) => reply.includes("[secret]")));
    assert.deepEqual(
      replies.filter((reply) => reply.includes(KEY) || reply.includes(TOKEN)),
      [],
    );
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    await step();
    console.log(`  ok: ${name}`);
  }
} catch (error) {
  await shoot("failure");
  console.error(error, faults, `\nsee ${screenshots}/failure-light.png`);
  process.exitCode = 1;
}
await browser.close();
process.exit();
