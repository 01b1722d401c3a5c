// Whether the console answers, and requests that are repeated for as long as the page is open.

import { Disconnected, api } from "./api.js";
import { authorization } from "./token.js";

/** @typedef {"connecting" | "live" | "stopped" | "locked"} State `locked` is a console that refuses our token. */

const RETRY_MS = 1000;

const events = new EventTarget();
/** @type {State} */
let state = "connecting";
let changes = 0;
let isProbing = false;

/** @param {State} found What the latest request has shown. */
export function report(found) {
  if (found === state) return;
  const isBack = found === "live" && state !== "connecting";
  state = found;
  events.dispatchEvent(new Event("state"));
  if (isBack) announceChange();
  if (found !== "live") keepProbing();
}

/** Asks once whether the console is back. */
export function probe() {
  return api("ping").catch(() => {});
}

async function keepProbing() {
  if (isProbing) return;
  isProbing = true;
  while (state !== "live") await sleep(RETRY_MS).then(probe);
  isProbing = false;
}

/** @param {(state: State) => void} listener Called now, and whenever the state changes. */
export function onState(listener) {
  events.addEventListener("state", () => listener(state));
  listener(state);
}

/** Says that what the page has loaded may be out of date: the sources were read again, or the console is back. */
export function announceChange() {
  changes++;
  events.dispatchEvent(new Event("change"));
}

/** @param {() => void} listener */
export function onChange(listener) {
  events.addEventListener("change", () => listener());
}

/** Grows with each such change, so that a view can tell whether what it loaded is still good. */
export function edition() {
  return changes;
}

/** @param {number} ms */
function sleep(ms) {
  return new Promise((resume) => setTimeout(resume, ms));
}

/**
 * @param {EventTarget} target
 * @param {string} type
 */
function next(target, type) {
  return new Promise((resume) => target.addEventListener(type, resume, { once: true }));
}

/**
 * Repeats `action` until `signal` aborts. A browser allows all tabs together six connections, so a hidden tab holds none.
 * @template T
 * @param {string} action It waits until it has news, unless `everyMs` is given.
 * @param {() => object} request
 * @param {(reply: T, isFresh: boolean) => void} receive `isFresh` marks the first reply of each start of the console.
 * @param {{ signal?: AbortSignal, restart?: () => void, everyMs?: number }} options `restart` resets a cursor.
 */
export async function poll(action, request, receive, { signal, restart, everyMs = 0 } = {}) {
  let [known, isFresh] = [authorization(), true];
  while (!signal?.aborted) {
    if (document.hidden || state === "stopped" || state === "locked") {
      await (document.hidden ? next(document, "visibilitychange") : next(events, "state"));
      continue;
    }
    if (known !== authorization()) {
      [known, isFresh] = [authorization(), true];
      restart?.();
    }
    const turn = new AbortController();
    document.addEventListener("visibilitychange", () => turn.abort(), { signal: turn.signal });
    const stop = signal ? AbortSignal.any([signal, turn.signal]) : turn.signal;
    try {
      receive(await api(action, request(), stop), isFresh);
      isFresh = false;
      if (everyMs) await sleep(everyMs);
    } catch (error) {
      if (stop.aborted) continue;
      if (!(error instanceof Disconnected)) console.warn(error);
      await sleep(RETRY_MS);
    } finally {
      turn.abort();
    }
  }
}

// Another tab has opened the address of a restarted console.
addEventListener("storage", () => (state === "live" ? announceChange() : probe()));
