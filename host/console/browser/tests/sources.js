// Sources tells the truth about what is granted and what is broken.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { KEY } from "../servers.js";

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "what a source asks for stands beside its grant and the doctor's findings"({ open, card, sees }) {
    await open("Sources");
    await sees(card("shop"), "ApiKey from store:shop");
    await sees(card("shop"), "healthy");
    await sees(card("reports"), "not granted");
    await sees(card("reports"), "`reports` asks to reach http://localhost");
  },

  async "a pack that is broken on disk is named, before and after the sources are read again"(session) {
    const { page, folder, write, open, press, card, sees, inspect } = session;
    for (const file of ["shop/pack.yaml", "shop/inventory.json", "shop/restock.ygtc"]) {
      const whole = readFileSync(join(folder, file), "utf8");
      await open("Secrets");
      write(file, file.endsWith("ygtc") ? whole.replace('"to": "report"', '"to": "nowhere"') : "{ broken");
      await open("Sources");
      await card("shop").locator(".notice.bad").getByText(file).first().waitFor();
      await sees(page.locator("main"), "Files have changed on disk.");
      if (file.endsWith("yaml")) await inspect("sources-broken");
      await press("Read the sources again");
      await card("shop").locator("header .badge.bad").waitFor();
      await page.locator("[aria-disabled]").waitFor({ state: "detached" });
      write(file, whole);
      await press("Read the sources again");
      await sees(card("shop"), "healthy");
    }
  },

  async "a secret that cannot be read is named"({ page, host, card, sees }) {
    await host.stop();
    await host.start({ env: { GREENTIC_STORE_KEY: randomBytes(32).toString("hex") } });
    await page.goto(`${host.address}&route=%23/sources`);
    await card("shop").getByText("cannot be read", { exact: true }).waitFor();
    await sees(card("shop"), "the key does not open");
  },

  async "the suggested command grants all that is lacking"({
    page,
    host,
    shell,
    open,
    choose,
    field,
    press,
    card,
    sees,
  }) {
    await host.stop();
    await host.start({ args: ["shop"] });
    await page.goto(`${host.address}&route=%23/sources`);
    await card("reports").waitFor({ state: "detached" });
    await shell(`${await card("shop").locator(".command code").innerText()} --yes`);
    await card("shop").getByRole("link", { name: "inventory.ApiKey" }).click();
    await page.locator("[name=value]:focus").fill(KEY);
    await page.keyboard.press("Enter");
    await sees(card("Set a secret"), "Stored inventory.ApiKey");
    await open("Sources");
    await press("Read the sources again");
    await sees(card("shop"), "ApiKey from store:inventory.ApiKey");
    assert.equal(await card("shop").getByText("not granted", { exact: true }).count(), 0);
    await open("Tools");
    await choose("get_stock");
    await field("sku").fill("kettle");
    await press("Run");
    await sees(card("Result"), "Rotterdam");
  },
};
