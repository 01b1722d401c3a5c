// An OpenID provider on loopback: node provider.js PORT SITE
// Its development pages accept any password. MCP clients register themselves, and SITE's pages have a fixed client.
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { argv, env } from "node:process";

import Provider, { errors } from "oidc-provider";

const [port, site] = argv.slice(2);
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

/** @param {string} account */
const groupsOf = (account) => (account === "cleo" ? ["staff"] : ["staff", "leads"]);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "pages", client_secret: env.PAGES_SECRET, redirect_uris: [`${site}/account/signed-in`] }],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomBytes(32).toString("hex")] },
  scopes: ["openid", "offline_access", "tools"],
  claims: { openid: ["sub", "groups"] },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId, groups: groupsOf(accountId) }) }),
  extraTokenClaims: (_, token) => ("accountId" in token ? { groups: groupsOf(token.accountId) } : undefined),
  ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo(_, resource) {
        if (resource !== `${site}/mcp`) throw new errors.InvalidTarget();
        return { scope: "tools", accessTokenFormat: "jwt" };
      },
    },
  },
});
provider.listen(Number(port), "127.0.0.1");
