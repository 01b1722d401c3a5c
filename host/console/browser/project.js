// A folder with a home of its own, and the `greentic` processes that run in it.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

/** @type {Set<import("node:child_process").ChildProcess>} */
const running = new Set();
process.on("exit", () => running.forEach((child) => child.kill()));

/** @param {import("node:child_process").ChildProcess} child */
async function stop(child) {
  if (running.has(child)) await Promise.all([once(child, "exit"), child.kill()]);
}

/**
 * @param {string} greentic
 * @param {string} root The projects in one root share a cache, so that a guest is compiled only once.
 * @param {string} name
 */
export function newProject(greentic, root, name) {
  const [folder, cache] = [join(root, name), join(root, "cache")];
  const home = join(folder, "home");
  [home, cache].forEach((each) => mkdirSync(each, { recursive: true, mode: 0o700 }));
  symlinkSync(cache, join(home, "cache"));
  /** @type {NodeJS.ProcessEnv} */
  const env = {
    ...process.env,
    GREENTIC_HOME: home,
    GREENTIC_STORE_KEY: randomBytes(32).toString("hex"),
    PATH: `${dirname(greentic)}:${process.env.PATH}`,
  };
  /** @type {import("node:child_process").ChildProcess[]} */
  const children = [];

  /**
   * Starts `greentic`, which is ended with the project.
   * @param {string[]} args
   * @param {NodeJS.ProcessEnv} more Variables for this process alone.
   */
  function start(args, more = {}) {
    const child = spawn(greentic, args, { cwd: folder, env: { ...env, ...more } });
    children.push(child);
    running.add(child.on("exit", () => running.delete(child)));
    return child;
  }

  /** @param {string[]} usual The arguments of `greentic console`. */
  function newConsole(usual) {
    /** @type {ReturnType<typeof start>} */
    let child;
    let lastPort = "0";
    const host = {
      /** As it was printed, with the token. */
      address: "",
      origin: "",
      /**
       * By default it starts again as before, on the same port.
       * @param {{ args?: string[], env?: NodeJS.ProcessEnv, port?: string }} options
       */
      async start({ args = usual, env: more, port = lastPort } = {}) {
        child = start(["console", ...args, "--port", port], more);
        const said = [];
        for await (const line of createInterface(child.stderr)) {
          said.push(line);
          if (line.startsWith("Open ")) break;
        }
        child.stderr.resume();
        host.address = /^Open (\S+)/.exec(said.at(-1) ?? "")?.[1] ?? assert.fail(said.join("\n"));
        host.origin = new URL(host.address).origin;
        lastPort = new URL(host.address).port;
      },
      stop: () => stop(child),
    };
    return host;
  }

  return {
    folder,
    env,
    start,
    newConsole,
    /** @param {string} path @param {unknown} value Text, or what is written as JSON, which is YAML too. */
    write(path, value) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), typeof value === "string" ? value : JSON.stringify(value, null, 2));
    },
    /** @param {string} command Its output is returned, and a failure is thrown. */
    shell: async (command) => (await promisify(execFile)("sh", ["-c", command], { cwd: folder, env })).stdout,
    close: () => Promise.all(children.map(stop)),
  };
}
