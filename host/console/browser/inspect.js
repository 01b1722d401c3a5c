// Checks what a page shows in both themes and at both widths, and keeps a screenshot of each.

import axe from "axe-core";

export const WIDE = { width: 1400, height: 900 };
export const NARROW = { width: 400, height: 800 };

/** @returns {Promise<string[]>} It runs in the page. */
async function seriousFindings() {
  const checker = /** @type {typeof axe} */ (Reflect.get(window, "axe"));
  const { violations } = await checker.run({ resultTypes: ["violations"], preload: false });
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) =>
      nodes.slice(0, 3).map((node) => `${id}: ${node.html.slice(0, 200)}\n${node.failureSummary}`),
    );
}

/** It runs in the page. Only a graph or a block of code may scroll sideways. */
function tooWide() {
  const frames = document.querySelectorAll("html, .side, main, .page, .card:not(.graph), dialog");
  const overflowing = [...frames].filter((frame) => frame.scrollWidth > frame.clientWidth + 1);
  return overflowing.map((frame) => `too wide: ${frame.outerHTML.slice(0, 120)}`);
}

/**
 * Returns the serious findings of axe-core, and anything that is wider than its place.
 * @param {import("playwright-core").Page} page
 * @param {string} stem Of the screenshots' paths.
 */
export async function inspect(page, stem) {
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
  const findings = [];
  for (const size of [NARROW, WIDE]) {
    await page.setViewportSize(size);
    for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${stem}-${size.width}-${colorScheme}.png`, animations: "disabled" });
      const found = [...(await page.evaluate(seriousFindings)), ...(await page.evaluate(tooWide))];
      findings.push(...found.map((finding) => `${size.width} px, ${colorScheme}: ${finding}`));
    }
  }
  return findings;
}
