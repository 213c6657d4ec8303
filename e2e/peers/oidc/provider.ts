// An OpenID Connect provider, by the certified `oidc-provider` library. Any password is right, and
// the login name is the user's address.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { parseArgs } from "node:util";
import Provider from "oidc-provider";

const { values: flags } = parseArgs({
  options: {
    host: { type: "string", default: "127.0.0.1" },
    port: { type: "string", default: "0" },
    // The host in the issuer's URL. To a browser, localhost is another site than 127.0.0.1.
    name: { type: "string" },
    // With these, there is a confidential client called `portal`.
    "client-secret": { type: "string" },
    "redirect-uri": { type: "string", multiple: true },
  },
});

const server = createServer().listen(Number(flags.port), flags.host);
await once(server, "listening");
const { port } = server.address() as AddressInfo;

const portal = { client_id: "portal", client_secret: flags["client-secret"], redirect_uris: flags["redirect-uri"] };
const provider = new Provider(`http://${flags.name ?? flags.host}:${port}`, {
  clients: portal.client_secret ? [portal] : [],
  claims: { email: ["email", "email_verified"], profile: ["name"] },
  pkce: { required: () => true },
  findAccount: (_context, email) => ({
    accountId: email,
    claims: () => ({ sub: email, email, email_verified: true, name: email.split("@")[0] }),
  }),
});
server.on("request", provider.callback());
console.log(`listening on ${flags.host}:${port}`);
