import { api, link } from "./api.js";
import { bench } from "./bench.js";
import { badge, card, copyButton, fill, h, notice, placeholder, switcher, trouble } from "./dom.js";
import { heading, picker } from "./picker.js";

/** @typedef {import("./types.js").ToolSummary} ToolSummary */

/**
 * The same call for the shell and for a flow.
 * @param {string} name
 */
function snippets(name) {
  const code = h("pre", { class: "code", tabindex: 0 });
  /** @type {Record<string, string>} */
  let texts = {};
  let chosen = "Shell";
  let pending = new AbortController();
  const draw = () => void fill(code, texts[chosen]);
  const kinds = switcher(["Shell", "Flow node"], (kind) => {
    chosen = kind;
    draw();
  });

  /** @param {object} input */
  async function update(input) {
    pending.abort();
    const { signal } = (pending = new AbortController());
    try {
      /** @type {{ shell: string, node: string }} */
      const { shell, node } = await api("snippets", { name, input }, signal);
      texts = { Shell: shell, "Flow node": node };
      draw();
    } catch (error) {
      if (!signal.aborted) fill(code, trouble(error));
    }
  }

  update({});
  return {
    element: card(
      "Use it",
      h(
        "div",
        "aside",
        kinds,
        copyButton(() => texts[chosen]),
      ),
      code,
    ),
    update,
  };
}

/** @param {ToolSummary} summary */
async function playground({ name, plain, source }) {
  /** @type {import("./types.js").Tool} */
  const { title, description, inputSchema: schema, annotations = {} } = await api("tool", { name });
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
  return [heading(source, plain, description || (title ?? ""), ...badges), columns, trace, uses.element];
}

/** @returns {import("./types.js").View} */
export function toolsView() {
  const list = picker("tool");
  const problems = h("div", "problems");
  list.element.querySelector(".items")?.before(problems);
  /** @type {ToolSummary[]} */
  let tools = [];

  async function load() {
    /** @type {{ tools: ToolSummary[], problems: import("./types.js").Failure[] }} */
    const listing = await api("tools");
    tools = listing.tools;
    list.setItems(
      tools.map((tool) => ({
        href: link("tools", tool.name),
        group: tool.source,
        label: tool.plain,
        detail: tool.summary,
      })),
    );
    fill(problems, ...listing.problems.map((problem) => notice("bad", problem.message, problem.hint)));
  }

  return {
    element: list.element,
    async show([name]) {
      if (!list.selected()) fill(list.detail, placeholder("Loading the sources…"));
      // Coming from another section, the list is read again: a server may have been added.
      if (!name || tools.length === 0) await load();
      if (!name && list.selected()) return;
      const tool = name ? tools.find((each) => each.name === name) : tools[0];
      const none = placeholder(name ? `There is no tool ${name}.` : "The sources have no tools.");
      await list.select(link("tools", tool?.name ?? ""), async () => (tool ? playground(tool) : [none]));
    },
  };
}
