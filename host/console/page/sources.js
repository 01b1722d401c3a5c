import { api } from "./api.js";
import { badge, button, card, count, fill, h, notice, placeholder, table, trouble } from "./dom.js";
import { heading } from "./picker.js";

/**
 * @param {string} component
 * @param {import("./types.js").Permission} permission
 */
function permissionRow(component, { kind, name, asked, granted, source, set }) {
  const wanted = h("code", "", name);
  const given = h("code", "", source ? `${name} from ${source}` : name);
  const state = !granted
    ? badge("not granted", "warn")
    : set === false
      ? badge("has no value", "warn")
      : badge(asked ? "granted" : "not asked for", asked ? "good" : "");
  return [h("b", "", component), kind, asked ? wanted : "–", granted ? given : "–", state];
}

/** @param {import("./types.js").Source} source */
function showSource({ name, kind, version, identity, access }) {
  const rows = access.flatMap(({ component, permissions }) =>
    permissions.map((each) => permissionRow(component, each)),
  );
  return card(
    name,
    h("div", "aside", h("span", "help", identity), badge(kind.replace("_", " ")), version && badge(version)),
    rows.length > 0
      ? table(["Component", "Kind", "Asks for", "Is granted", "State"], rows)
      : placeholder("It asks for nothing, and has only clocks and randomness."),
  );
}

/** @param {import("./types.js").Finding} finding */
function showFinding({ severity, code, message, file, line, column, fix }) {
  const shown = notice(severity === "error" ? "bad" : "warn", message, fix);
  shown.prepend(h("p", "place", `${severity} ${code} · ${[file, line, column].filter(Boolean).join(":")}`));
  return shown;
}

/** @returns {import("./types.js").View} */
export function sourcesView() {
  const [sources, status] = [h("div", "stack"), h("div", "aside")];
  const findings = h("div", "stack", placeholder("Checking…"));

  async function show() {
    /** @type {import("./types.js").Source[]} */
    const all = await api("sources");
    fill(sources, ...all.map(showSource));
    /** @type {import("./types.js").Finding[]} */
    const found = await api("doctor");
    fill(status, badge(count(found.length, "finding"), found.length > 0 ? "warn" : "good"));
    fill(findings, ...found.map(showFinding), found.length === 0 && placeholder("The doctor found nothing wrong."));
  }

  const reload = button("Read the sources again", () =>
    api("reload").then(
      () => location.reload(),
      (error) => sources.prepend(trouble(error)),
    ),
  );
  const top = heading(
    "",
    "Sources",
    "A source asks, and the operator grants. This page cannot grant anything.",
    reload,
  );
  return { element: h("div", "page narrow", top, sources, card("Doctor", status, findings)), show };
}
