// The official TypeScript client against server-everything, through us: node proxied.js GREENTIC REGISTERED_NAME
import assert from "node:assert/strict";
import { argv, env, stdout } from "node:process";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, server] = argv.slice(2);

/** @param {"legacy" | "auto"} mode */
async function check(mode) {
  const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
  const client = new Client({ name: "interop", version: "1" }, options);
  client.setRequestHandler("elicitation/create", async () => ({ action: "accept", content: { name: "Zoë" } }));
  const changed = new Promise((resolve) => client.setNotificationHandler("notifications/resources/list_changed", resolve));
  const variables = { GREENTIC_HOME: env.GREENTIC_HOME ?? "", PATH: env.PATH ?? "" };
  const args = ["serve", `mcp:${server}`, "--timeout-ms", "2000"];
  await client.connect(new StdioClientTransport({ command, args, env: variables, stderr: "ignore" }));
  assert.match(client.getInstructions() ?? "", /Everything Server/);

  const [listed] = (await client.listResources()).resources;
  assert.equal((await client.readResource({ uri: listed.uri })).contents[0].uri, listed.uri);
  const [{ uriTemplate }] = (await client.listResourceTemplates()).resourceTemplates;
  const page = await client.readResource({ uri: uriTemplate.replace("{resourceId}", "7") });
  assert.match(JSON.stringify(page.contents), /Resource 7/);
  await assert.rejects(client.readResource({ uri: "demo://absent" }), /demo:\/\/absent/);

  assert.ok((await client.listPrompts()).prompts.some(({ name }) => name === `${server}__args-prompt`));
  const prompt = await client.getPrompt({ name: `${server}__args-prompt`, arguments: { city: "Oslo" } });
  assert.match(JSON.stringify(prompt.messages), /Oslo/);
  const { completion } = await client.complete({
    ref: { type: "ref/prompt", name: `${server}__completable-prompt` },
    argument: { name: "department", value: "Eng" },
  });
  assert.deepEqual(completion.values, ["Engineering"]);

  /** @param {string} name */
  const call = async (name, values = {}) =>
    JSON.stringify(await client.callTool({ name: `${server}__${name}`, arguments: values }));
  assert.ok((await client.listTools()).tools.some(({ name }) => name === `${server}__trigger-elicitation-request`));
  assert.match(await call("trigger-elicitation-request"), /Name: Zoë/);
  // It takes longer than the limit above, and reports progress on the way.
  assert.match(await call("trigger-long-running-operation", { duration: 3, steps: 12 }), /completed/);

  // Without `data`, this tool would download a file.
  assert.match(await call("gzip-file-as-resource", { name: "a.gz", data: "data:text/plain,a" }), /resource_link/);
  if (mode === "legacy") {
    await changed;
  }
  assert.equal((await client.readResource({ uri: "demo://resource/session/a.gz" })).contents.length, 1);

  stdout.write(`  ${server} to a client of ${client.getNegotiatedProtocolVersion()}: passed\n`);
  await client.close();
}

await check("legacy");
await check("auto");
