// One flow in the editor: its text, its graph, the doctor's findings, and saving.

import { api, link } from "./api.js";
import {
  badge,
  button,
  card,
  commandLine,
  confirmButton,
  count,
  fill,
  h,
  notice,
  placeholder,
  trouble,
} from "./dom.js";
import { draft } from "./drafts.js";
import { drafter, toolInserter } from "./editor-helpers.js";
import { drawGraph } from "./graph.js";
import { show } from "./json.js";
import { heading } from "./picker.js";
import { textBox } from "./text-box.js";

/** @typedef {import("./work.js").StoredFlow} StoredFlow */
/** @typedef {import("./work.js").OpenedFlow} OpenedFlow */

const PAUSE_MS = 250;

/**
 * @param {{ source: string, file: string }} place
 * @param {OpenedFlow} opened
 * @param {import("./work.js").Model} model
 */
export function flowEditor(place, { id, path, stored }, model) {
  /** What was typed and not saved, with the file that it was made from. */
  const unsaved = draft(`editor/${path}`, /** @type {{ text: string, base: StoredFlow } | null} */ (null));
  let base = unsaved.get()?.base ?? stored;
  const box = textBox("Text of the flow", edited);
  const [state, tally] = [h("span", { role: "status" }), h("span", { role: "status" })];
  const [notices, findings, picture] = [h("div", { class: "stack", role: "status" }), h("div", "findings"), h("div")];
  let [timer, drawnGraph, isInConflict] = [0, "", false];
  let checking = new AbortController();

  const isEdited = () => box.text() !== base.text;

  function edited() {
    if (isEdited()) unsaved.set({ text: box.text(), base });
    else unsaved.clear();
    fill(state, isEdited() ? badge("not saved", "warn") : badge("saved", "good"));
    discard.hidden = !isEdited();
    clearTimeout(timer);
    checking.abort();
    timer = window.setTimeout(check, PAUSE_MS);
  }

  /** @param {import("./types.js").Finding} finding */
  function showFinding({ severity, message, line, column, fix }) {
    const shown = notice(severity === "error" ? "bad" : "warn", message, fix);
    if (line) shown.prepend(button(`Line ${line}`, () => box.goTo(line, column ?? 1), "link"));
    return shown;
  }

  async function check() {
    checking.abort();
    const { signal } = (checking = new AbortController());
    try {
      /** @type {import("./work.js").CheckedFlow} */
      const checked = await api("editor/check", { ...place, text: box.text(), revision: base.revision }, signal);
      const errors = checked.findings.filter((finding) => finding.severity === "error").length;
      box.mark(checked.findings);
      fill(findings, ...checked.findings.map(showFinding));
      fill(
        tally,
        checked.findings.length === 0
          ? badge("no findings", "good")
          : badge(count(checked.findings.length, "finding"), errors ? "bad" : "warn"),
      );
      drawPicture(checked.graph);
      if (checked.is_stale) await meetTheirVersion();
    } catch (error) {
      if (signal.aborted) return;
      fill(tally, badge("not checked"));
      fill(findings, trouble(error));
    }
  }

  /** @param {import("./types.js").Graph | null} graph */
  function drawPicture(graph) {
    picture.classList.toggle("outdated", !graph);
    if (!graph && !drawnGraph) fill(picture, placeholder("The graph appears once the flow has no errors."));
    if (!graph || JSON.stringify(graph) === drawnGraph) return;
    drawnGraph = JSON.stringify(graph);
    fill(picture, drawGraph(graph, { isDownward: true }).element);
  }

  /** @returns {Promise<StoredFlow>} */
  async function read() {
    return /** @type {OpenedFlow} */ (await api("editor/open", place)).stored;
  }

  /** @param {StoredFlow} theirs */
  function take(theirs) {
    [base, isInConflict] = [theirs, false];
    box.set(theirs.text);
    edited();
  }

  /** The file has changed elsewhere. That version is taken at once, unless something typed here would be lost. */
  async function meetTheirVersion() {
    if (isInConflict) return;
    const theirs = await read();
    if (theirs.revision === base.revision) return;
    if (!isEdited() || box.text() === theirs.text) return take(theirs);
    isInConflict = true;
    async function load() {
      const mine = box.text();
      take(await read());
      fill(
        notices,
        card(
          "Your text, to copy from",
          button("Close", () => void fill(notices)),
          show(mine),
        ),
      );
    }
    const message =
      "The file was changed elsewhere, so your text cannot be saved over it. Load that version, and make your edit there.";
    fill(notices, notice("bad", message), h("div", "actions", button("Load the changed file", load)));
  }

  async function save() {
    const text = box.text();
    if (!isInConflict) fill(notices);
    try {
      /** @type {import("./work.js").SavedFlow} */
      const { stored: written, problem, allow } = await api("editor/save", { ...place, text, revision: base.revision });
      if (!written) return await meetTheirVersion();
      [base, isInConflict] = [written, false];
      edited();
      const lapsed = "Its recorded grant was given to the flows as they were. Renew it in a terminal:";
      const unloadable =
        problem && notice("bad", `Saved, but the sources no longer load: ${problem.message}`, problem.hint);
      fill(notices, unloadable, allow && notice("warn", lapsed), allow && commandLine(allow));
    } catch (error) {
      notices.append(trouble(error));
    }
  }

  const saver = button("Save", save, "primary");
  const discard = confirmButton("Discard", "Go back to the file as it is saved?", async () => {
    take(await read());
    fill(notices);
  });
  const run = h("a", { class: "button", href: link("flows", place.source, id) }, "Run the saved flow");
  const text = card(
    "Text",
    h("div", "aside", tally, state),
    box.element,
    h("div", "actions", saver, discard, run, h("kbd", "", "Ctrl S")),
    findings,
  );
  const side = h(
    "div",
    "stack",
    card("Graph", null, picture),
    toolInserter(place.source, box),
    drafter(place.source, id, box, model),
  );
  const element = h("div", "stack", heading(path, id, ""), notices, h("div", "columns editing", text, side));
  element.addEventListener("keydown", (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    saver.click();
  });
  box.set(unsaved.get()?.text ?? base.text);
  edited();
  return { element, check };
}
