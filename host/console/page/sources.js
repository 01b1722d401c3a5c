import { api, link } from "./api.js";
import { badge, button, card, commandLine, count, empty, fill, h, notice, placeholder, table, toast } from "./dom.js";
import { heading } from "./picker.js";

/** @typedef {import("./types.js").Finding} Finding */
/** @typedef {import("./types.js").Health} Health */
/** @typedef {import("./types.js").Source} Source */

/**
 * @param {import("./types.js").Permission} permission
 * @param {Health | undefined} health
 */
function stateOf({ asked, granted, source, set }, health) {
  if (!granted) return badge("not granted", "warn");
  if (set === false) return badge("has no value", "warn");
  if (source && !health) return badge("checking");
  if (health?.unreadable.some((name) => source === `store:${name}`)) return badge("cannot be read", "bad");
  return asked ? badge("granted", "good") : badge("not asked for");
}

/** @param {Finding[]} findings */
function verdict(findings) {
  const errors = findings.filter((finding) => finding.severity === "error").length;
  if (errors > 0) return badge(count(errors, "error"), "bad");
  return findings.length > 0 ? badge(count(findings.length, "warning"), "warn") : badge("healthy", "good");
}

/**
 * @param {Finding} finding
 * @param {boolean} isUnderCommand The doctor's own advice names the command without its arguments.
 */
function showFinding({ severity, code, message, file, line, column, fix }, isUnderCommand) {
  const advice = isUnderCommand ? fix?.replace("`greentic allow`", "the command above") : fix;
  const shown = notice(severity === "error" ? "bad" : "warn", message, advice);
  shown.prepend(h("p", "place", `${severity} ${code} · ${[file, line, column].filter(Boolean).join(":")}`));
  return shown;
}

/** @param {NonNullable<Source["grant"]>} grant */
function showGrant({ command, secrets }) {
  const links = secrets.flatMap((name, at) => [at > 0 && ", ", h("a", { href: link("secrets", name) }, name)]);
  const steps = "To grant what it lacks, run this in the console's folder, and then read the sources again.";
  const keys = secrets.length > 0 && h("p", "help", "The command names secrets for you to set: ", ...links);
  return h("div", "grant", h("p", "", steps), commandLine(command), keys);
}

/**
 * @param {Source} source
 * @param {Health | undefined} health Absent until the doctor has answered.
 */
function showSource({ name, kind, version, identity, access, grant }, health) {
  const findings = health?.findings.filter((finding) => finding.source === name) ?? [];
  const rows = access.flatMap(({ component, permissions }) =>
    permissions.map((each) => [
      h("b", "", component),
      each.kind,
      each.asked ? h("code", "", each.name) : "–",
      each.granted ? h("code", "", each.source ? `${each.name} from ${each.source}` : each.name) : "–",
      stateOf(each, health),
    ]),
  );
  const isBroken = findings.some((finding) => finding.severity === "error");
  const hasOnlyChanged = findings.length === 0 && health?.changed.includes(name);
  return card(
    name,
    !health ? badge("checking") : hasOnlyChanged ? badge("changed on disk", "warn") : verdict(findings),
    h("p", "help", [kind.replace("_", " "), version, identity].filter(Boolean).join(" · ")),
    rows.length > 0 && table(["Component", "Kind", "Asks for", "Is granted", "State"], rows),
    rows.length === 0 && health && !isBroken && placeholder("It asks for nothing, and has only clocks and randomness."),
    grant && showGrant(grant),
    ...findings.map((finding) => showFinding(finding, grant !== null)),
  );
}

/** @returns {import("./types.js").View} */
export function sourcesView() {
  const [status, list] = [h("span", { role: "status" }), h("div", "stack")];
  let latestTurn = 0;

  /**
   * @param {Source[]} sources
   * @param {Health} [health]
   */
  function draw(sources, health) {
    const general = health?.findings.filter((finding) => !finding.source) ?? [];
    fill(status, health ? verdict(health.findings) : badge("checking"));
    fill(
      list,
      (health?.changed.length ?? 0) > 0 &&
        notice("warn", "Files have changed on disk. Calls use the old ones until the sources are read again."),
      ...general.map((finding) => showFinding(finding, false)),
      ...sources.map((source) => showSource(source, health)),
      sources.length === 0 && empty("No sources", "Name a pack, a flow or an API description after greentic console."),
    );
  }

  async function show() {
    const turn = ++latestTurn;
    /** @type {Source[]} */
    const sources = await api("sources");
    if (turn === latestTurn) draw(sources);
    /** @type {Health} */
    const health = await api("doctor");
    if (turn === latestTurn) draw(sources, health);
  }

  // On success, the host has every tab show its section again.
  const reload = button("Read the sources again", async () => {
    await api("reload").catch((error) => show().then(() => Promise.reject(error)));
    toast("The sources were read again.");
  });
  const top = heading(
    "",
    "Sources",
    "A source asks, and the operator grants. This section cannot grant anything.",
    status,
    reload,
  );
  return { element: h("div", "page narrow", top, list), show };
}
