// The marketplace: the entries of the console's indexes, each with Enable or the line that adds it in a terminal.

import { api, link } from "./api.js";
import { badge, button, commandLine, count, empty, fill, h, notice, onSubmit, placeholder, trouble } from "./dom.js";
import { enablingPanel } from "./market-enable.js";
import { heading } from "./picker.js";
import { plainText } from "./prose.js";
import { go } from "./router.js";

/** @typedef {import("./work.js").Listing} Listing */

const ENABLING = link("marketplace", "enable");
/** @type {Record<string, string | undefined>} */
const KINDS = { api: "API", remote: "Hosted MCP server", npm: "npm package", pypi: "PyPI package", oci: "OCI package" };

/** @param {Listing} listing */
function offer({ name, can_be_enabled, command, added_as, is_loaded }) {
  if (added_as && is_loaded)
    return [
      h(
        "p",
        "help",
        "Added as ",
        h("code", "", added_as),
        ". Its tools are under ",
        h("a", { href: link("tools") }, "Tools"),
        ".",
      ),
    ];
  if (added_as)
    return [
      h("p", "help", "Added already. To use it here, start the console with it:"),
      commandLine(`greentic console ${added_as}`),
    ];
  if (can_be_enabled) {
    const enable = button("Enable", () => api("market/enable", { entry: name }).then(() => go(ENABLING)), "primary");
    return [h("div", "actions", enable)];
  }
  return command
    ? [h("p", "help", "It would run on your machine, so add it in a terminal:"), commandLine(command)]
    : [];
}

/** @param {Listing} listing */
function entryCard(listing) {
  const { name, kind, publisher, version, description, added_as } = listing;
  const top = h("div", "aside", h("h2", "", name), added_as && badge("added", "good"));
  const about = h("p", "help", [KINDS[kind] ?? kind, version, `by ${publisher}`].filter(Boolean).join(" · "));
  return h(
    "section",
    { class: "card entry", "aria-label": name },
    top,
    about,
    h("p", "summary", plainText(description)),
    h("div", "stack", ...offer(listing)),
  );
}

/** @returns {import("./types.js").View} */
export function marketView() {
  const box = h("input", {
    type: "search",
    placeholder: "Search APIs and MCP servers",
    "aria-label": "Search the marketplace",
  });
  const form = h(
    "form",
    { class: "toolbar", role: "search" },
    box,
    h("div", "actions", h("button", "primary", "Search")),
  );
  const [notices, entries, tally] = [h("div", "stack"), h("div", "entries"), h("p", { class: "help", role: "status" })];
  const more = button("Show more", () => load(entries.children.length));
  const about =
    "Enable an API or a hosted MCP server, and give its key when you are asked. The model never sees the key.";
  const others = [
    h("p", "help", "A service that is not listed, a command or a folder is added in a terminal:"),
    commandLine("greentic add https://api.example.com"),
    commandLine("greentic add --as notes --allow-write ./notes -- notes-server ./notes"),
  ];
  const browsing = [
    heading("", "Marketplace", about),
    form,
    notices,
    entries,
    h("div", "actions", more, tally),
    h("div", "stack", ...others),
  ];
  const enabling = enablingPanel();
  const element = h("div", "page narrow");
  let searching = new AbortController();
  /** @type {string | undefined} */
  let query;

  /** @param {number} skip */
  async function load(skip) {
    searching.abort();
    const { signal } = (searching = new AbortController());
    [tally.textContent, more.hidden] = ["Searching…", skip === 0];
    try {
      /** @type {[import("./work.js").Listings, import("./work.js").Enabling | null]} */
      const [{ listings, matches, problems }, latest] = await Promise.all([
        api("market", { query, skip }, signal),
        api("market/enabling", {}, signal),
      ]);
      if (skip === 0) fill(entries);
      entries.append(...listings.map(entryCard));
      const unfinished =
        latest &&
        !latest.ending &&
        h("p", "notice warn", `${latest.entry} is being enabled. `, h("a", { href: ENABLING }, "Go on with it"));
      const none = query
        ? empty("Nothing was found", "Try fewer words. A registry matches them only against names.")
        : placeholder("The indexes list nothing.");
      fill(
        notices,
        unfinished,
        ...problems.map((problem) => notice("warn", problem)),
        matches === 0 && problems.length === 0 && none,
      );
      more.hidden = entries.children.length >= matches;
      tally.textContent =
        matches === 0
          ? ""
          : query
            ? count(matches, "result")
            : `${entries.children.length} shown. A search finds others.`;
    } catch (error) {
      if (signal.aborted) return;
      tally.textContent = "";
      fill(notices, trouble(error));
    }
  }

  onSubmit(form, () => {
    const words = box.value.trim();
    return words === query ? load(0) : go(words ? link("marketplace", "search", words) : link("marketplace"));
  });
  return {
    element,
    async show([place, words = ""]) {
      const content = place === "enable" ? enabling.content : browsing;
      if (element.firstChild !== content[0]) fill(element, ...content);
      if (place === "enable") return enabling.follow();
      enabling.stop();
      if (words !== query) {
        [query, box.value] = [words, words];
        fill(entries);
      }
      // An index may be slow, and the section is usable meanwhile.
      load(0);
    },
    hide: enabling.stop,
  };
}
