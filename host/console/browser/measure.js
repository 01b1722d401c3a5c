// Measures how fast the page opens and answers keys with 10,000 tools and 100,000 audit entries.
// It prints figures and judges nothing.
//
//   npm --prefix host/console/browser run measure -- target/release/greentic

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { writeAuditLog } from "./audit-log.js";
import { launch } from "./harness.js";
import { WIDE } from "./inspect.js";
import { newProject } from "./project.js";
import { description, operation } from "./sources.js";

const VERBS = "get list create update delete archive export approve assign search".split(" ");
const NOUNS = "invoice customer order ticket project message report device payment contract".split(" ");
const PARTS = "comment label owner note status file event limit address history".split(" ");
const APIS = "billing support sales stock people legal fleet mail audit travel".split(" ");
const QUERIES = ["remove a comment from an invoice", "list_ticket_his", "who owns the fleet's devices"];
/** The last is in the oldest entry alone, so it takes a search of the whole log. */
const AUDIT_QUERIES = ["void_invoice", "support__*", "archive"];
/** A quick typist. */
const KEY_PAUSE_MS = 80;
const OPENINGS = 5;

/** @param {string} api One of 1,000 tools. Nothing is granted, so nothing is ever sent to its origin. */
function describeApi(api) {
  const parameters = ["id", "since", "owner"].map((name) => ({ name, in: "query", schema: { type: "string" } }));
  const path = (/** @type {string[]} */ [verb, noun, part]) => {
    const summary = `Lets you ${verb} the **${part}** of one ${noun} in ${api}. The change shows in its history at once.`;
    return [`/${noun}/${part}/${verb}`, { post: operation(`${verb}_${noun}_${part}`, summary, { parameters }) }];
  };
  const names = VERBS.flatMap((verb) => NOUNS.flatMap((noun) => PARTS.map((part) => [verb, noun, part])));
  return description("http://127.0.0.1:9", Object.fromEntries(names.map(path)));
}

/** It runs in the page, before the page's own scripts. Each time is taken once the next frame has been drawn. */
function instrument() {
  /** @type {Record<string, number[]>} */
  const times = { opened: [], echoed: [], answered: [] };
  Reflect.set(window, "times", times);
  /** @param {number[]} list @param {number} since */
  const afterFrame = (list, since) =>
    requestAnimationFrame(() => setTimeout(() => list.push(performance.now() - since)));
  /** @type {number[]} */
  const unanswered = [];
  let isOpen = false;
  addEventListener("keydown", ({ timeStamp }) => {
    afterFrame(times.echoed, timeStamp);
    unanswered.push(timeStamp);
  });
  new MutationObserver((changes) => {
    if (
      !isOpen &&
      (isOpen = !!document.querySelector(".items a") && !!document.querySelector("main form, .split.wide"))
    ) {
      afterFrame(times.opened, 0);
    }
    // The count under the list is written with each new result.
    const isAnswer = changes.some(({ target }) => target.nodeName === "FOOTER");
    if (isAnswer) unanswered.splice(0).forEach((since) => afterFrame(times.answered, since));
  }).observe(document, { childList: true, subtree: true });
}

/** @param {string} what @param {number[]} times */
function report(what, times) {
  const sorted = times.toSorted((a, b) => a - b).map(Math.round);
  const spread = sorted.length > 1 ? `, slowest of ${sorted.length}: ${sorted.at(-1)} ms` : "";
  console.log(`${what}: ${sorted[sorted.length >> 1]} ms${spread}`);
}

const root = mkdtempSync(join(tmpdir(), "greentic-console-"));
const project = newProject(resolve(process.env.INIT_CWD ?? "", process.argv[2]), root, "measure");
const browser = await launch();
try {
  APIS.forEach((api) => project.write(`${api}.json`, describeApi(api)));
  writeAuditLog(project.write, 100_000);
  const host = project.newConsole(APIS.map((api) => `${api}.json`));
  const context = await browser.newContext({ viewport: WIDE });
  context.setDefaultTimeout(300_000);
  await context.addInitScript(instrument);
  const page = await context.newPage();
  const timesOf = (/** @type {string} */ name) => page.evaluate((key) => Reflect.get(window, "times")[key], name);

  async function open() {
    await page.goto("about:blank");
    await page.goto(host.address);
    await page.waitForFunction(() => Reflect.get(window, "times").opened.length > 0);
    await page.getByText("10,000 tools").waitFor();
    return timesOf("opened");
  }

  await host.start();
  report("Opening, the first time that the descriptions are seen", await open());
  await host.stop();
  await host.start();
  report("Opening, right after a start", await open());
  // The index is built once after a start, and until then the page shows plain matches.
  await Promise.all([page.waitForResponse(/tools\/search/), page.getByRole("searchbox").fill("invoice")]);
  const openings = [];
  for (let turn = 0; turn < OPENINGS; turn++) openings.push(...(await open()));
  report("Opening again", openings);
  const listing = () => performance.getEntriesByName(`${location.origin}/api/tools`).map((entry) => entry.duration);
  report("  of which the request for the tools", await page.evaluate(listing));

  for (const query of QUERIES) {
    await page.getByRole("searchbox").fill("");
    await page.keyboard.type(query, { delay: KEY_PAUSE_MS });
    await sleep(1000);
    console.log(`  "${query}" finds ${await page.locator(".items b").first().innerText()}`);
  }
  report("From a key to its letter", await timesOf("echoed"));
  report("From a key to its results", await timesOf("answered"));

  const activityOpenings = [];
  for (let turn = 0; turn < OPENINGS; turn++) {
    await page.goto("about:blank");
    await page.goto(`${host.origin}/#/activity`);
    await page.waitForFunction(() => Reflect.get(window, "times").opened.length > 0);
    activityOpenings.push(...(await timesOf("opened")));
  }
  report("Opening Activity", activityOpenings);
  for (const query of AUDIT_QUERIES) {
    await page.getByRole("searchbox").fill("");
    const isAnswer = (/** @type {import("playwright-core").Response} */ reply) =>
      reply.url().endsWith("/audit") && reply.request().postDataJSON().tool === query;
    const answered = page.waitForResponse(isAnswer).then(() => performance.now());
    await page.keyboard.type(query, { delay: KEY_PAUSE_MS });
    const typed = performance.now() - KEY_PAUSE_MS;
    report(`  From the last key of "${query}" to its entries`, [(await answered) - typed]);
  }
  report("From a key to its letter, in Activity", await timesOf("echoed"));
} finally {
  await Promise.all([browser.close(), project.close()]);
  rmSync(root, { recursive: true, force: true });
}
