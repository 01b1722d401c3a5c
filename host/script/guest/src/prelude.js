// What a script finds around it: `tools`, `call`, `console` and timers, and the loop that runs it.
// It is evaluated at build time. The host trusts nothing that comes from here, since a script can change any built-in.

"use strict";

/**
 * @typedef {object} Natives
 * @property {(head: string, body: string) => void} send
 * @property {() => [string, string]} receive
 * @property {(code: string, name: string) => any} evaluate
 * @property {() => void} runJobs
 * @property {(milliseconds: number) => void} setClock
 * @property {() => boolean} hasReadClock
 */

/** @param {Natives} natives */
({ send: sendText, receive, evaluate, runJobs, setClock, hasReadClock }) => {
  const { parse, stringify, rawJSON } = /** @type {any} */ (JSON);

  // ---- Chance

  let hasUsedChance = false;
  let hasToldOfChance = false;
  const randomState = new Uint32Array(4);

  /** The generator is sfc32, which the host seeds. */
  function randomWord() {
    hasUsedChance = true;
    const [a, b, c, counter] = randomState;
    const word = (a + b + counter) >>> 0;
    randomState.set([b ^ (b >>> 9), c + (c << 3), ((c << 21) | (c >>> 11)) + word, counter + 1]);
    return word;
  }

  Math.random = () => ((randomWord() >>> 5) * 2 ** 26 + (randomWord() >>> 6)) / 2 ** 53;

  function randomUUID() {
    /** @param {string} mark */
    const digit = (mark) => (mark === "x" ? randomWord() & 15 : (randomWord() & 3) | 8).toString(16);
    return "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(/[xy]/g, digit);
  }

  /**
   * Sends a message. The host is told first if the script has read the clock or a random number.
   * @param {string} head It is JSON.
   */
  function send(head, body = "") {
    if (!hasToldOfChance && (hasUsedChance || hasReadClock())) {
      hasToldOfChance = true;
      sendText('"used_chance"', "");
    }
    sendText(head, body.toWellFormed());
  }

  // ---- JSON that keeps every digit

  /**
   * Past 1e21 a number is written with an exponent, and one with few digits, such as 1e30, is what somebody meant.
   * @param {unknown} value
   */
  function isRounded(value) {
    if (typeof value !== "number" || Math.abs(value) < 2 ** 53 || !Number.isFinite(value)) return false;
    return Math.abs(value) < 1e21 || Number(value.toPrecision(15)) !== value;
  }

  /** @type {(key: string, value: any, context: {source: string}) => unknown} */
  function exactly(_key, value, { source }) {
    if (typeof value !== "number" || Math.abs(value) < 2 ** 53) return value;
    return /^-?\d+$/.test(source) ? BigInt(source) : value;
  }

  /** @type {(text: string, hasLongIntegers: boolean) => any} */
  const fromJson = (text, hasLongIntegers) => (hasLongIntegers ? parse(text, exactly) : parse(text));

  JSON.parse = (text, reviver) => (reviver ? parse(text, reviver) : fromJson(text, /\d{16}/.test(text)));

  /** @type {(key: string, value: unknown) => unknown} */
  function refuseLoss(key, value) {
    if (isRounded(value)) {
      throw new RangeError(`\`${key}\` is past 2^53, where a number loses digits; write it as a BigInt, such as 9007199254740993n`);
    }
    if (typeof value === "number" && !Number.isFinite(value)) throw new RangeError(`\`${key}\` is ${value}, which JSON cannot hold`);
    return value;
  }

  /** @type {(type: Function, toJSON: (this: any) => unknown) => void} */
  const convert = (type, toJSON) => {
    Object.defineProperty(type.prototype, "toJSON", { value: toJSON, writable: true, configurable: true });
  };
  // JSON.stringify throws for a BigInt, and gives `{}` for the others.
  convert(BigInt, function () { return rawJSON(String(this)); });
  convert(Set, function () { return [...this]; });
  convert(Map, function () { return Object.fromEntries(this); });
  convert(Error, function () { return { name: this.name, message: this.message, ...this }; });
  convert(Promise, () => { throw new TypeError("a promise is not a value yet; `await` it, or use Promise.all for a list"); });

  // ---- Calls and timers

  class ToolError extends Error {}
  ToolError.prototype.name = "ToolError";
  /** The id of the call behind each of those errors. @type {WeakMap<object, number>} */
  const callOf = new WeakMap();

  /** @type {Map<number, (isOk: boolean, value: any) => void>} */
  const waiting = new Map();
  /** @type {Set<number>} */
  const timers = new Set();
  let lastId = 0;

  /** @type {(source: string | null, tool: string, args: unknown, withMeta: boolean) => Promise<unknown>} */
  function request(source, tool, args, withMeta) {
    // It is made now, while the stack still shows the line of the call.
    const error = new ToolError();
    return new Promise((resolve, reject) => {
      const body = stringify(args ?? {}, refuseLoss) ?? "null";
      waiting.set(++lastId, (isOk, value) => (isOk ? resolve(value) : reject(Object.assign(error, value))));
      callOf.set(error, lastId);
      send(`{"call":{"id":${lastId},"source":${stringify(source)},"tool":${stringify(tool.toWellFormed())},"with_meta":${withMeta}}}`, body);
    });
  }

  /** @type {(callback: Function, milliseconds?: unknown, ...args: unknown[]) => number} */
  function setTimeout(callback, milliseconds, ...args) {
    const id = ++lastId;
    timers.add(id);
    waiting.set(id, () => timers.delete(id) && callback(...args));
    send(`{"sleep":{"id":${id},"ms":${Math.min(Math.max(Math.ceil(Number(milliseconds)) || 0, 0), 2 ** 31)}}}`);
    return id;
  }

  /** @param {number} id */
  function clearTimeout(id) {
    if (timers.delete(id)) waiting.delete(id);
  }

  /**
   * An object that has a member of every name. The host knows which of them are tools.
   * @type {(target: object, member: (name: string) => unknown) => object}
   */
  const anyMember = (target, member) =>
    new Proxy(target, {
      // `await` and JSON.stringify look for these two on any object.
      get: (_, name) => (typeof name === "symbol" || name === "then" || name === "toJSON" ? undefined : member(name)),
      ownKeys() {
        throw new TypeError("a script cannot list the tools; search for them first");
      },
    });

  /** @param {string} name */
  const source = (name) =>
    anyMember(
      (/** @type {unknown} */ args) => request(null, name, args, false),
      (tool) => (/** @type {unknown} */ args) => request(name, tool, args, false),
    );

  // ---- The console

  /** @param {unknown} value */
  function show(value) {
    try {
      if (typeof value === "string") return value;
      return typeof value === "object" && !(value instanceof Error || value instanceof RegExp) ? stringify(value) : String(value);
    } catch {
      return Object.prototype.toString.call(value);
    }
  }

  /** @param {unknown[]} values */
  const log = (...values) => send('"log"', values.map(show).join(" "));

  // ---- Helpers that browsers and Node have

  class TextEncoder {
    encode(text = "") {
      return Uint8Array.from(unescape(encodeURIComponent(text.toWellFormed())), (byte) => byte.charCodeAt(0));
    }
  }

  class TextDecoder {
    constructor(label = "utf-8") {
      if (!/^utf-?8$/i.test(label)) throw new RangeError("only UTF-8 can be decoded");
    }

    /** @param {ArrayLike<number>} bytes */
    decode(bytes) {
      return decodeURIComponent(/** @type {any} */ (new Uint8Array(bytes)).toHex().replace(/../g, "%$&"));
    }
  }

  /** @type {(value: any, copies: Map<object, unknown>) => any} */
  function copy(value, copies) {
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    if (value instanceof Date || value instanceof RegExp || ArrayBuffer.isView(value)) return new /** @type {any} */ (value).constructor(value);
    if (value instanceof Map || value instanceof Set) return new /** @type {any} */ (value).constructor(copy([...value], copies));
    const result = Array.isArray(value) ? [] : {};
    copies.set(value, result);
    for (const [key, member] of Object.entries(value)) {
      Object.defineProperty(result, key, { value: copy(member, copies), enumerable: true, writable: true, configurable: true });
    }
    return result;
  }

  /** @param {string} name */
  const absent = (name) => () => {
    throw new TypeError(`a script has no \`${name}\`, since it has no network, files or modules; use \`tools\``);
  };

  const globals = Object.assign(globalThis, {
    input: null,
    fetch: absent("fetch"),
    require: absent("require"),
    tools: anyMember({}, source),
    call: (/** @type {unknown} */ name, /** @type {unknown} */ args) => request(null, String(name), args, true),
    console: { log, info: log, warn: log, error: log, debug: log, dir: log, table: log },
    crypto: { randomUUID },
    structuredClone: (/** @type {unknown} */ value) => copy(value, new Map()),
    setTimeout,
    clearTimeout,
    TextEncoder,
    TextDecoder,
  });

  // ---- The loop

  /** @type {Map<unknown, unknown>} */
  const unhandled = new Map();
  let hasCompiled = false;

  /** @type {(promise: unknown, reason: unknown, isHandled: boolean) => void} */
  function trackRejection(promise, reason, isHandled) {
    if (isHandled) unhandled.delete(promise);
    else unhandled.set(promise, reason);
  }

  /** @param {any} thrown */
  function fail(thrown) {
    const isError = thrown instanceof Error;
    const stack = isError ? String(thrown.stack).toWellFormed() : "";
    send(stringify({ failed: { stack, call: callOf.get(thrown), has_compiled: hasCompiled } }), (isError ? "" : "uncaught ") + show(thrown));
  }

  /**
   * Runs the script that the host sends, and then whatever each of the host's replies lets go on.
   * Messages are read by index, since taking an array apart makes an iterator, which is slow in QuickJS.
   */
  function runScript() {
    const start = receive();
    const input = receive()[1];
    const { seed, now, has_long_integers } = parse(start[0]);
    randomState.set(seed);
    setClock(now);
    /** @type {{isOk: boolean, value: unknown} | undefined} */
    let ending;
    const script = evaluate(start[1], "script");
    hasCompiled = true;
    script((globals.input = fromJson(input, has_long_integers))).then(
      (/** @type {unknown} */ value) => (ending = { isOk: true, value }),
      (/** @type {unknown} */ value) => (ending = { isOk: false, value }),
    );
    for (;;) {
      runJobs();
      if (ending?.isOk === false) throw ending.value;
      // A call that the script did not wait for still gets to finish. So does a timer, unless there is a result,
      // since the timer may then be a time limit that was not needed.
      if (waiting.size === (ending?.value === undefined ? 0 : timers.size)) break;
      send('"idle"');
      const message = receive();
      const { id, is_ok, now, has_long_integers } = parse(message[0]);
      const settle = waiting.get(id);
      waiting.delete(id);
      setClock(now);
      settle?.(is_ok, fromJson(message[1], has_long_integers));
    }
    if (unhandled.size > 0) throw unhandled.values().next().value;
    if (!ending) throw new Error("the script waits for a promise that nothing can settle");
    const json = stringify(ending.value);
    send(`{"returned":{"has_value":${json !== undefined},"timers":${timers.size}}}`, json ?? "null");
  }

  function run() {
    try {
      runScript();
    } catch (thrown) {
      fail(thrown);
    }
  }

  hasReadClock();
  return { run, trackRejection };
};
