import { link } from "./api.js";
import { card, duration, empty, fill, h, statusBadge } from "./dom.js";
import { heading, picker } from "./picker.js";
import { nameOf, runs, stateOfRun, watch } from "./runs.js";
import { waterfall } from "./waterfall.js";

/** @typedef {import("./types.js").Run} Run */

/** @param {Run} run */
function describe(run) {
  const [{ id, roots }, state] = [run, stateOfRun(run)];
  const took = duration(roots.reduce((sum, root) => sum + root.record.duration_ms, 0));
  const time = new Date(roots[0].record.started_ms).toLocaleTimeString();
  const detail = [time, state !== "running" && took, state !== "done" && state].filter(Boolean).join(" · ");
  return {
    href: link("traces", id),
    group: roots[0].record.source ?? "",
    label: nameOf(roots[0]),
    detail,
    tone: `run ${state}`,
  };
}

/** @returns {import("./types.js").View} */
export function tracesView() {
  const list = picker("trace");
  const trace = waterfall();
  const traceCard = card("Trace", null, trace.element);
  const status = h("span");
  /** Without one, the newest run is shown. */
  let chosen = "";

  async function draw() {
    const all = [...runs.values()].filter((run) => run.roots.length > 0).reverse();
    list.setItems(all.map(describe));
    const run = chosen ? all.find((each) => each.id === chosen) : all[0];
    if (!run) {
      const why = chosen ? "This trace is no longer kept" : "No traces yet";
      const none = [heading("", "Traces", ""), empty(why, "Run a tool or a flow, and its trace is kept here.")];
      return list.select(link("traces"), async () => none);
    }
    const [root] = run.roots;
    const top = () => heading(root.record.source ?? root.record.type, nameOf(root), "", status);
    await list.select(link("traces", run.id), async () => [top(), traceCard]);
    fill(status, statusBadge(stateOfRun(run)));
    trace.draw(run);
  }

  watch("traces", () => list.element.isConnected && draw());
  return {
    element: list.element,
    show([id = ""]) {
      chosen = id;
      return draw();
    },
  };
}
