// The form that is made from a schema: what it sends, what it keeps, and how it points at a mistake.

import assert from "node:assert/strict";

import { TOKEN } from "../servers.js";

/** @param {Record<string, object>} properties @param {string[]} required */
const object = (properties, required = []) => ({ type: "object", properties, required });

const invoice = {
  ...object({
    text: { type: "string" },
    price: { type: "number" },
    anything: {},
    free: { type: "object" },
    lines: { type: "array", items: object({ item: { type: "string" }, amount: { type: "number" } }, ["item"]) },
    payment: { oneOf: [{ $ref: "#/$defs/Card" }, { $ref: "#/$defs/Transfer" }] },
    limit: { type: ["integer", "string"] },
    delivery: object({ address: object({ floor: { type: "integer", minimum: 0 } }) }),
    parent: { $ref: "#" },
  }),
  $defs: {
    Card: object({ kind: { const: "card" }, last4: { type: "string", pattern: "^\\d{4}$" } }, ["kind", "last4"]),
    Transfer: object({ kind: { const: "transfer" }, iban: { type: "string" } }, ["kind", "iban"]),
  },
};

/** @type {import("../harness.js").Setup} */
export const setup = async ({ servers, shell, env }) => {
  const login = object({ user: { type: "string" }, password: { type: "string" } });
  servers.remoteTools = [
    { name: "invoice", inputSchema: invoice },
    { name: "login", inputSchema: login },
  ];
  env.REMOTE_TOKEN = TOKEN;
  await shell(
    `greentic server add remote ${servers.origin}/mcp --bearer env:REMOTE_TOKEN --allow-net ${servers.origin}`,
  );
  return [];
};

/**
 * Runs the tool, and returns its arguments as the server got them.
 * @param {import("../harness.js").Session} session
 */
async function sent({ press, card, sees, servers }) {
  await press("Run");
  await sees(card("Result"), "Got ");
  // Parsing would rewrite the numbers, so the text is cut where its braces close.
  const rest = servers.remoteRequests.findLast((body) => body.includes("tools/call"))?.split('"arguments":')[1] ?? "";
  let depth = 0;
  return rest.slice(
    0,
    [...rest].findIndex((letter) => (depth += Number(letter === "{") - Number(letter === "}")) === 0) + 1,
  );
}

/**
 * Runs the tool, and expects the focus on the field `name`, with `message` under it.
 * @param {import("../harness.js").Session} session
 * @param {string} name
 * @param {string | RegExp} message
 */
