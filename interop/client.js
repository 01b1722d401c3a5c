// The official TypeScript client against the conformance guest: node client.js (URL | COMMAND ARG...)
import assert from "node:assert/strict";
import { argv, env, stdout } from "node:process";
import { URL } from "node:url";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [target, ...args] = argv.slice(2);

/**
 * @param {"legacy" | "auto"} mode
 * @param {string} revision
 */
async function check(mode, revision) {
  const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
  const client = new Client({ name: "interop", version: "1" }, options);
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    /** @type {Record<string, string>} */
    const content = params.message.includes("name") ? { name: "Zoë" } : { color: "green" };
    return { action: "accept", content };
  });
  await client.connect(
    target.startsWith("http://")
      ? new StreamableHTTPClientTransport(new URL(target))
      : new StdioClientTransport({ command: target, args, env: { GREENTIC_HOME: env.GREENTIC_HOME ?? "" } }),
  );
  assert.equal(client.getNegotiatedProtocolVersion(), revision);

  const { tools } = await client.listTools();
  assert.equal(tools.find((tool) => tool.name === "test_simple_text")?.annotations?.readOnlyHint, true);

  /** @param {string} name */
  const call = (name, values = {}) => client.callTool({ name, arguments: values });
  /** @param {string} name */
  const kinds = async (name) => (await call(name)).content.map((block) => block.type);
  assert.deepEqual(await kinds("test_multiple_content_types"), ["text", "image", "resource"]);
  assert.deepEqual(await kinds("test_audio_content"), ["audio"]);
  assert.deepEqual(await kinds("test_resource_link"), ["resource_link"]);
  assert.deepEqual((await call("test_structured_list")).structuredContent, mode === "auto" ? [1, 2] : undefined);
  assert.equal((await call("test_error_handling")).isError, true);
  await assert.rejects(call("absent"), /there is no tool/);

  const mirrored = await call("test_mirrored_header", { region: "Zürich" });
  assert.deepEqual(mirrored.content, [{ type: "text", text: 'Got {"region":"Zürich"}' }]);
  const answered = await call("test_input_required_result_multi_round");
  assert.deepEqual(answered.content, [{ type: "text", text: 'Got {"color":"green","name":"Zoë"}' }]);

  const { contents } = await client.readResource({ uri: (await client.listResources()).resources[0].uri });
  assert.deepEqual(contents, [{ uri: "test://static-text", mimeType: "text/plain", text: "A fixed text." }]);
  const { messages } = await client.getPrompt({ name: (await client.listPrompts()).prompts[0].name });
  assert.deepEqual(messages, [{ role: "user", content: { type: "text", text: "Say hello." } }]);

  await client.close();
  stdout.write(`  ${revision}: passed\n`);
}

await check("legacy", "2025-11-25");
await check("auto", "2026-07-28");
