// The official TypeScript client, signed in by OAuth: node team_client.js URL
// It prints the address of the sign-in and reads the one that the browser was sent back to. From then on it reads a call
// from each line, and prints its result.
import assert from "node:assert/strict";
import { argv, stdin, stdout } from "node:process";
import { createInterface } from "node:readline";
import { URL } from "node:url";

import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

/** @import { OAuthClientProvider, OAuthDiscoveryState, StoredOAuthClientInformation, StoredOAuthTokens } from "@modelcontextprotocol/client" */

// Nothing listens here: the browser stops at this address, and hands it over.
const redirectUrl = "http://127.0.0.1/handed-over";
const lines = createInterface({ input: stdin })[Symbol.asyncIterator]();

/** @type {{ client?: StoredOAuthClientInformation, tokens?: StoredOAuthTokens, discovery?: OAuthDiscoveryState, verifier: string }} */
const saved = { verifier: "" };

/** @type {OAuthClientProvider} */
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "interop", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => void (saved.discovery = discovery),
  redirectToAuthorization: (url) => void stdout.write(`${url}\n`),
};

const transport = () => new StreamableHTTPClientTransport(new URL(argv[2]), { authProvider });
const newClient = () => new Client({ name: "interop", version: "1" });

const refused = transport();
await assert.rejects(newClient().connect(refused), UnauthorizedError);
await refused.finishAuth(new URL((await lines.next()).value).searchParams);

const client = newClient();
await client.connect(transport());
for await (const line of lines) {
  stdout.write(`${JSON.stringify(await client.callTool(JSON.parse(line)))}\n`);
}
await client.close();
