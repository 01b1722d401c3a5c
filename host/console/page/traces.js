import { link } from "./api.js";
import { card, duration, fill, placeholder } from "./dom.js";
import { heading, picker } from "./picker.js";
import { nameOf, runs, stateOf, watch } from "./runs.js";
import { waterfall } from "./waterfall.js";

/** @typedef {import("./types.js").Run} Run */

/** @param {Run} run */
function describe({ id, roots }) {
  const state = stateOf(roots[roots.length - 1]);
  const took = duration(roots.reduce((sum, root) => sum + root.record.duration_ms, 0));
  const time = new Date(roots[0].record.started_ms).toLocaleTimeString();
  const detail = [time, state !== "running" && took, state !== "done" && state].filter(Boolean).join(" · ");
  return { href: link("traces", id), group: "Newest first", label: nameOf(roots[0]), detail, tone: `run ${state}` };
}

/** @returns {import("./types.js").View} */
export function tracesView() {
  const list = picker("trace");
  const trace = waterfall();
  /** Without one, the newest run is shown. */
  let chosen = "";

  async function draw() {
    const all = [...runs.values()].filter((run) => run.roots.length > 0).reverse();
    list.setItems(all.map(describe));
    const run = all.find((each) => each.id === chosen) ?? all[0];
    if (!run) return void fill(list.detail, placeholder("Run a tool or a flow, and its trace is kept here."));
    const [root] = run.roots;
    const top = heading(root.record.source ?? root.record.type, nameOf(root), "");
    await list.select(link("traces", run.id), async () => [top, card("Trace", null, trace.element)]);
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
