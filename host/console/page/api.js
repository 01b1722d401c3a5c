import { report } from "./connection.js";
import { Trouble } from "./dom.js";
import { parse } from "./json.js";
import { authorization } from "./token.js";

/** The console did not answer, or did not take the token. The banner says which. */
export class Disconnected extends Trouble {}

/**
 * @template T
 * @param {string} action
 * @param {object} request
 * @param {AbortSignal} [signal] Aborting a call cancels it.
 * @param {(text: string) => unknown} [read] Parses the reply.
 * @returns {Promise<T>}
 */
export async function api(action, request = {}, signal, read = parse) {
  const headers = { authorization: authorization(), "content-type": "application/json" };
  const body = JSON.stringify(request);
  let response, text;
  try {
    response = await fetch(`api/${action}`, { method: "POST", headers, body, signal });
    text = await response.text();
  } catch (error) {
    if (signal?.aborted) throw error;
    report("stopped");
    throw new Disconnected({ message: "The console is not running." });
  }
  if (response.status === 401) {
    // A newer token may have arrived meanwhile.
    if (headers.authorization === authorization()) report("locked");
    throw new Disconnected(JSON.parse(text));
  }
  report("live");
  if (!response.ok) throw new Trouble(JSON.parse(text));
  return /** @type {T} */ (read(text));
}

/**
 * The address of a place in the page.
 * @param {string[]} parts
 */
export function link(...parts) {
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}
