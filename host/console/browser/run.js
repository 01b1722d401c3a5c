// Uses the console in headless Chromium as a person would. Each file in `tests/` gets a console of its own.
//
//   node run.js [--from-disk] [--screenshots FOLDER] GREENTIC [NAME...]
//
// NAME chooses files, such as `tools`. `--from-disk` takes the page from `page/`, so that an edit needs no build.

import { existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";

import { launch, openSession } from "./harness.js";

const FILES_AT_ONCE = 2;

const { values, positionals } = parseArgs({
  options: { "from-disk": { type: "boolean" }, screenshots: { type: "string" } },
  allowPositionals: true,
});
const [greentic, chosen] = [resolve(positionals[0]), positionals.slice(1)];
const screenshots = resolve(values.screenshots ?? join(dirname(greentic), "../console/screenshots"));
const pageFolder = ["page", "../page"].map((place) => join(import.meta.dirname, place)).find(existsSync);
const names =
  chosen.length > 0 ? chosen : readdirSync(join(import.meta.dirname, "tests")).map((it) => basename(it, ".js"));

const root = mkdtempSync(join(tmpdir(), "greentic-console-"));
const browser = await launch();

/** @param {string} name */
async function runFile(name) {
  /** @type {{ tests: import("./harness.js").Tests, setup?: import("./harness.js").Setup }} */
  const { tests, setup } = await import(`./tests/${name}.js`);
  const [lines, begun] = [[name], Date.now()];
  const place = { greentic, root, name, screenshots, pageFolder: values["from-disk"] ? pageFolder : undefined };
  const { session, checkHygiene, close } = await openSession(browser, place, setup);
  /** @type {typeof tests} */
  const last = {
    "the page was accessible, met no error, loaded nothing from elsewhere and was told no secret": checkHygiene,
  };
  for (const [title, test] of Object.entries({ ...tests, ...last })) {
    try {
      await test(session);
      lines.push(`  ok: ${title}`);
    } catch (error) {
      const path = join(screenshots, `failure-${name}.png`);
      await session.page.screenshot({ path }).catch(() => {});
      lines.push(
        `  FAILED: ${title}`,
        String(error instanceof Error ? error.stack : error),
        ...session.faults,
        `see ${path}`,
      );
      process.exitCode = 1;
      // Each test leaves the page as the next expects it.
      break;
    }
  }
  await close();
  console.log(`${lines.join("\n")}\n  (${((Date.now() - begun) / 1000).toFixed(1)} s)`);
}

async function work() {
  for (let name; (name = names.shift());) await runFile(name);
}

try {
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, work));
} finally {
  await browser.close();
  rmSync(root, { recursive: true, force: true });
}
process.exit();
