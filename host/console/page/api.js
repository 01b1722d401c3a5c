import { Trouble } from "./dom.js";
import { parse } from "./json.js";

// The token arrives after `#`, so it is in no request line and no referrer. It leaves the address bar at once.
const given = /^#token=(\w+)$/.exec(location.hash);
if (given) {
  sessionStorage.setItem("token", given[1]);
  history.replaceState(null, "", "#/tools");
}

/**
 * @template T
 * @param {string} action
 * @param {object} request
 * @param {AbortSignal} [signal] Aborting a call cancels it.
 * @returns {Promise<T>}
 */
export async function api(action, request = {}, signal) {
  const response = await fetch(`api/${action}`, {
    method: "POST",
    headers: { authorization: `Bearer ${sessionStorage.getItem("token")}`, "content-type": "application/json" },
    body: JSON.stringify(request),
    signal,
  });
  const text = await response.text();
  if (!response.ok) throw new Trouble(JSON.parse(text));
  return /** @type {T} */ (parse(text));
}

/**
 * The address of a place in the page.
 * @param {string[]} parts
 */
export function link(...parts) {
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}
