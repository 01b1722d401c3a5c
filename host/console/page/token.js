// The token that every action needs. It is kept in `localStorage`, which all tabs of this origin share and no other
// port can read. A cookie would also be sent to every other server on this machine.

import { exportDrafts, importDrafts } from "./drafts.js";

const KEY = "token";
const LOOPBACK = ["127.0.0.1", "localhost"];

export function authorization() {
  return `Bearer ${localStorage.getItem(KEY)}`;
}

/** @param {string} hash */
function fieldsOf(hash) {
  const fields = new URLSearchParams(hash.slice(1));
  const token = fields.get("token") ?? "";
  return /^\w+$/.test(token) ? { token, route: fields.get("route"), drafts: fields.get("drafts") } : undefined;
}

/**
 * Any site can link here with a token of its own invention, so one is kept only if the console accepts it.
 * @param {string} token
 */
async function keepIfAccepted(token) {
  const request = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: "{}" };
  const response = await fetch("api/ping", request).catch(() => undefined);
  if (response?.ok) localStorage.setItem(KEY, token);
  return response?.ok === true;
}

/** The token arrives after `#`, so it is in no request line and no referrer. It leaves the address bar at once. */
export async function adoptAddress() {
  const given = fieldsOf(location.hash);
  if (!given) return;
  history.replaceState(null, "", given.route?.startsWith("#/") ? given.route : "#/");
  if ((await keepIfAccepted(given.token)) && given.drafts) importDrafts(given.drafts);
}

/**
 * Goes on with the console whose address a person has pasted. If it has another port, this tab moves there with its
 * place and its drafts. The new token is never sent to the old port, which any program may have taken.
 * @param {string} text
 */
export async function adoptPasted(text) {
  const address = URL.parse(/http:\/\/\S+/.exec(text)?.[0] ?? "");
  const token = address && LOOPBACK.includes(address.hostname) && fieldsOf(address.hash)?.token;
  if (!address || !token) throw new Error("Paste the whole address, from http://127.0.0.1 to the end of the token.");
  if (address.port !== location.port) {
    const fields = new URLSearchParams({ token, route: location.hash, drafts: exportDrafts() });
    location.replace(`${address.origin}/#${fields}`);
  } else if (!(await keepIfAccepted(token))) {
    throw new Error("That address is not of a running console. Use the one that was printed last.");
  }
}