async function isRefusedAt({ page, press }, name, message) {
  await press("Run");
  await page.locator(`[name="${name}"][aria-invalid=true]:focus + .mistake`).getByText(message).waitFor();
}

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "1.10 is sent as typed, in a field of any type and in the JSON tab"(session) {
    const { choose, field, press, card, sees } = session;
    await choose("invoice");
    for (const name of ["text", "price", "anything"]) await field(name).fill("1.10");
    await field("free").fill('{"a": [1.10, 2.50]}');
    await sees(card("Arguments"), "sent as number");
    const expected = '{"text":"1.10","price":1.10,"anything":1.10,"free":{"a":[1.10,2.50]}}';
    for (const mode of ["Form", "JSON", "Form"]) {
      await press(mode);
      assert.equal(await sent(session), expected);
    }
    await sees(card("Use it"), expected);
    await press("Flow node");
    await sees(card("Use it"), /^invoice:\s+\{[^]*"price": 1\.10/);
    const node = await card("Use it").locator("pre").innerText();
    session.write("copied.ygtc", `id: copied\ntype: job\nnodes:\n${node.replace(/^/gm, "  ")}`);
    assert.match(await session.shell("greentic run copied.ygtc --allow-server remote"), /price\\?": ?1\.1/);
    for (const name of ["text", "price", "anything", "free"]) await field(name).fill("");
  },

  async "a mistake in a folded group opens it, whether the page or the host finds the mistake"(session) {
    const { page, field, servers } = session;
    const toggle = (/** @type {string} */ name) => page.locator("summary", { hasText: name }).click();
    const before = servers.remoteRequests.length;
    for (const name of ["delivery", "address"]) await toggle(name);
    for (const [typed, message] of [
      ["high", "delivery.address.floor must be a number"],
      ["-1", "minimum"],
    ]) {
      await field("delivery.address.floor").fill(typed);
      for (const name of ["address", "delivery"]) await toggle(name);
      await isRefusedAt(session, "delivery.address.floor", message);
    }
    assert.equal(servers.remoteRequests.length, before);
    await field("delivery.address.floor").fill("");
  },

  async "a union has a form for each alternative, and its mistakes name the field"(session) {
    const { field, inspect } = session;
    await field("payment.form").selectOption("Transfer");
    await isRefusedAt(session, "payment.iban", "payment.iban is required");
    await field("payment.form").selectOption("Card");
    await field("payment.last4").fill("12");
    await isRefusedAt(session, "payment.form", /`payment\.last4`/);
    await inspect("form-mistake");
    await field("payment.last4").fill("1234");
    await field("limit.form").selectOption("string");
    await field("limit").fill("5");
    assert.equal(await sent(session), '{"payment":{"kind":"card","last4":"1234"},"limit":"5"}');
    await field("limit.form").selectOption({ index: 0 });
  },

  async "a list of objects is filled by keyboard"(session) {
    const { page, press, tabTo } = session;
    for (const item of ["tea", "jam", ""]) {
      await tabTo(page.getByRole("button", { name: "Add item to lines" }));
      await page.keyboard.press("Enter");
      await page.keyboard.type(item);
      await page.keyboard.press("Tab");
      await page.keyboard.type("2.50");
    }
    await isRefusedAt(session, "lines.2.item", "lines.2.item is required");
    await press("Remove lines.2");
    await press("Remove lines.0");
    assert.equal(
      await sent(session),
      '{"lines":[{"item":"jam","amount":2.50}],"payment":{"kind":"card","last4":"1234"}}',
    );
  },

  async "what is typed outlasts another tool, another section, a new reading of the sources and a reload"(session) {
    const { page, choose, open, press, field, card, sees } = session;
    await field("price").fill("not yet");
    await choose("login");
    await field("password").fill("hunter2-planted");
    await choose("invoice");
    await open("Sources");
    await press("Read the sources again");
    await sees(page.locator("body"), "The sources were read again.");
    await open("Tools");
    await sees(card("Result"), "Got ");
    assert.doesNotMatch(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage])), /hunter2/);
    await page.reload();
    const names = ["price", "lines.0.amount", "payment.last4"];
    assert.deepEqual(await Promise.all(names.map((name) => field(name).inputValue())), ["not yet", "2.50", "1234"]);
    await isRefusedAt(session, "price", "must be a number");
  },

  async "after Refresh, a changed schema has its new form, which keeps the text"({
    servers,
    open,
    press,
    field,
    card,
    sees,
  }) {
    servers.remoteTools[0].inputSchema = { ...invoice, properties: { ...invoice.properties, due: { type: "string" } } };
    await open("Servers");
    await press("Refresh");
    await sees(card("Known servers"), "2 tools");
    await open("Tools");
    await field("due").waitFor();
    assert.equal(await field("price").inputValue(), "not yet");
    await sees(card("Schema"), '"due"');
  },

  async "no schema and no value breaks the form, and a value that is not edited comes back whole"({ page }) {
    const failures = await page.evaluate(async (path) => {
      /** @type {typeof import("../page/controls.js")} */
      const { control } = await import(`${path}controls.js`);
      /** @type {typeof import("../page/schema.js")} */
      const { resolve } = await import(`${path}schema.js`);
      let seed = 7;
      /** @type {<T>(all: T[]) => T} */
      const pick = (all) => all[(seed = (seed * 48271) % 2147483647) % all.length];
      const keys = "type properties items oneOf anyOf allOf enum const required $ref title default a b".split(" ");
      const leaves = ["object", "array", "string", "integer", "#", "#/properties/a", "a", 1, true, null];
      /** @type {(depth: number) => unknown} */
      const any = (depth) => {
        const some = () => Array.from({ length: pick([1, 2, 3]) }, () => any(depth - 1));
        const kind = depth > 0 ? pick(["leaf", "list", "object", "object"]) : "leaf";
        return kind === "leaf"
          ? pick(leaves)
          : kind === "list"
            ? some()
            : Object.fromEntries(some().map((it) => [pick(keys), it]));
      };
      return Array.from({ length: 1500 }).flatMap(() => {
        const [root, value] = [{ properties: { a: any(4), b: any(4) } }, { a: pick(leaves), extra: any(2) }];
        const schema = resolve(root, /** @type {object} */ (root));
        const made = control(
          { root: /** @type {object} */ (root), schema, path: [], isRequired: true, isBare: true },
          value,
        );
        made.faults(true);
        return JSON.stringify(made.read()) === JSON.stringify(value)
          ? []
          : [JSON.stringify([root, value, made.read()])];
      });
    }, "/");
    assert.deepEqual(failures.slice(0, 3), []);
  },
};
