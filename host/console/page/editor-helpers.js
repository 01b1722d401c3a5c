// The two ways to have text written for a flow: a node that calls a tool, and a model's draft of all of it.

import { api } from "./api.js";
import { button, card, fill, h, notice, onSubmit, toast, trouble } from "./dom.js";
import { keep } from "./drafts.js";
import { howToGiveAModel } from "./model.js";
import { plainText } from "./prose.js";

/** @typedef {import("./work.js").Insertion} Insertion */
/** @typedef {ReturnType<typeof import("./text-box.js").textBox>} TextBox */

/**
 * Adds a node after the last one, indented as the others are, under a name that is free.
 * @param {TextBox} box
 * @param {Insertion} tool
 */
function insert(box, { plain, node }) {
  const lines = box.text().split("\n");
  const start = lines.findIndex((line) => /^["']?nodes["']?:\s*(#.*)?$/.test(line));
  if (start < 0) return toast("A node goes under `nodes:`, which must stand on a line of its own.", "warn");
  const after = lines.findIndex((line, at) => at > start && /^[^\s#]/.test(line));
  const block = lines.slice(start + 1, after < 0 ? undefined : after);
  const indent = /^ +/.exec(block.find((line) => /^ +[^\s#]/.test(line)) ?? "")?.[0] ?? "  ";
  const base = plain.replace(/\W+/g, "_").replace(/^(?=\d)/, "_");
  let name = base;
  for (let number = 2; block.some((line) => line.startsWith(`${indent}${name}:`)); number++) name = `${base}_${number}`;
  const last = start + 1 + block.findLastIndex((line) => /^\s+\S/.test(line));
  const at = lines.slice(0, last + 1).join("\n").length;
  box.replace(at, at, `\n${indent}${name}:${node.trimEnd().replace(/^/gm, `\n${indent}  `).replaceAll("\n\n", "\n")}`);
  box.scrollToLine(last + 2);
}

/**
 * @param {string} source
 * @param {TextBox} box
 */
export function toolInserter(source, box) {
  const search = h("input", {
    type: "search",
    placeholder: "Search the tools that this flow may call",
    "aria-label": "Search tools to insert",
  });
  const hits = h("div", "hits");
  let searching = new AbortController();
  let searched = Promise.resolve();

  /** @param {Insertion} tool */
  function hit(tool) {
    const element = fill(
      button("", () => insert(box, tool)),
      h("b", "", tool.name),
      h("span", "help", plainText(tool.summary)),
    );
    element.ariaLabel = `Insert ${tool.name}`;
    return element;
  }

  async function find() {
    searching.abort();
    const { signal } = (searching = new AbortController());
    try {
      /** @type {Insertion[]} */
      const tools = await api("editor/tools", { source, words: search.value }, signal);
      fill(hits, ...tools.map(hit), tools.length === 0 && h("p", "help", "No tool matches."));
    } catch (error) {
      if (!signal.aborted) fill(hits, trouble(error));
    }
  }

  search.addEventListener("input", () => (searched = find()));
  search.addEventListener("focus", () => hits.firstChild ?? (searched = find()));
  search.addEventListener("keydown", async (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    await searched;
    hits.querySelector("button")?.click();
  });
  return card("Insert a tool", null, h("div", "stack", search, hits));
}

/**
 * @param {string} source
 * @param {string} id The flow keeps it, whatever the model calls its draft.
 * @param {TextBox} box
 * @param {import("./work.js").Model} model
 */
export function drafter(source, id, box, model) {
  const title = "Draft from a description";
  if (model.command)
    return h("details", "card choice", h("summary", "", h("b", "", title)), howToGiveAModel(model.command));
  const words = h("textarea", {
    rows: 2,
    required: true,
    placeholder: "What should the flow do?",
    "aria-label": "Description of the flow",
  });
  keep(words, `editor/description/${source}/${id}`);
  let drafting = new AbortController();
  const stop = button("Stop", () => drafting.abort());
  stop.hidden = true;
  const status = h("div", { role: "status" });

  async function write() {
    const { signal } = (drafting = new AbortController());
    stop.hidden = false;
    fill(status, h("p", "help working", `${model.name} is writing, and mends what the doctor finds…`));
    try {
      /** @type {string} */
      const text = await api("editor/draft", { source, words: words.value }, signal);
      box.replace(
        0,
        box.text().length,
        text.replace(/^id:.*$/m, () => `id: ${JSON.stringify(id)}`),
      );
      box.scrollToLine(1);
      fill(
        status,
        notice(
          "good",
          "The draft has replaced the text, and Undo brings that back. Nothing is saved or run: read it first.",
        ),
      );
    } catch (error) {
      fill(status, signal.aborted ? notice("warn", "Stopped.") : trouble(error));
    } finally {
      stop.hidden = true;
    }
  }
  const form = h("form", "stack", words, h("div", "actions", h("button", "", "Draft"), stop), status);
  return card(title, null, onSubmit(form, write));
}
