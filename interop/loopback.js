// Preloaded into the reference server, which would listen on every interface. Prints the address that it gets.
import { Server } from "node:http";
import { stdout } from "node:process";

const listen = Server.prototype.listen;

/** @this {Server} */
Server.prototype.listen = function () {
  this.once("listening", () => {
    const { port } = /** @type {import("node:net").AddressInfo} */ (this.address());
    stdout.write(`listening on http://127.0.0.1:${port}\n`);
  });
  return listen.call(this, { host: "127.0.0.1", port: 0 });
};
