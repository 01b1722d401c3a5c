// Text from a tool reads as prose, and none of its own markup runs.

import assert from "node:assert/strict";

import { HTML, TOKEN } from "../servers.js";

const MARKDOWN = `Finds **open** issues, by \`label\` or snake_case_name. See [the guide](https://docs.example.com/a).

## Limits
- At most *100*
  - for each <owner>
- [Run me](javascript:window.pwned=1) ![a cat](https://pictures.example.com/cat.png)

| Field | Means |
|---|---|
| \`state\` | open &amp; closed |

<p>Also <b>HTML</b>,<br>with <a href="https://evil.example.com" onclick="window.pwned=1">https://bank.example.com</a>.</p>
<ol><li>One</li><li>Two</li></ol><div class="question"><button>Approve</button></div>`;

/** @type {import("../harness.js").Setup} */
export const setup = async ({ servers, shell, env }) => {
  servers.remoteTools.push({ name: "documented", description: MARKDOWN, inputSchema: { type: "object" } });
  env.REMOTE_TOKEN = TOKEN;
  await shell(
    `greentic server add remote ${servers.origin}/mcp --bearer env:REMOTE_TOKEN --allow-net ${servers.origin}`,
  );
  return [];
};

/** @type {import("../harness.js").Tests} */
export const tests = {
  async "Markdown and HTML read as prose, and each link shows where it leads"({ page, choose, press, inspect }) {
    await choose("documented");
    const texts = (/** @type {string} */ selector) => page.locator(`.description .prose ${selector}`).allTextContents();
    await press("Show all");
    assert.deepEqual(await texts("strong"), ["open", "HTML"]);
    assert.deepEqual(await texts("em"), ["100"]);
    assert.deepEqual(await texts("ul ul li"), ["for each <owner>"]);
    assert.deepEqual(await texts("ol li"), ["One", "Two"]);
    assert.deepEqual(await texts("td"), ["state", "open & closed"]);
    assert.deepEqual(await texts("a"), ["the guide", "https://bank.example.com"]);
    assert.deepEqual(await texts(".host"), [" (docs.example.com)", " (evil.example.com)"]);
    assert.deepEqual(await texts(":is(img, button, .question)"), []);
    assert.match(
      await page.locator(".items [aria-current=true] .detail").innerText(),
      /^Finds open issues, by label or snake_case_name/,
    );
    await inspect("prose");
  },

  async "HTML in a tool's name, schema and result stays text"({ page, choose, card, press, sees, faults }) {
    await choose("onerror", HTML);
    assert.equal(await page.locator(".description").textContent(), "bold");
    await card("Arguments").locator("select").selectOption(HTML);
    await press("Run");
    await sees(card("Result"), HTML);
    await card("Trace").locator(".call.done > summary").click();
    await sees(card("Trace").locator(".particulars"), HTML);
    assert.equal(await page.locator("main :is(img, script, #injected)").count(), 0);
    assert.equal(await page.evaluate(() => "pwned" in window), false);
    await assert.rejects(
      page.evaluate(() => (document.body.innerHTML = "<b>")),
      /TrustedHTML/,
    );
    assert.match(faults.pop() ?? "", /TrustedHTML/);
    await choose("picture");
    await press("Run");
    await card("Result")
      .getByRole("img")
      .evaluate((/** @type {HTMLImageElement} */ image) => image.decode());
  },

  async "no text makes anything but the harmless elements"({ page }) {
    const made = await page.evaluate(async (path) => {
      /** @type {typeof import("../page/prose.js")} */
      const { prose } = await import(path);
      const marks =
        "\n|\n\n|  |- |1. |> |# |```|`|**|*|_|~~|[|](|)|!|&#|x41;|&lt;|\\|---|a b|https://a.b/|javascript:|<!--|-->|<|>".split(
          "|",
        );
      const tags = [
        "a href='https://a.b'",
        "b",
        "pre",
        "ul",
        "li",
        "table",
        "tr",
        "td",
        "script",
        "img src=x",
        "h1",
        "code",
      ];
      const pieces = [...marks, "|", "\n|-|\n", ...tags.flatMap((tag) => [`<${tag}>`, `</${tag.split(" ")[0]}>`])];
      let seed = 11;
      const piece = () => pieces[(seed = (seed * 48271) % 2147483647) % pieces.length];
      const short = Array.from({ length: 3000 }, () => Array.from({ length: 30 }, piece).join(""));
      const kinds = new Set();
      for (const text of [...short, ...pieces.map((each) => each.repeat(3000))]) {
        for (const element of prose(text).querySelectorAll("*")) {
          const scheme = element instanceof HTMLAnchorElement ? element.protocol.replace("https", "http") : "";
          kinds.add(
            [element.localName, ...element.getAttributeNames(), element.className, scheme].filter(Boolean).join(" "),
          );
        }
      }
      return [...kinds];
    }, "/prose.js");
    const bare = "blockquote code em hr li p pre s strong table tbody td th thead tr ul".split(" ");
    const allowed = [...bare, "a href target rel http:", "ol start", "p class subject", "span class host"];
    assert.deepEqual(made.sort(), allowed.sort());
  },
};
