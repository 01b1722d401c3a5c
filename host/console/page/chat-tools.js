// Choosing the tools that a chat's model is offered: whole sources, and single tools from a search.

import { api } from "./api.js";
import { button, count, fill, h } from "./dom.js";

/** @typedef {import("./work.js").Choice} Choice */
/** @typedef {import("./types.js").ToolSummary} ToolSummary */

const MAX_HITS = 8;

/** @param {(choice: Choice) => void} changed */
export function toolChooser(changed) {
  const [summary, sources, singles, hits] = [h("summary"), h("div", "aside"), h("div", "aside"), h("div", "aside")];
  const box = h("input", { type: "search", placeholder: "Add a single tool", "aria-label": "Add a single tool" });
  const element = h("details", "card choice", summary, h("div", "stack", sources, box, hits, singles));
  /** @type {ToolSummary[]} */
  let tools = [];
  /** @type {Choice} */
  let choice = { sources: [], tools: [] };
  let searching = new AbortController();

  /** @param {Partial<Choice>} part */
  function choose(part) {
    choice = { ...choice, ...part };
    changed(choice);
    drawChosen();
  }

  function drawChosen() {
    const number = tools.filter(
      (tool) => choice.sources.includes(tool.source) || choice.tools.includes(tool.name),
    ).length;
    const names = [...choice.sources, ...choice.tools].join(", ");
    fill(
      summary,
      h("b", "", number === 0 ? "No tools" : count(number, "tool")),
      h("span", "help", names || "Choose what the model may call"),
    );
    const remover = (/** @type {string} */ name) => {
      const remove = button(`${name} ×`, () => {
        choose({ tools: choice.tools.filter((other) => other !== name) });
        box.focus();
      });
      remove.ariaLabel = `Remove ${name}`;
      return remove;
    };
    fill(singles, ...choice.tools.map(remover));
  }

  /** @param {[string, ToolSummary[]]} group */
  function sourceBox([source, own]) {
    const input = h("input", { type: "checkbox", checked: choice.sources.includes(source) });
    input.addEventListener("change", () => {
      choose({ sources: [...choice.sources.filter((other) => other !== source), ...(input.checked ? [source] : [])] });
    });
    return h("label", "option", input, h("b", "", source), h("span", "help", count(own.length, "tool")));
  }

  box.addEventListener("input", async () => {
    searching.abort();
    const { signal } = (searching = new AbortController());
    const query = box.value.trim();
    /** @type {{ names: string[] } | undefined} */
    const ranked = query ? await api("tools/search", { query }, signal).catch(() => undefined) : undefined;
    if (signal.aborted) return;
    const byName = query ? tools.filter((tool) => tool.name.includes(query)).map((tool) => tool.name) : [];
    const names = [...new Set([...byName, ...(ranked?.names ?? [])])].filter((name) => !choice.tools.includes(name));
    const adder = (/** @type {string} */ name) =>
      button(`Add ${name}`, () => {
        choose({ tools: [...choice.tools, name] });
        box.value = "";
        fill(hits);
        box.focus();
      });
    fill(
      hits,
      ...names.slice(0, MAX_HITS).map(adder),
      query && names.length === 0 && h("p", "help", "No tool matches."),
    );
  });

  return {
    element,
    value: () => choice,
    /**
     * What is no longer there is left out.
     * @param {ToolSummary[]} all
     * @param {Choice | null} wanted Without one, every source is chosen.
     */
    set(all, wanted) {
      const [groups, names] = [Map.groupBy(all, (tool) => tool.source), new Set(all.map((tool) => tool.name))];
      tools = all;
      choice = {
        sources: [...groups.keys()].filter((source) => wanted?.sources.includes(source) ?? true),
        tools: wanted?.tools.filter((name) => names.has(name)) ?? [],
      };
      fill(sources, ...[...groups].map(sourceBox));
      drawChosen();
    },
  };
}
