// The two things that the page can change: the registry of remote servers, and the secret store.

import { api } from "./api.js";
import { badge, button, card, count, fill, h, notice, placeholder, table, trouble } from "./dom.js";
import { heading } from "./picker.js";

/**
 * @param {string} label
 * @param {import("./dom.js").Attributes} attributes
 * @param {string} [help]
 */
function field(label, attributes, help) {
  const input = h("input", { autocomplete: "off", spellcheck: "false", ...attributes });
  return h("div", "field", h("label", "", h("b", "", label), input), help && h("p", "help", help));
}

/**
 * A form that is cleared once `submit` has succeeded, and shows what it said.
 * @param {string} title
 * @param {HTMLElement[]} fields
 * @param {(values: Record<string, FormDataEntryValue>) => Promise<string>} submit
 */
function form(title, fields, submit) {
  const outcome = h("div", { role: "status" });
  const send = h("button", "primary", title.split(" ")[0]);
  const element = h(
    "form",
    "",
    card(title, null, h("div", "fields row", ...fields), h("div", "actions", send), outcome),
  );
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    fill(outcome, h("p", "help", "Working…"));
    try {
      fill(outcome, notice("good", await submit(Object.fromEntries(new FormData(element)))));
      element.reset();
    } catch (error) {
      fill(outcome, trouble(error));
    }
  });
  return element;
}

/** @param {import("./types.js").Server} server */
function serverRow({ name, transport, location, bound }) {
  const state = h("div", { role: "status" }, badge("not tried"));
  /** @param {string} action */
  async function check(action) {
    fill(state, badge("connecting"));
    try {
      /** @type {{ tools: number }} */
      const { tools } = await api(action, { name });
      fill(state, badge(count(tools, "tool"), "good"));
    } catch (error) {
      fill(state, trouble(error));
    }
  }
  const actions = h(
    "div",
    "aside",
    button("Test", () => check("server/test")),
    button("Refresh", () => check("server/refresh")),
  );
  return [h("b", "", name), h("code", "", location), `${transport}, ${bound ? "bound" : "registered"}`, state, actions];
}

/** @returns {import("./types.js").View} */
export function serversView() {
  const list = h("div");
  async function show() {
    /** @type {import("./types.js").Server[]} */
    const servers = await api("servers");
    const rows = table(["Name", "Endpoint", "Kind", "State", "Actions"], servers.map(serverRow));
    fill(list, servers.length > 0 ? rows : placeholder("No server is bound or registered."));
  }
  const fields = [
    field("Name", { name: "name", required: true, placeholder: "linear" }, "Its tools become name__tool."),
    field(
      "Endpoint",
      { name: "endpoint", type: "url", required: true, placeholder: "https://mcp.example.com/mcp" },
      "On a public address.",
    ),
    field("Token", { name: "token", type: "password" }, "Optional. It goes into the secret store."),
    field("Header", { name: "header", placeholder: "Authorization: Bearer" }, "Optional, such as X-Api-Key."),
  ];
  const register = form("Register a server", fields, async (values) => {
    /** @type {{ tools: number }} */
    const { tools } = await api("server/add", values);
    await show();
    return `Registered ${values.name}, which has ${count(tools, "tool")}.`;
  });
  const top = heading(
    "",
    "Servers",
    "Remote MCP servers. One that runs as a command is added with greentic server add.",
  );
  return { element: h("div", "page narrow", top, card("Known servers", null, list), register), show };
}

/** @returns {import("./types.js").View} */
export function secretsView() {
  const list = h("div");
  async function show() {
    /** @type {import("./types.js").StoredSecret[]} */
    const secrets = await api("secrets");
    const rows = secrets.map(({ name, kind, updated }) => [
      h("b", "", name),
      kind,
      new Date(updated).toLocaleString(),
      h("code", "", `store:${name}`),
    ]);
    fill(
      list,
      rows.length > 0 ? table(["Name", "Kind", "Set", "Use it as"], rows) : placeholder("The store is empty."),
    );
  }
  const fields = [
    field("Name", { name: "name", required: true, placeholder: "weather" }, "A secret of this name is replaced."),
    field("Value", { name: "value", type: "password", required: true }, "It is never shown again."),
  ];
  const set = form("Set a secret", fields, async (values) => {
    await api("secret/set", values);
    await show();
    return `Stored ${values.name}.`;
  });
  const top = heading(
    "",
    "Secrets",
    "Values are encrypted and write-only. A component gets one only through a grant that names it.",
  );
  return { element: h("div", "page narrow", top, card("Stored secrets", null, list), set), show };
}
