// A plain text area with line numbers, and a message at the end of each line that has a finding.

import { fill, h } from "./dom.js";

/** @typedef {import("./types.js").Finding} Finding */

/** In pixels, as in the style sheet. */
const LINE_HEIGHT = 20;

/**
 * @param {string} label
 * @param {() => void} changed
 */
export function textBox(label, changed) {
  const quiet = { autocomplete: "off", autocapitalize: "off", autocorrect: "off", spellcheck: "false" };
  const area = h("textarea", { "aria-label": label, wrap: "off", ...quiet });
  const [numbers, marks] = [h("pre"), h("div")];
  const gutter = h("div", { class: "gutter", "aria-hidden": "true" }, numbers);
  const element = h(
    "div",
    "text-box",
    gutter,
    h("div", "sheet", h("div", { class: "marks", "aria-hidden": "true" }, marks), area),
  );
  let lineCount = 0;

  function number() {
    const lines = area.value.split("\n").length;
    if (lines === lineCount) return;
    // The findings would now stand at other lines than their own.
    fill(marks);
    lineCount = lines;
    numbers.textContent = Array.from({ length: lines }, (_, at) => at + 1).join("\n");
  }

  /**
   * Replaces a part as typing would, so that it can be undone.
   * @param {number} start
   * @param {number} end
   * @param {string} text
   */
  function replace(start, end, text) {
    area.focus();
    area.setSelectionRange(start, end);
    // No newer interface adds to the browser's own history of edits.
    if (document.activeElement === area && document.execCommand("insertText", false, text)) return;
    area.setRangeText(text, start, end, "end");
    area.dispatchEvent(new Event("input"));
  }

  /** @param {number} line Counted from 1. */
  function scrollToLine(line) {
    area.scrollTo({ left: 0, top: (line - 1) * LINE_HEIGHT - area.clientHeight / 3 });
  }

  area.addEventListener("input", () => {
    number();
    changed();
  });
  area.addEventListener("scroll", () => {
    numbers.style.translate = `0 ${-area.scrollTop}px`;
    marks.style.translate = `${-area.scrollLeft}px ${-area.scrollTop}px`;
  });
  // A new line keeps the indentation. Tab is left alone, so that the keyboard can leave the box.
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const before = area.value.slice(0, area.selectionStart);
    const line = before.slice(before.lastIndexOf("\n") + 1);
    const indent = " ".repeat(line.length - line.trimStart().length + (line.endsWith(":") ? 2 : 0));
    replace(area.selectionStart, area.selectionEnd, `\n${indent}`);
  });

  return {
    element,
    replace,
    scrollToLine,
    text: () => area.value,
    /** @param {string} text */
    set(text) {
      area.value = text;
      number();
    },
    /** @param {Finding[]} findings */
    mark(findings) {
      const lines = area.value.split("\n");
      const byLine = Map.groupBy(
        findings.filter((finding) => finding.line),
        (finding) => finding.line ?? 0,
      );
      const mark = (/** @type {[number, Finding[]]} */ [line, all]) => {
        const worst = all.find((finding) => finding.severity === "error") ?? all[0];
        const shown = h(
          "p",
          worst.severity === "error" ? "bad" : "warn",
          h("span", "", lines[line - 1]),
          worst.message,
        );
        shown.style.top = `${(line - 1) * LINE_HEIGHT}px`;
        return shown;
      };
      fill(marks, ...[...byLine].map(mark));
      area.ariaInvalid = String(findings.some((finding) => finding.severity === "error"));
    },
    /**
     * @param {number} line Counted from 1, as `column` is.
     * @param {number} column
     */
    goTo(line, column) {
      const at = area.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, column - 1);
      area.focus();
      area.setSelectionRange(at, at);
      scrollToLine(line);
    },
  };
}
