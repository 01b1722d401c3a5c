// An MCP client, as an editor or a desktop application is one: it starts `greentic serve` and talks to it over stdio.

import { createInterface } from "node:readline";

/**
 * @param {import("./harness.js").Session["start"]} start
 * @param {string[]} args Of `greentic serve`.
 */
export async function mcpClient(start, args) {
  const server = start(["serve", ...args]);
  server.stderr.resume();
  /** @type {Map<number, (result: unknown) => void>} */
  const waiting = new Map();
  createInterface(server.stdout).on("line", (line) => {
    const { id, result } = JSON.parse(line);
    waiting.get(id)?.(result);
  });
  /** @param {string} method @param {object} params */
  function ask(method, params) {
    const id = waiting.size;
    server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
    return new Promise((resume) => waiting.set(id, resume));
  }
  await ask("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "test", version: "1" },
  });
  return {
    call: (/** @type {string} */ name, /** @type {object} */ given) => ask("tools/call", { name, arguments: given }),
  };
}
