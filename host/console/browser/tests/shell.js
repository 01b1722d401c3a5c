// What all sections share: the menu, routes, the token, the theme and the connection.

import assert from "node:assert/strict";

import { gestures } from "../harness.js";
import { NARROW, WIDE } from "../inspect.js";

/** @param {import("../harness.js").Session} session */
async function sectionTitles({ menu }) {
  return menu.locator("a .label").allTextContents();
}

/** @param {import("playwright-core").Page} page */
const banner = (page) => page.getByRole("region", { name: "Connection" });

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "each section can be read in both themes and at both widths"(session) {
    const { page, open, inspect } = session;
    assert.doesNotMatch(page.url(), /token/);
    for (const title of await sectionTitles(session)) {
      await open(title);
      await page.getByRole("heading", { level: 1 }).waitFor();
      await page.getByText("checking", { exact: true }).first().waitFor({ state: "detached" });
      await inspect(`section-${title.toLowerCase()}`);
    }
  },

  async "each section and all of its controls are reached by keyboard, at both widths"(session) {
    const { page, menu, tabTo } = session;
    const opener = page.getByRole("button", { name: /^Menu/ });
    for (const size of [NARROW, WIDE]) {
      await page.setViewportSize(size);
      for (const title of await sectionTitles(session)) {
        if (size === NARROW) await tabTo(opener).then(() => page.keyboard.press("Enter"));
        await tabTo(menu.getByTitle(title, { exact: true }));
        await page.keyboard.press("Enter");
        await page.locator(`#menu [aria-current=page][title="${title}"]`).waitFor({ state: "attached" });
        await page.locator("main h1").waitFor({ state: "attached" });
        // A list is one stop, and its arrow keys are tried below.
        const controls = page.locator(
          "main :is(a[href], button, input, select, textarea, summary):visible:not([data-index], :disabled)",
        );
        const outOfReach = await controls.evaluateAll((all) =>
          all.filter((it) => it.tabIndex < 0).map((it) => it.outerHTML),
        );
        assert.deepEqual(outOfReach, []);
        if ((await controls.count()) > 0) await tabTo(controls.last());
      }
    }
  },

  async "Back and Forward go through the views, and the menu returns to where a section was left"({
    page,
    open,
    choose,
  }) {
    const shows = (/** @type {string} */ name) => page.getByRole("heading", { level: 1, name, exact: true }).waitFor();
    await open("Tools");
    await page.locator(".items a").first().waitFor();
    const first = await page.locator(".items b").first().innerText();
    await choose("report_1");
    await choose("report_2");
    await open("Secrets");
    for (const name of ["report_2", "report_1", first]) await page.goBack().then(() => shows(name));
    await page.goForward().then(() => shows("report_1"));
    await open("Servers");
    await open("Tools");
    await shows("report_1");
  },

  async "a narrow screen shows the list, and then what is chosen from it"({ page, inspect }) {
    await page.setViewportSize(NARROW);
    await page.getByRole("link", { name: "All tools" }).click();
    await page.getByRole("heading", { level: 1 }).waitFor({ state: "hidden" });
    await page.getByRole("link", { name: /^get_stock/ }).press("Enter");
    await page.getByRole("heading", { name: "get_stock" }).waitFor();
    assert.equal(await page.getByRole("searchbox").isVisible(), false);
    await page.getByRole("button", { name: "Menu: Tools" }).click();
    await inspect("menu");
  },

  async "a list of 100,000 rows draws only those in sight, and its keys reach both ends"({ page }) {
    await page.evaluate(async (path) => {
      /** @type {typeof import("../page/list.js")} */
      const { longList } = await import(path);
      const row = (/** @type {{ n: number }} */ { n }) =>
        Object.assign(document.createElement("button"), { textContent: `row ${n}` });
      const list = longList({ label: "Rows", rowHeight: 30, row });
      list.element.classList.add("boxed");
      document.querySelector(".page")?.prepend(list.element);
      list.setItems(Array.from({ length: 100_000 }, (_, n) => ({ n })));
    }, "/list.js");
    const rows = page.getByRole("group", { name: "Rows" }).getByRole("button");
    await rows.first().focus();
    for (const [key, row] of Object.entries({ End: 99_999, ArrowUp: 99_998, Home: 0, ArrowDown: 1 })) {
      await page.keyboard.press(key);
      assert.equal(await page.locator(":focus").innerText(), `row ${row}`);
      assert.ok((await rows.count()) < 60);
    }
    await page.reload();
  },

  async "a new tab works, and the token is in no cookie"({ page, host }) {
    const tab = await page.context().newPage();
    await tab.goto(`${host.origin}/#/secrets`);
    await tab.getByText("store:shop").waitFor();
    await tab.close();
    assert.deepEqual(await page.context().cookies(), []);
  },

  async "a link with a wrong token does not displace the right one"({ page, host, sees }) {
    await page.goto(`${host.origin}/#token=wrong&route=%23/secrets&drafts=[["token","wrong"]]`);
    await sees(page.locator("main"), "store:shop");
    assert.doesNotMatch(page.url(), /token/);
  },

  async "another browser has no token, and is told where to get it"({ page, host }) {
    const stranger = await page.context().browser()?.newPage();
    assert.ok(stranger);
    await stranger.goto(host.origin);
    await banner(stranger).getByText("the address that `greentic console` printed").waitFor();
    await stranger.getByText("Waiting for the console").waitFor();
    await stranger.goto(host.address);
    await stranger.locator(".items a").first().waitFor();
    await stranger.close();
  },

  async "a stopped console is named, and a restarted one is taken up with what was typed"(session) {
    const { page, host, open, choose, field, press, card, sees, inspect } = session;
    await open("Tools");
    await choose("get_stock");
    await field("sku").fill("kettle");
    await host.stop();
    await sees(banner(page), "The console has stopped.");
    await press("Run");
    await sees(card("Result"), "The console is not running.");
    await inspect("stopped");
    await open("Sources");
    await open("Tools");
    assert.equal(await page.getByText("Failed to fetch").count(), 0);

    const stale = host.address;
    await host.start();
    await sees(banner(page), "This tab needs the console's address.");
    await banner(page).getByRole("textbox").fill(stale);
    await press("Connect");
    await sees(banner(page), "not of a running console");
    const tab = await page.context().newPage();
    await tab.goto(host.address);
    await gestures(tab).sees(tab.locator("footer"), "tools");
    await tab.close();
    await banner(page).waitFor({ state: "hidden" });
    await press("Run");
    await sees(card("Result"), "Rotterdam");
    await card("Trace").locator(".call.done").waitFor();
    await sees(card("Use it"), "greentic call");
  },

  async "the theme outlasts a reload"({ page, press }) {
    await press("Switch between light and dark");
    await page.reload();
    assert.equal(await page.locator("html").evaluate((root) => getComputedStyle(root).colorScheme), "dark");
  },

  async "a console on another port gets the tab with its place, its drafts and its theme"({
    page,
    host,
    field,
    press,
    sees,
  }) {
    await host.stop();
    await sees(banner(page), "The console has stopped.");
    const former = host.origin;
    await host.start({ port: "0" });
    const token = host.address.split("=")[1];
    /** @type {string[]} */
    const told = [];
    page.on(
      "request",
      (request) => request.headers().authorization?.includes(token) && told.push(new URL(request.url()).origin),
    );
    await banner(page).getByRole("textbox").fill(`http://example.com/#token=${token}`);
    await press("Connect");
    await sees(banner(page), "Paste the whole address");
    await banner(page).getByRole("textbox").fill(`Open ${host.address}`);
    await press("Connect");
    await page.waitForURL(`${host.origin}/#/tools/shop__get_stock`);
    assert.equal(await field("sku").inputValue(), "kettle");
    assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
    assert.ok(told.includes(host.origin) && !told.includes(former));
  },
};
