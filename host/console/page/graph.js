// A flow drawn from left to right, each node one column after the last node that leads to it.
// One that is drawn downward is laid out in the same way, and then mirrored along the diagonal.

import { h, svg } from "./dom.js";

/** @typedef {import("./types.js").Graph} Graph */
/** @typedef {{ x: number, y: number }} Point */

const NODE = { width: 168, height: 58 };
const GAP = { x: 52, labelled: 116, y: 26, downward: 30, downwardLabelled: 72 };
const MARGIN = 22;
/** How far an edge that passes other columns keeps from the nodes. */
const LANE = 20;
const LINE_HEIGHT = 13;
const MAX_LINES = 3;

/**
 * Edges that go back to an earlier node are ignored, so a loop is drawn once.
 * @param {Graph} graph
 */
function columnsOf({ start, nodes, edges }) {
  const leaving = Map.groupBy(edges, (edge) => edge.from);
  const targets = (/** @type {string} */ id) => (leaving.get(id) ?? []).flatMap((edge) => edge.to ?? []);
  /** @type {Set<string>} */
  const seen = new Set();
  /** @type {string[]} */
  const finished = [];
  /** @param {string} id */
  function visit(id) {
    if (seen.has(id)) return;
    seen.add(id);
    targets(id).reverse().forEach(visit);
    finished.push(id);
  }
  if (start) visit(start);
  nodes.forEach((node) => visit(node.id));

  /** @type {string[][]} */
  const columns = [];
  /** @type {Map<string, number>} */
  const earliest = new Map();
  for (const id of finished.reverse()) {
    const column = earliest.get(id) ?? 0;
    (columns[column] ??= []).push(id);
    targets(id).forEach((to) => earliest.set(to, Math.max(earliest.get(to) ?? 0, column + 1)));
  }
  return columns;
}

/**
 * @param {string} text
 * @param {number} length
 */
function clip(text, length) {
  const characters = [...text];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
}

/**
 * A route's condition in a few short lines, without the name of the node that it leaves.
 * @param {Graph["edges"][number]} edge
 * @param {number} width In characters.
 */
