import { h } from "./dom.js";

/**
 * A list of names and values, without the names that have no value.
 * @param {Record<string, import("./dom.js").Child>} all
 */
export function facts(all) {
  const given = Object.entries(all).filter(([, value]) => value);
  return h("dl", "facts", ...given.flatMap(([name, value]) => [h("dt", "", name), h("dd", "", value)]));
}
