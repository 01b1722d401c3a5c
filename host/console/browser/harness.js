// What a file of tests is given: a project, a mock server, a console on them, and a page that has it open.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { chromium } from "playwright-core";

import { WIDE, inspect } from "./inspect.js";
import { newProject } from "./project.js";
import { KEY, TOKEN, startServers } from "./servers.js";
import { writeSources } from "./sources.js";

/** @typedef {import("playwright-core").Locator} Locator */
/** @typedef {import("playwright-core").Page} Page */
/** @typedef {Awaited<ReturnType<typeof openSession>>["session"]} Session */
/** @typedef {Record<string, (session: Session) => Promise<void>>} Tests They run in order. */
/**
 * @callback Setup Writes more files before the console starts, and returns its arguments.
 * @param {ReturnType<typeof newProject> & { servers: Awaited<ReturnType<typeof startServers>>, args: string[] }} given
 * @returns {string[] | Promise<string[]>}
 */

const TIMEOUT_MS = Number(process.env.CONSOLE_TIMEOUT_MS ?? 60_000);
const MAX_TABS = 80;

/** Takes the browser from CHROMIUM or the PATH. */
export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  // The browser is kept from looking up any name, so that it calls nobody of its own accord.
  return chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
}

/**
 * Answers for the page's files from `folder`, under the console's own headers.
 * @param {import("playwright-core").BrowserContext} context
 * @param {string} origin
 * @param {string} folder
 */
async function serveFromDisk(context, origin, folder) {
  const own = [...(await fetch(origin)).headers].filter(([name]) => !["content-type", "content-length"].includes(name));
  await context.route(/^http:\/\/127\.0\.0\.1:\d+\/([\w-]+\.(js|css|svg))?$/, (route) => {
    const name = new URL(route.request().url()).pathname.slice(1) || "index.html";
    return route.fulfill({ path: join(folder, name), headers: Object.fromEntries(own) });
  });
}

/** @param {Page} page */
export function gestures(page) {
  /** @param {Locator} target */
  async function tabTo(target) {
    await target.waitFor();
    for (let presses = 0; presses < MAX_TABS; presses++) {
      if (await target.evaluate((element) => element === document.activeElement)) return;
      await page.keyboard.press("Tab");
    }
    assert.fail(`Tab does not reach ${target}`);
  }
  const menu = page.getByRole("navigation", { name: "Sections" });
  return {
    page,
    menu,
    tabTo,
    card: (/** @type {string} */ name) => page.getByRole("region", { name, exact: true }),
    field: (/** @type {string} */ name) => page.locator(`main [name="${name}"]`),
    press: (/** @type {string} */ name) => page.getByRole("button", { name, exact: true }).click(),
    /** @param {Locator} place @param {string | RegExp} text */
    sees: (place, text) => place.getByText(text).first().waitFor(),
    /** @param {string} name A section. */
    async open(name) {
      await menu.getByTitle(name, { exact: true }).click();
      await page.waitForFunction((title) => document.title.includes(`${title} · greentic`), name);
    },
    /** @param {string} words Searched for in a list. @param {string} title Of the first hit. */
    async choose(words, title = words) {
      await page.locator(".chooser footer:not(:empty)").waitFor();
      await page.getByRole("searchbox").fill(words);
      await page.keyboard.press("Enter");
      await page.locator(".page:not([inert])").getByRole("heading", { level: 1, name: title, exact: true }).waitFor();
      await page.getByRole("searchbox").fill("");
    },
  };
}

/**
 * @param {import("playwright-core").Browser} browser
 * @param {{ greentic: string, root: string, name: string, screenshots: string, pageFolder?: string }} place
 * @param {Setup} [setup]
 */
export async function openSession(browser, { greentic, root, name, screenshots, pageFolder }, setup) {
  const [project, servers] = [newProject(greentic, root, name), await startServers()];
  // Otherwise the marketplace would search the public indexes.
  project.env.GREENTIC_INDEX = `${servers.origin}/index`;
  const args = writeSources(project.write, servers.origin);
  await project.shell(`echo ${KEY} | greentic secret set shop`);
  const host = project.newConsole((await setup?.({ ...project, servers, args })) ?? args);
  await host.start();

  const context = await browser.newContext({ viewport: WIDE, permissions: ["clipboard-read", "clipboard-write"] });
  context.setDefaultTimeout(TIMEOUT_MS);
  if (pageFolder) await serveFromDisk(context, host.origin, pageFolder);
  /** @type {Record<"faults" | "findings" | "foreign" | "replies", string[]>} */
  const { faults, findings, foreign, replies } = { faults: [], findings: [], foreign: [], replies: [] };
  const origins = new Set();
  context.on("weberror", (failure) => faults.push(failure.error().stack ?? failure.error().message));
  context.on("console", (line) => {
    if (line.type() === "error" && !line.text().startsWith("Failed to load")) faults.push(line.text());
  });
  context.on("request", (request) => {
    const url = new URL(request.url());
    if (url.protocol !== "data:" && !origins.add(host.origin).has(url.origin)) foreign.push(url.href);
  });
  context.on("response", async (response) => {
    if (response.url().includes("/api/")) replies.push(await response.text().catch(() => ""));
  });
  const page = await context.newPage();
  await page.goto(host.address);
  await page.getByRole("heading", { level: 1 }).waitFor();

  const session = {
    ...project,
    ...gestures(page),
    servers,
    host,
    /** The page's errors so far. A test that causes one on purpose takes it out. */
    faults,
    /** The requests to other origins so far, likewise. */
    foreign,
    /** @param {string} state Names the screenshots. A finding fails the file at its end, so one run shows them all. */
    async inspect(state) {
      findings.push(...(await inspect(page, join(screenshots, state))).map((finding) => `${state}, ${finding}`));
    },
  };
  return {
    session,
    async checkHygiene() {
      assert.ok(findings.length === 0, findings.join("\n"));
      assert.deepEqual([faults, foreign], [[], []]);
      assert.ok(replies.length > 0);
      assert.deepEqual(
        replies.filter((reply) => reply.includes(KEY) || reply.includes(TOKEN)),
        [],
      );
    },
    close: () => Promise.all([context.close(), project.close()]),
  };
}
