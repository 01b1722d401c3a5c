// What a trace shows of a request, and the status of a run that has no result.

import assert from "node:assert/strict";

import { KEY, json } from "../servers.js";
import { description, operation } from "../sources.js";

/** @type {import("../harness.js").Setup} */
export const setup = ({ write, servers, args }) => {
  const text = { type: "string" };
  const schema = { type: "object", properties: { user: text, pin: { ...text, format: "password" } } };
  const more = {
    parameters: [{ name: "team", in: "query", schema: text }],
    requestBody: { content: { "application/json": { schema } } },
  };
  const keyed = {
    components: { securitySchemes: { Key: { type: "apiKey", in: "query", name: "k" } } },
    security: [{ Key: [] }],
  };
  write(
    "people.json",
    description(servers.origin, { "/people": { post: operation("invite", "Invites a person.", more) } }, keyed),
  );
  return ["people.json", ...args, "--secret", "people:Key=store:shop"];
};

/** @param {import("../harness.js").Session} session @param {string} state */
async function newestIs({ page }, state) {
  await page.locator(`.items a[data-index="0"].${state}`).getByText(state).waitFor();
  await page.locator(".heading").getByText(state, { exact: true }).waitFor();
}

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "an HTTP row shows its query and body, masked"({ page, servers, choose, field, press, card, tabTo, inspect }) {
    let received = "";
    servers.routes.set("people", (request, response, body) => json(response, {}) ?? (received = request.url + body));
    await choose("invite");
    for (const [name, value] of Object.entries({ team: "R&D", user: "ada", pin: "planted-pin" }))
      await field(name).fill(value);
    await press("Run");
    await tabTo(card("Trace").locator(".http.done > summary"));
    await page.keyboard.press("Enter");
    const parts = card("Trace").locator(".http pre");
    await parts.first().waitFor();
    const [, query, body] = await parts.allTextContents();
    assert.deepEqual(
      [JSON.parse(query), JSON.parse(body)],
      [
        { team: "R&D", k: "{{secret:Key}}" },
        { user: "ada", pin: "[masked]" },
      ],
    );
    assert.ok(received.includes(KEY) && received.includes("planted-pin"));
    await inspect("request");
  },

  async "a run that waits for an answer says so, and then that it was cancelled, also after a reload"(session) {
    const { page, open, choose, press, card, sees } = session;
    await open("Flows");
    await choose("restock");
    await press("Run");
    await sees(card("Result"), "waiting for an answer");
    await open("Traces");
    await newestIs(session, "waiting");
    await open("Flows");
    await press("Cancel");
    await open("Traces");
    await newestIs(session, "cancelled");
    await page.reload();
    await newestIs(session, "cancelled");
  },

  async "a call that waits for approval says so, and then that it has expired"(session) {
    const { page, open, choose, field, press, card, sees } = session;
    await page.clock.install();
    await page.reload();
    await open("Tools");
    await choose("create_order");
    await field("sku").fill("piano");
    await field("quantity").fill("1");
    await press("Run");
    await sees(card("Result"), "waiting for approval");
    await open("Traces");
    await newestIs(session, "waiting");
    await page.clock.fastForward("25:00:00");
    await newestIs(session, "expired");
    await open("Tools");
    await sees(card("Result"), "Nobody decided in time.");
  },
};
