// One loopback server that plays a shop's API, a remote MCP server and a model.

import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const KEY = "planted-key-4f1c9a7e5b2d";
export const TOKEN = "planted-token-83be0d61a9";
export const HTML = `<img src=x onerror="window.pwned=1"><script>window.pwned=1</script><b id="injected">bold</b>`;
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const HOSTILE_SCHEMA = { type: "object", properties: { [HTML]: { type: "string", description: HTML, enum: [HTML] } } };

/** @typedef {import("node:http").ServerResponse} Response */

/** @param {Response} response @param {unknown} body */
export function json(response, body, status = 200) {
  response.writeHead(status, { "content-type": "application/json" });
  response.end(typeof body === "string" ? body : JSON.stringify(body));
}

/** @param {Response} response @param {{ role: string }[]} messages */
function chat(response, messages) {
  /** @param {number} index @param {string} sku */
  const call = (index, sku) => {
    const named = { name: "inventory__get_stock", arguments: JSON.stringify({ sku }) };
    return { tool_calls: [{ index, id: `call_${index}`, type: "function", function: named }] };
  };
  const hasResults = messages.some((message) => message.role === "tool");
  const words = ["Both are running low: ", "3 kettles and 3 teapots ", "are left in Rotterdam."];
  const deltas = hasResults ? words.map((content) => ({ content })) : [call(0, "kettle"), call(1, "teapot")];
  const choices = [
    ...deltas.map((delta) => ({ delta })),
    { delta: {}, finish_reason: hasResults ? "stop" : "tool_calls" },
  ];
  response.writeHead(200, { "content-type": "text/event-stream" });
  choices.forEach((choice) => response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\n`));
  response.end("data: [DONE]\n\n");
}

export async function startServers() {
  const state = {
    /** How many of the next requests for stock are answered 503. */
    outages: 0,
    /** While set, an order is answered only after a `release` event. */
    holdOrders: false,
    events: new EventEmitter(),
    /** @type {string[]} */
    orders: [],
    /** @type {{ name: string, description?: string, inputSchema: object }[]} Each but the first two echoes its request. */
    remoteTools: [HTML, "picture"].map((name) => ({ name, description: HTML, inputSchema: HOSTILE_SCHEMA })),
    /** @type {string[]} The body of each request to the MCP server. */
    remoteRequests: [],
    /** @type {Map<string, (request: import("node:http").IncomingMessage, response: Response, body: string) => unknown>} */
    routes: new Map(),
  };

  /** @param {{ method: string, params: { name: string } }} message */
  function mcp({ method, params }) {
    const said = { type: "text", text: params?.name === HTML ? HTML : `Got ${state.remoteRequests.at(-1)}` };
    const block = params?.name === "picture" ? { type: "image", mimeType: "image/png", data: PIXEL } : said;
    return {
      initialize: {
        protocolVersion: "2025-06-18",
        capabilities: { tools: {} },
        serverInfo: { name: HTML, version: "1" },
      },
      "tools/list": { tools: state.remoteTools },
      "tools/call": { content: [block] },
    }[method];
  }

  const server = createServer(async (request, response) => {
    const [, area, rest] = (request.url ?? "").split(/[/?]/);
    const body = await text(request);
    const route = state.routes.get(area);
    if (route) return route(request, response, body);
    if (area === "mcp") {
      state.remoteRequests.push(body);
      if (request.headers.authorization !== `Bearer ${TOKEN}`) return json(response, {}, 401);
      const message = JSON.parse(body || "{}");
      if (message.id === undefined) return response.writeHead(request.method === "POST" ? 202 : 405).end();
      const result = mcp(message);
      const error = result ? undefined : { code: -32601, message: "no such method" };
      return json(response, { jsonrpc: "2.0", id: message.id, result, error });
    }
    // Latency gives the waterfall something to show.
    await sleep(60);
    if (area === "chat") return chat(response, JSON.parse(body).messages);
    if (request.headers["x-api-key"] !== KEY) return json(response, { error: "no key" }, 401);
    if (area === "account") return json(response, { key: KEY });
    if (area === "stock" && state.outages-- > 0) return json(response, { error: "busy" }, 503);
    if (area === "stock") return json(response, { sku: rest, in_stock: 3, reorder_at: 10, warehouse: "Rotterdam" });
    state.orders.push(body);
    response.on("close", () => response.writableEnded || state.events.emit("abandoned"));
    if (state.holdOrders) {
      state.events.emit("held");
      await once(state.events, "release");
    }
    json(response, `{"id": 9007199254740993, "status": "confirmed", "eta_days": 4}`, 201);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return Object.assign(state, { origin: `http://127.0.0.1:${port}` });
}
