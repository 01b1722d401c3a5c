import { api, link } from "./api.js";
import {
  badge,
  button,
  card,
  confirmButton,
  count,
  empty,
  fill,
  h,
  notice,
  onSubmit,
  table,
  toast,
  trouble,
} from "./dom.js";
import { keep } from "./drafts.js";
import { controlOf, secretField, textField } from "./fields.js";
import { heading } from "./picker.js";
import { go } from "./router.js";

/** @typedef {import("./types.js").Server} Server */

/**
 * The form that registers a server, or that edits `server`.
 * @param {Server} [server]
 */
function serverForm(server) {
  const header =
    server?.token_header?.toLowerCase() === "authorization" ? undefined : (server?.token_header ?? undefined);
  const aboutToken = server?.token_header
    ? "Leave it empty to keep the stored one. A new endpoint gets only a token that is typed with it."
    : "Optional. It goes into the secret store.";
  const endpoint = { name: "endpoint", type: "url", required: true, placeholder: "https://mcp.example.com/mcp" };
  const fields = [
    !server &&
      textField("Name", { name: "name", required: true, placeholder: "linear" }, "Its tools become name__tool."),
    textField("Endpoint", { ...endpoint, value: server?.location }, "On a public address."),
    secretField("Token", { name: "token" }, aboutToken),
    textField(
      "Header",
      { name: "header", placeholder: "Authorization: Bearer", value: header },
      "Optional, such as X-Api-Key.",
    ),
  ];
  const outcome = h("div", { role: "status" });
  const leave = server && h("a", { class: "button", href: link("servers") }, "Cancel");
  const actions = h("div", "actions", h("button", "primary", server ? "Save" : "Register"), leave);
  const title = server ? `Edit ${server.name}` : "Register a server";
  const form = h("form", "", card(title, null, h("div", "fields row", ...fields), actions, outcome));
  // An endpoint's query may hold a key, so only the name and the header outlast a reload.
  const drafts = server ? [] : ["name", "header"].map((name) => keep(controlOf(form, name), `servers/${name}`));

  return onSubmit(form, async () => {
    const typed = { name: server?.name, ...Object.fromEntries(new FormData(form)) };
    fill(outcome, h("p", "help", "Connecting…"));
    try {
      /** @type {{ tools: number }} */
      const { tools } = await api(server ? "server/edit" : "server/add", typed);
      const said = `${server ? "Saved" : "Registered"} ${typed.name}, which has ${count(tools, "tool")}.`;
      form.reset();
      drafts.forEach((each) => each.clear());
      fill(outcome, notice("good", said));
      if (!server) return;
      toast(said);
      go(link("servers"), { replace: true });
    } catch (error) {
      fill(outcome, trouble(error));
    }
  });
}

/** @param {Server} server */
function serverRow({ name, transport, location, origin, token_header }) {
  const state = h("div", { role: "status" }, badge("not tried"));
  /** @param {string} action */
  async function check(action) {
    fill(state, badge("connecting", "busy"));
    try {
      /** @type {{ tools: number }} */
      const { tools } = await api(action, { name });
      fill(state, badge(count(tools, "tool"), "good"));
    } catch (error) {
      fill(state, trouble(error));
    }
  }
  async function remove() {
    /** @type {{ files: string | null }} */
    const { files } = await api("server/remove", { name });
    toast(files ? `Removed ${name}. The files that it wrote are now in ${files}.` : `Removed ${name}.`);
  }
  const isOwn = origin === "registered";
  const question = `Remove the server ${name}?${token_header ? " A token or login that was stored for it alone goes too." : ""}`;
  const actions = [
    button("Test", () => check("server/test")),
    button("Refresh", () => check("server/refresh")),
    isOwn && transport !== "stdio" && h("a", { class: "button", href: link("servers", name) }, "Edit"),
    isOwn && confirmButton("Remove", question, remove),
  ];
  const group = h("div", { class: "aside", role: "group", "aria-label": name }, ...actions);
  return [h("b", "", name), h("code", "", location), `${transport}, ${origin}`, state, group];
}

/** @returns {import("./types.js").View} `#/servers/NAME` edits that server. */
export function serversView() {
  const [list, below] = [h("div"), h("div")];
  const register = serverForm();
  /** @type {Map<string, ReturnType<typeof serverRow>>} By the server's JSON, so an unchanged one keeps its state. */
  let rows = new Map();
  /** @type {{ text: string, form: HTMLFormElement } | undefined} */
  let editing;

  /** @param {Server[]} servers */
  function drawList(servers) {
    const texts = servers.map((server) => JSON.stringify(server));
    if (list.firstChild && texts.join() === [...rows.keys()].join()) return;
    rows = new Map(servers.map((server, at) => [texts[at], rows.get(texts[at]) ?? serverRow(server)]));
    const none = empty("No servers yet", "Register one below, and its tools appear under Tools.");
    fill(list, rows.size > 0 ? table(["Name", "Endpoint", "Kind", "State", "Actions"], [...rows.values()]) : none);
  }

  /** @param {Server | undefined} server */
  function drawForm(server) {
    const text = JSON.stringify(server);
    if (editing?.text !== text) editing = server && { text, form: serverForm(server) };
    const form = editing?.form ?? register;
    if (below.firstChild === form) return;
    fill(below, form);
    if (server) controlOf(form, "endpoint").focus();
  }

  const top = heading(
    "",
    "Servers",
    "Remote MCP servers. One that runs as a command is added with `greentic server add`.",
  );
  return {
    element: h("div", "page narrow", top, card("Known servers", null, list), below),
    async show([name]) {
      /** @type {Server[]} */
      const servers = await api("servers");
      drawList(servers);
      drawForm(servers.find((server) => server.name === name));
    },
  };
}
