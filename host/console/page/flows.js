import { api, link } from "./api.js";
import { bench, keptPanel } from "./bench.js";
import { badge, card, duration, empty, fill, h, statusBadge, trouble } from "./dom.js";
import { drawGraph } from "./graph.js";
import { heading, picker } from "./picker.js";
import { nameOf, stateOf, walk } from "./runs.js";
import { particulars } from "./waterfall.js";

/** @typedef {import("./types.js").Span} Span */
/** @typedef {import("./types.js").FlowSummary} FlowSummary */

/** @param {Span} call */
function showCall(call) {
  const state = stateOf(call);
  const mark = state === "done" ? badge(duration(call.record.duration_ms), "good") : statusBadge(state);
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
    const said = h("div", "", h("h3", "", "Reply"), h("p", "reply", reply || (node.ended ? "No text." : "…")));
    const did = h("div", "", h("h3", "", "Tool calls"), ...calls, calls.length === 0 && h("p", "help", "None."));
    return card(`Agent ${node.record.node}`, null, h("div", "columns", said, did));
  }

  /** @param {Span[]} spans */
  const draw = (spans) => fill(element, ...spans.filter((span) => span.record.kind === "agent").map(conversation));
  return { element, draw };
}

/**
 * @param {FlowSummary} flow
 * @param {import("./types.js").Graph} graph
 */
function runner({ source, id }, graph) {
  const picture = drawGraph(graph);
  const agents = conversations();

  /** @param {import("./types.js").Run | undefined} run */
  function progressed(run) {
    const roots = run?.roots ?? [];
    const own = roots.filter((root) => root.record.flow === id).flatMap((root) => root.children);
    picture.light(own.map((span) => ({ id: span.record.node ?? "", state: stateOf(span) })));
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

/** @param {FlowSummary} flow */
function hrefOf({ source, id }) {
  return link("flows", source, id);
}

/** @param {FlowSummary} flow */
async function panelOf(flow) {
  try {
    /** @type {import("./types.js").Graph} */
    const graph = await api("flow", { source: flow.source, id: flow.id });
    return keptPanel(hrefOf(flow), graph, () => runner(flow, graph));
  } catch (error) {
    return [heading(flow.source, flow.id, ""), trouble(error)];
  }
}

/** @returns {import("./types.js").View} */
export function flowsView() {
  const list = picker("flow");
  return {
    element: list.element,
    async show([source, id]) {
      /** @type {FlowSummary[]} */
      const flows = await api("flows");
      list.setItems(
        flows.map((flow) => ({ href: hrefOf(flow), group: flow.source, label: flow.id, detail: flow.summary ?? "" })),
      );
      const flow = source ? { source, id } : flows[0];
      const none = async () => [
        heading("", "Flows", ""),
        empty("The sources have no flows", "A pack or a .ygtc file does."),
      ];
      await (flow ? list.select(hrefOf(flow), () => panelOf(flow)) : list.select(link("flows"), none));
    },
  };
}