function labelLines({ from, label }, width) {
  const text = (label ?? "").replaceAll(`${from}.payload.`, "");
  const lines = text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{1,${width}}`, "gu")) ?? [];
  return lines.length > MAX_LINES
    ? [...lines.slice(0, MAX_LINES - 1), clip(lines.slice(MAX_LINES - 1).join(" "), width)]
    : [...lines];
}

/**
 * @param {Point} from
 * @param {Point} to
 * @param {number} [lane] The height at which to pass the columns in between.
 */
function route(from, to, lane) {
  if (lane === undefined) {
    const middle = (from.x + to.x) / 2;
    return `M${from.x} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}`;
  }
  const [out, into] = [from.x + LANE, to.x - LANE];
  const turn = Math.sign(into - out) * 10;
  return (
    `M${from.x} ${from.y}Q${out} ${from.y} ${out} ${(from.y + lane) / 2}Q${out} ${lane} ${out + turn} ${lane}` +
    `H${into - turn}Q${into} ${lane} ${into} ${(to.y + lane) / 2}Q${into} ${to.y} ${to.x} ${to.y}`
  );
}

/**
 * @param {Graph["nodes"][number]} node
 * @param {Point} place
 * @param {boolean} isLast Whether the flow may end here.
 */
function drawNode({ id, kind, detail }, { x, y }, isLast) {
  return svg(
    "g",
    { class: "node", transform: `translate(${x} ${y})`, role: "listitem", "data-id": id, "aria-label": id },
    svg("title", {}, `${id}: ${kind} ${detail ?? ""}`),
    svg("rect", { ...NODE, rx: 10 }),
    svg("circle", { class: "light", cx: 17, cy: 20, r: 4 }),
    svg("text", { class: "id", x: 28, y: 24 }, clip(id, isLast ? 13 : 17)),
    svg("text", { class: "about", x: 13, y: 43 }, clip(detail?.split(" ").pop() ?? kind, 23)),
    isLast && svg("text", { class: "end", x: NODE.width - 12, y: 23 }, "END"),
  );
}

/**
 * @param {Graph} graph
 * @param {{ isDownward?: boolean }} options Downward suits a narrow place.
 */
export function drawGraph(graph, { isDownward = false } = {}) {
  const columns = columnsOf(graph);
  const node = isDownward ? { width: NODE.height, height: NODE.width } : NODE;
  const turned = (/** @type {Point} */ { x, y }) => (isDownward ? { x: y, y: x } : { x, y });
  const transform = isDownward && "matrix(0 1 1 0 0 0)";
  const [plainGap, labelledGap] = isDownward ? [GAP.downward, GAP.downwardLabelled] : [GAP.x, GAP.labelled];
  const step = node.width + (graph.edges.some((edge) => edge.to && edge.label) ? labelledGap : plainGap);
  const tall = (/** @type {number} */ rows) => rows * (node.height + GAP.y) - GAP.y;
  const inner = tall(Math.max(1, ...columns.map((column) => column.length)));
  const top = MARGIN + LANE / 2;
  /** @type {Map<string, Point>} */
  const places = new Map();
  columns.forEach((ids, column) => {
    const first = top + (inner - tall(ids.length)) / 2;
    ids.forEach((id, row) => places.set(id, { x: MARGIN + column * step, y: first + row * (node.height + GAP.y) }));
  });

  const edges = graph.edges.flatMap((edge) => {
    const [a, b] = [places.get(edge.from), places.get(edge.to ?? "")];
    if (!a || !b) return [];
    const from = { x: a.x + node.width, y: a.y + node.height / 2 };
    const to = { x: b.x - 1, y: b.y + node.height / 2 };
    const lane = b.x <= a.x ? top + inner + LANE : b.x > a.x + step ? top - LANE : undefined;
    const lines = lane && !isDownward ? labelLines(edge, 60).slice(0, 1) : labelLines(edge, 16);
    // A label lies on a lane, and otherwise on the outer side of the curve.
    const first = lane ? lane + 4 : to.y > from.y ? to.y + 16 : to.y - 8 - (lines.length - 1) * LINE_HEIGHT;
    const middle = (from.x + to.x) / 2;
    const at = isDownward
      ? { x: lane ?? to.y, y: middle + 4 - ((lines.length - 1) * LINE_HEIGHT) / 2 }
      : { x: middle, y: first };
    const label = lines.map((line, index) => svg("text", { x: at.x, y: at.y + index * LINE_HEIGHT }, line));
    const element = svg(
      "g",
      edge.on_failure ? "edge rescue" : "edge",
      svg("title", {}, `${edge.from} → ${edge.to} ${edge.label ?? ""}`),
      svg("path", { transform, d: route(from, to, lane) }),
      svg("path", { class: "head", transform, d: `M${to.x} ${to.y}l-7 -4v8z` }),
      ...label,
    );
    return [{ ...edge, element }];
  });
  const last = new Set(graph.edges.filter((edge) => !edge.to).map((edge) => edge.from));
  const nodes = new Map(
    graph.nodes.map((it) => [it.id, drawNode(it, turned(places.get(it.id) ?? { x: 0, y: 0 }), last.has(it.id))]),
  );
  const { x: width, y: height } = turned({
    x: 2 * MARGIN + (columns.length - 1) * step + node.width,
    y: 2 * top + inner,
  });
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "list" }, ...edges.map((edge) => edge.element));
  picture.append(...nodes.values());
  picture.style.setProperty("--width", `${width}px`);

  /** @param {{ id: string, state: string }[]} visits In the order that they happened. */
  function light(visits) {
    const states = new Map(visits.map(({ id, state }) => [id, state]));
    const taken = new Set(visits.map(({ id }, index) => JSON.stringify([visits[index - 1]?.id, id])));
    nodes.forEach((element, id) => {
      element.setAttribute("class", `node ${states.get(id) ?? ""}`);
      element.setAttribute("aria-label", `${id} ${states.get(id) ?? ""}`);
    });
    // The visits of parallel branches are interleaved, so there an edge is taken if its end ran after its start.
    const [order, hasBranches] = [visits.map(({ id }) => id), edges.some((edge) => edge.parallel)];
    for (const { from, to, element } of edges) {
      const isInOrder = states.has(from) && order.indexOf(from) < order.lastIndexOf(to ?? "");
      element.classList.toggle("taken", hasBranches ? isInOrder : taken.has(JSON.stringify([from, to])));
    }
  }
  return {
    element: h("div", { class: "card graph", tabindex: 0, role: "group", "aria-label": "Graph" }, picture),
    light,
  };
}
