// Preloaded into a server that would listen on every interface: any free port of loopback instead.
import { type AddressInfo, Server } from "node:net";

const listen: (this: Server, port: number, host: string, ready: () => void) => Server = Server.prototype.listen;

Server.prototype.listen = function (this: Server) {
  return listen.call(this, 0, "127.0.0.1", () => console.error(`127.0.0.1:${(this.address() as AddressInfo).port}`));
};
