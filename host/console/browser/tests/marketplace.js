import assert from "node:assert/strict";

import { HTML, KEY, TOKEN, json } from "../servers.js";
import { inventory } from "../sources.js";

/**
 * The mock's MCP server wants a token, and this makes the mock its OAuth provider too.
 * @param {import("../harness.js").Session["servers"]} servers
 */
function provideOAuth({ routes, origin }) {
  const resource = { resource: `${origin}/mcp`, authorization_servers: [origin] };
  const endpoints = ["authorization", "token", "registration"].map((name) => [`${name}_endpoint`, `${origin}/${name}`]);
  const provider = { issuer: origin, ...Object.fromEntries(endpoints), code_challenge_methods_supported: ["S256"] };
  routes.set(".well-known", ({ url }, response) =>
    json(response, url?.includes("protected-resource") ? resource : provider),
  );
  routes.set("registration", (_, response) => json(response, { client_id: "console" }));
  routes.set("token", (_, response) => json(response, { access_token: TOKEN }));
  routes.set("authorization", ({ url }, response) => {
    const asked = new URL(url ?? "", origin).searchParams;
    response.writeHead(302, { location: `${asked.get("redirect_uri")}?code=1&state=${asked.get("state")}` }).end();
  });
}

/** @type {import("../harness.js").Setup} */
export const setup = ({ servers, env }) => {
  const { origin, routes } = servers;
  const npm = { registryType: "npm", identifier: "notes", version: "2.0.1", transport: { type: "stdio" } };
  const entries = [
    {
      name: "com.example/helpdesk",
      version: "1.4.0",
      description: "Reads and answers support tickets.",
      remotes: [{ type: "streamable-http", url: `${origin}/mcp` }],
    },
    {
      name: "io.github.acme/notes",
      version: "2.0.1",
      description: `Keeps notes in a folder. ${HTML}`,
      packages: [npm],
    },
  ].map((server) => ({ server }));
  routes.set("index", ({ url = "" }, response) => {
    const info = { title: "Warehouse", description: "Stock levels and **orders** for a small shop." };
    if (url.endsWith("list.json"))
      return json(response, { "warehouse.example": { preferred: "1", versions: { 1: { swaggerUrl: "api", info } } } });
    if (url.endsWith("/api")) return json(response, inventory(origin));
    return json(
      response,
      entries.find(({ server }) => url.includes(encodeURIComponent(server.name))) ?? { servers: entries },
    );
  });
  provideOAuth(servers);
  env.GREENTIC_INDEX = `${origin}/index ${origin}/index/list.json`;
  return ["--allow-net", origin];
};

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "the entries are browsed, and a package gives the line to paste"({ page, open, card, sees, inspect }) {
    await open("Marketplace");
    await sees(card("io.github.acme/notes"), "greentic add io.github.acme/notes --index");
    assert.equal(await card("io.github.acme/notes").getByRole("button", { name: "Enable" }).count(), 0);
    assert.equal(await page.locator("#injected").count(), 0);
    await inspect("marketplace");
  },

  async "an API is found and enabled by keyboard, with a wrong key first"({ page, card, sees, tabTo, inspect }) {
    const enter = (/** @type {string} */ text) => page.keyboard.type(text).then(() => page.keyboard.press("Enter"));
    await tabTo(page.getByRole("searchbox"));
    await enter("stock orders");
    await sees(page.locator("main"), "1 result");
    await tabTo(page.getByRole("button", { name: "Enable" }));
    await page.keyboard.press("Enter");
    await page.locator("textarea.masked:focus").waitFor();
    await enter("wrong-key");
    await sees(card("Enable"), "the key is wrong");
    await page.reload();
    await page.locator("textarea.masked:focus").waitFor();
    await enter(KEY);
    await page.getByRole("radio", { name: /^Ask me/ }).waitFor();
    await inspect("marketplace-enable");
    await tabTo(page.getByRole("radio", { name: /^Ask me/ }));
    await page.keyboard.press("Enter");
    await sees(card("Enable"), "Added `warehouse`");
    assert.doesNotMatch(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage])), new RegExp(KEY));
  },

  async "its tools can be called at once"({ open, choose, press, card, sees }) {
    await open("Tools");
    await choose("get_account");
    await press("Run");
    await sees(card("Result"), "[secret]");
  },

  async "a hosted server is enabled by signing in, after a cancelled try"({
    page,
    host,
    card,
    sees,
    press,
    foreign,
    open,
    choose,
  }) {
    await page.goto(`${host.origin}/#/marketplace`);
    await sees(card("warehouse.example"), "Added as");
    await card("com.example/helpdesk").getByRole("button", { name: "Enable" }).click();
    await page.getByRole("link", { name: /^Sign in at/ }).waitFor();
    await press("Cancel");
    await sees(card("Enable"), "Nothing was kept");
    await page.getByLabel("Name").fill("desk");
    await press("Try again");
    const [tab] = await Promise.all([
      page.context().waitForEvent("page"),
      page.getByRole("link", { name: /^Sign in at/ }).click(),
    ]);
    await tab.getByText("You can close this tab").waitFor();
    await tab.close();
    await press("Continue");
    await sees(card("Enable"), "Added `desk`");
    // The other tab went to the provider and came back, both on loopback.
    assert.ok(foreign.splice(0).every((url) => new URL(url).hostname === "127.0.0.1"));
    await open("Tools");
    await choose("picture");
  },
};
