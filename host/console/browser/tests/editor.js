import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { json } from "../servers.js";
import { inventory } from "../sources.js";

const FILE = "depot/flows/check.ygtc";
const FLOW = `# Says whether a product needs ordering.
id: check
type: job
nodes:
  stock:
    mcp.exec: {component: inventory, action: get_stock, args: {sku: in.sku}}
    routing:
      - {condition: stock.payload.in_stock < 10, to: low} # the usual limit
      - {to: fine}
  low:
    template: Order more.
    routing: out
  fine:
    template: There are enough.
    routing: out
# The end.
`;
const DRAFT =
  "id: main\ntype: job\nnodes:\n  account:\n    mcp.exec: {component: inventory, action: get_account}\n    routing: out\n";

/** @type {import("../harness.js").Setup} */
export const setup = ({ write, servers }) => {
  write("depot/pack.yaml", { pack_id: "depot", components: [{ id: "inventory", spec: "inventory.json" }] });
  write("depot/inventory.json", inventory(servers.origin));
  write(FILE, FLOW.replaceAll("\n", "\r\n"));
  servers.routes.set("model", (_, response) =>
    json(response, { choices: [{ message: { content: DRAFT }, finish_reason: "stop" }] }),
  );
  return ["depot", "--endpoint", `${servers.origin}/model`, "--model", "scripted"];
};

/** @param {import("playwright-core").Page} page */
const box = (page) => page.getByRole("textbox", { name: "Text of the flow" });

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "a mistake is marked at its line as it is typed, and is still there after a reload"({
    page,
    open,
    card,
    sees,
    inspect,
  }) {
    await open("Editor");
    await sees(card("Text"), "no findings");
    assert.equal(await page.locator(".graph .node").count(), 3);
    await box(page).fill(FLOW.replace("get_stock", "get_stok"));
    await page.getByRole("button", { name: "Line 6" }).waitFor();
    await page.reload();
    await sees(page.locator(".marks"), "has no tool");
    await inspect("editor");
  },

  async "it is mended, given a tool and saved, by keyboard alone"({ page, card, sees, tabTo, folder }) {
    await tabTo(page.getByRole("button", { name: "Line 6" }));
    await page.keyboard.press("Enter");
    const before = await box(page).evaluate((/** @type {HTMLTextAreaElement} */ area) =>
      area.value.slice(0, area.selectionStart),
    );
    for (let at = before.length; at < FLOW.indexOf("get_stock") + "get_sto".length; at++)
      await page.keyboard.press("ArrowRight");
    await page.keyboard.type("c");
    await sees(card("Text"), "no findings");
    await tabTo(page.getByRole("searchbox"));
    await page.keyboard.type("order more from the supplier");
    await page.keyboard.press("Enter");
    await page.locator('.graph [data-id="create_order"]').waitFor();
    await page.keyboard.press("Control+s");
    await sees(card("Text"), /^saved$/);
    const saved = readFileSync(join(folder, FILE), "utf8");
    assert.match(saved, /routing: out\r\n {2}create_order:\r\n {4}mcp\.exec:\r\n/);
    assert.equal(saved.replace(/ {2}create_order:[^#]*/, ""), FLOW.replaceAll("\n", "\r\n"));
  },

  async "an edit made elsewhere is not overwritten, and neither text is lost"({
    page,
    card,
    sees,
    press,
    write,
    folder,
  }) {
    await box(page).fill(`${FLOW}# Mine.\n`);
    write(FILE, `${FLOW}# Theirs.\n`);
    await press("Save");
    await sees(page.locator("main"), "changed elsewhere");
    assert.match(readFileSync(join(folder, FILE), "utf8"), /Theirs/);
    await press("Load the changed file");
    await sees(card("Your text, to copy from"), "# Mine.");
    assert.match(await box(page).inputValue(), /Theirs/);
  },

  async "a new flow is drafted from a description, and the draft can be undone"({ page, press, sees, field, card }) {
    await page.getByRole("link", { name: "New flow" }).click();
    await field("name").fill("whoami");
    await press("Create");
    await page.getByRole("heading", { name: "whoami" }).waitFor();
    await page.getByRole("textbox", { name: "Description of the flow" }).fill("Say whose account this is");
    await press("Draft");
    await page.locator('.graph [data-id="account"]').waitFor();
    await sees(card("Text"), "not saved");
    assert.equal(await box(page).inputValue(), DRAFT.replace("main", '"whoami"'));
    await page.keyboard.press("Control+z");
    await sees(card("Text"), /^saved$/);
  },
};
