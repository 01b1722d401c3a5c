import { api, link } from "./api.js";
import { bench, keptPanel } from "./bench.js";
import { edition } from "./connection.js";
import { badge, card, copyButton, empty, fill, h, notice, placeholder, switcher, trouble } from "./dom.js";
import { format, parseExactly, show } from "./json.js";
import { heading, picker } from "./picker.js";

/** @typedef {import("./types.js").ToolSummary} ToolSummary */
/** @typedef {import("./types.js").Tool} Tool */

/** @type {WeakMap<object, () => unknown>} By panel. A restarted console may have other flags, and so another command. */
const renewals = new WeakMap();

/**
 * The same call for the shell and for a flow.
 * @param {string} name
 */
function snippets(name) {
  const [code, where] = [h("div"), h("p", "help")];
  let isShell = true;
  let input = {};
  let pending = new AbortController();

  /** @param {AbortSignal} [signal] */
  async function fetchText(signal) {
    /** @type {{ shell: string, node: string, folder: string | null }} */
    const { shell, node, folder } = await api("snippets", { name, input }, signal);
    fill(where, isShell && folder && `Run it in ${folder}`);
    return isShell ? shell : node;
  }

  async function update(entered = input) {
    input = entered;
    pending.abort();
    const { signal } = (pending = new AbortController());
    const shown = await fetchText(signal).then(show, trouble);
    if (!signal.aborted) fill(code, shown);
  }

  const kinds = switcher(["Shell", "Flow node"], (kind) => {
    isShell = kind === "Shell";
    update();
  });
  // Copy asks afresh, since what is shown may be a keystroke behind.
  return { element: card("Use it", h("div", "aside", kinds, copyButton(fetchText)), code, where), update };
}

/**
 * The tool as a client is told it. "Whole" also has the description as it was written, with what prose leaves out.
 * @param {Tool} tool
 */
function schemaCard(tool) {
  /** @type {Record<string, object>} */
  const parts = { Input: tool.inputSchema, ...(tool.outputSchema && { Output: tool.outputSchema }), Whole: tool };
  let chosen = parts.Input;
  const body = h("div", "", show(chosen));
  const kinds = switcher(Object.keys(parts), (part) => void fill(body, show((chosen = parts[part]))));
  return card(
    "Schema",
    h(
      "div",
      "aside",
      kinds,
      copyButton(() => format(chosen)),
    ),
    body,
  );
}

/**
 * @param {ToolSummary} summary
 * @param {Tool} tool
 */
function playground({ name, plain, source }, tool) {
  const { title, description, inputSchema: schema, annotations = {} } = tool;
  const uses = snippets(name);
  const { columns, trace } = bench({
    action: "call",
    target: { name },
    title: "Arguments",
    schema,
    edited: uses.update,
  });
  const badges = [
    annotations.readOnlyHint && badge("read-only", "good"),
    annotations.destructiveHint && badge("destructive", "bad"),
    annotations.idempotentHint && badge("idempotent"),
  ];
  const reference = h("div", "columns", uses.element, schemaCard(tool));
  const panel = [heading(source, plain, description || (title ?? ""), ...badges), columns, trace, reference];
  renewals.set(panel, uses.update);
  return panel;
}

/** @param {ToolSummary} summary */
async function panelOf(summary) {
  /** @type {Tool} */
  const tool = await api("tool", { name: summary.name }, undefined, parseExactly);
  const panel = keptPanel(link("tools", summary.name), tool, () => playground(summary, tool));
  renewals.get(panel)?.();
  return panel;
}

/** @type {(query: string, signal: AbortSignal) => Promise<string[]>} */
async function search(query, signal) {
  /** @type {{ names: string[] }} */
  const { names } = await api("tools/search", { query }, signal);
  return names.map((name) => link("tools", name));
}

/** @param {string | undefined} name */
function missing(name) {
  const servers = h("a", { href: link("servers") }, "register a server");
  const why = name
    ? empty(`There is no tool ${name}`, "It may have been removed, or renamed.")
    : empty("No tools yet", "Start the console with a source, or ", servers, ".");
  return [heading("", "Tools", ""), why];
}

/** @returns {import("./types.js").View} */
export function toolsView() {
  const list = picker("tool", { search });
  const problems = h("div", { class: "problems", tabindex: 0, role: "group", "aria-label": "Sources that failed" });
  list.element.querySelector(".items")?.before(problems);
  fill(list.detail, placeholder("Loading the sources…"));
  /** @type {Promise<ToolSummary[]> | undefined} */
  let listed;
  let [listedEdition, latestTurn] = [-1, 0];

  async function load() {
    /** @type {{ tools: ToolSummary[], problems: import("./types.js").Failure[] }} */
    const listing = await api("tools");
    list.setItems(
      listing.tools.map((it) => ({
        href: link("tools", it.name),
        group: it.source,
        label: it.plain,
        detail: it.summary,
      })),
    );
    fill(problems, ...listing.problems.map((problem) => notice("bad", problem.message, problem.hint)));
    return listing.tools;
  }

  return {
    element: list.element,
    async show([name]) {
      const turn = ++latestTurn;
      if (!listed || listedEdition !== edition()) [listed, listedEdition] = [load(), edition()];
      const tools = await listed.catch((error) => {
        listed = undefined;
        throw error;
      });
      if (turn !== latestTurn) return;
      const tool = name ? tools.find((each) => each.name === name) : tools[0];
      await list.select(link("tools", tool?.name ?? name ?? ""), async () => (tool ? panelOf(tool) : missing(name)));
    },
    // A server may change its tools by itself, so they are read again on coming back.
    hide() {
      listed = undefined;
      list.expire();
    },
  };
}
