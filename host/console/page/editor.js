// The flow editor: choosing a flow, and making a new one.

import { api, link } from "./api.js";
import { empty, fill, h, onSubmit, trouble } from "./dom.js";
import { flowEditor } from "./editor-flow.js";
import { controlOf, labelled, textField } from "./fields.js";
import { heading } from "./picker.js";
import { go } from "./router.js";

/** @typedef {import("./work.js").EditableSource} EditableSource */

const NEW = link("editor", "new");

/** @param {EditableSource[]} sources */
function newFlowForm(sources) {
  const top = heading("", "New flow", "It is written to the pack's `flows` folder.");
  if (sources.length === 0) {
    const how =
      "A pack folder takes one if its pack.yaml has no list of flows. Otherwise make the file, and add it to that list.";
    return [top, empty("No source takes a new flow", how)];
  }
  const pack = h("select", { name: "source" }, ...sources.map(({ source }) => new Option(source, source)));
  const fields = h(
    "div",
    "fields row",
    labelled(pack, [h("b", "", "Pack")], undefined),
    textField("Name", { name: "name", required: true }),
  );
  const problem = h("div", { role: "alert" });
  const form = h("form", "stack", fields, h("div", "actions", h("button", "primary", "Create")), problem);
  const create = () =>
    api("editor/create", { source: pack.value, id: controlOf(form, "name").value.trim() }).then(
      (file) => go(link("editor", pack.value, String(file))),
      (error) => fill(problem, trouble(error)),
    );
  return [top, onSubmit(form, create)];
}

/** @returns {import("./types.js").View} */
export function editorView() {
  const chooser = h("select", { "aria-label": "Flow to edit" });
  chooser.addEventListener("change", () => go(chooser.value));
  const bar = h("div", "toolbar files", chooser, h("a", { class: "button", href: NEW }, "New flow"));
  const body = h("div", "stack");
  /** @type {Map<string, ReturnType<typeof flowEditor>>} By address. Each keeps its text and its history of edits. */
  const editors = new Map();
  let [shown, latestTurn] = ["", 0];
  // Coming back from another editor is when the file is likely to have changed.
  addEventListener("focus", () => body.isConnected && editors.get(shown)?.check());

  return {
    element: h("div", "page", bar, body),
    async show([source, file]) {
      const turn = ++latestTurn;
      /** @type {[EditableSource[], import("./work.js").Model]} */
      const [sources, model] = await Promise.all([api("editor/flows"), api("model")]);
      const places = sources.flatMap((each) => each.flows.map((flow) => ({ source: each.source, ...flow })));
      const place = file ? { source, file } : source ? undefined : places[0];
      const href = place ? link("editor", place.source, place.file) : NEW;
      if (place && !editors.has(href)) {
        const opened = /** @type {import("./work.js").OpenedFlow} */ (await api("editor/open", place));
        if (!editors.has(href))
          editors.set(href, flowEditor({ source: place.source, file: place.file }, opened, model));
      }
      if (turn !== latestTurn) return;
      fill(chooser, ...places.map((it) => new Option(`${it.source} / ${it.file}`, link("editor", it.source, it.file))));
      [chooser.value, bar.hidden] = [href, sources.length === 0];
      const editor = editors.get(href);
      editor?.check();
      if (href === shown) return;
      shown = href;
      const none = [
        heading("", "Editor", ""),
        empty("There is no flow to edit", "Start the console with a pack's folder or a .ygtc file."),
      ];
      fill(
        body,
        ...(editor
          ? [editor.element]
          : sources.length === 0
            ? none
            : newFlowForm(sources.filter((it) => it.takes_new))),
      );
    },
  };
}
