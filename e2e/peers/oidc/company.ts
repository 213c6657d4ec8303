// A company's SSO as MCP clients meet it: they register themselves, and get JWT access tokens for the
// resource that they name. Any password is right, and a login name is `USER+GROUP`.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import Provider from "oidc-provider";

const host = process.argv[2];
const server = createServer().listen(0, host);
await once(server, "listening");
const issuer = `http://${host}:${(server.address() as AddressInfo).port}`;

const provider = new Provider(issuer, {
  scopes: ["openid", "offline_access", "tools"],
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo: (_context, audience) => ({ audience, scope: "tools", accessTokenFormat: "jwt" }),
    },
  },
  extraTokenClaims: (_context, token) => {
    const [user, ...groups] = "accountId" in token ? token.accountId.split("+") : [];
    return { email: `${user}@example.com`, groups };
  },
});
server.on("request", provider.callback());
console.log(`issuer ${issuer}`);
