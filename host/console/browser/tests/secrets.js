import assert from "node:assert/strict";

import { KEY } from "../servers.js";

const PEM = "-----BEGIN KEY-----\n  first line\n\nlast line\n-----END KEY-----\n";

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "a secret of several lines is stored whole, and is in no draft"({ page, open, field, card, sees, shell }) {
    await open("Secrets");
    await field("name").fill("pem");
    await page.evaluate((text) => navigator.clipboard.writeText(text), PEM);
    await field("value").press("ControlOrMeta+V");
    await sees(card("Set a secret"), "5 lines");
    await open("Tools");
    await open("Secrets");
    assert.doesNotMatch(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage])), /first line/);
    await field("value").press("Enter");
    await sees(card("Stored secrets"), "store:pem");
    assert.equal(await field("value").inputValue(), "");
    // Only a server that runs as a command is given a secret's value. This one writes it down, and lists no tools.
    const command = `sh -c 'printf %s "$PEM" > "$0"' "$PWD/got"`;
    assert.equal(await shell(`greentic server add probe --secret PEM=store:pem -- ${command}; cat got`), PEM);
  },

  async "a secret is replaced by keyboard, and the next call uses it"({
    page,
    open,
    choose,
    field,
    card,
    press,
    sees,
    tabTo,
  }) {
    for (const [value, outcome] of [
      ["a-wrong-key", "401"],
      [`${KEY}\n`, "Rotterdam"],
    ]) {
      await tabTo(page.getByRole("link", { name: "Replace shop" }));
      await page.keyboard.press("Enter");
      await page.locator("[name=value]:focus").fill(value);
      await page.keyboard.press("Enter");
      await page.waitForURL(/#\/secrets$/);
      await open("Tools");
      await choose("get_stock");
      await field("sku").fill("kettle");
      await press("Run");
      await sees(card("Result"), outcome);
      await open("Secrets");
    }
  },

  async "a secret is removed only after a question that names its users"({ page, press, card, sees, shell, inspect }) {
    await press("Remove shop");
    await sees(page.getByRole("dialog"), "It is used by inventory.");
    await inspect("confirm");
    await page.keyboard.press("Enter");
    await page.getByRole("dialog").waitFor({ state: "detached" });
    assert.match(await shell("greentic secret list"), /shop/);
    await press("Remove shop");
    await press("Remove");
    await card("Stored secrets").getByText("store:shop").waitFor({ state: "detached" });
    assert.doesNotMatch(await shell("greentic secret list"), /shop/);
  },
};
