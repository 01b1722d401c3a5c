import { api, link } from "./api.js";
import { bench } from "./bench.js";
import { badge, card, duration, fill, h, placeholder, trouble } from "./dom.js";
import { drawGraph } from "./graph.js";
import { heading, picker } from "./picker.js";
import { nameOf, stateOf, walk } from "./runs.js";
import { particulars } from "./waterfall.js";

/** @typedef {import("./types.js").Span} Span */
/** @typedef {import("./types.js").FlowSummary} FlowSummary */

/** @param {Span} call */
function showCall(call) {
  const state = stateOf(call);
  const mark =
    state === "done" ? badge(duration(call.record.duration_ms), "good") : badge(state, call.ended ? "bad" : "");
  const summary = h("summary", "", h("b", "", nameOf(call)), h("code", "", call.record.input), mark);
  return h("details", "tool-call", summary, h("div", "particulars", ...particulars(call)));
}

/** Each agent node's reply, as it is written, beside the calls that the model made. */
function conversations() {
  const element = h("div", "conversations");
  /** @type {WeakMap<Span, HTMLElement>} */
  const endedCalls = new WeakMap();

  /** @param {Span} call */
  function keptCall(call) {
    const shown = endedCalls.get(call) ?? showCall(call);
    if (call.ended) endedCalls.set(call, shown);
    return shown;
  }

  /** @param {Span} node */
  function conversation(node) {
    const spans = walk([node]);
    const reply = spans.flatMap((span) => span.reply || []).join("\n\n");
    // A request to the model is a call too, of a tool that is not the model's to choose.
    const isModels = (/** @type {Span} */ { record }) =>
      record.type === "call" && !(record.source === "agent" && record.tool === "chat");
    const calls = spans.filter(isModels).map(keptCall);
    const said = h("div", "", h("h4", "", "Reply"), h("p", "reply", reply || (node.ended ? "No text." : "…")));
    const did = h("div", "", h("h4", "", "Tool calls"), ...calls, calls.length === 0 && h("p", "help", "None."));
    return card(`Agent ${node.record.node}`, null, h("div", "columns", said, did));
  }

  /** @param {Span[]} spans */
  const draw = (spans) => fill(element, ...spans.filter((span) => span.record.kind === "agent").map(conversation));
  return { element, draw };
}

/** @param {FlowSummary} flow */
async function runner({ source, id }) {
  /** @type {import("./types.js").Graph} */
  const graph = await api("flow", { source, id });
  const picture = drawGraph(graph);
  const agents = conversations();

  /**
   * @param {import("./types.js").Run | undefined} run
   * @param {boolean} isWaiting
   */
  function progressed(run, isWaiting) {
    const roots = run?.roots ?? [];
    const own = roots.filter((root) => root.record.flow === id).flatMap((root) => root.children);
    const state = (/** @type {Span} */ span) => (isWaiting && span === own.at(-1) ? "waiting" : stateOf(span));
    picture.light(own.map((span) => ({ id: span.record.node ?? "", state: state(span) })));
    agents.draw(walk(roots));
  }

  const { columns, trace } = bench({
    action: "run",
    target: { source, id },
    title: "Input",
    schema: graph.input_schema,
    progressed,
  });
  return [heading(source, id, graph.description ?? graph.title ?? ""), picture.element, columns, agents.element, trace];
}

/** @returns {import("./types.js").View} */
export function flowsView() {
  const list = picker("flow");
  return {
    element: list.element,
    async show([source, id]) {
      /** @type {FlowSummary[]} */
      const flows = await api("flows");
      const href = (/** @type {FlowSummary} */ flow) => link("flows", flow.source, flow.id);
      list.setItems(
        flows.map((flow) => ({ href: href(flow), group: flow.source, label: flow.id, detail: flow.summary ?? "" })),
      );
      if (!source && list.selected()) return;
      const flow = source ? { source, id } : flows[0];
      if (!flow) return void fill(list.detail, placeholder("The sources have no flows. A pack or a .ygtc file does."));
      await list.select(href(flow), () =>
        runner(flow).catch((error) => [heading(flow.source, flow.id, ""), trouble(error)]),
      );
    },
  };
}
