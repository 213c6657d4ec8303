// A web application that uses a gateway from the browser.
// Usage: origins.ts GATEWAY BEARER PAGE_PORT
// The gateway allows the origin http://app.test:PAGE_PORT, and has an OIDC provider.
import assert from "node:assert/strict";
import { inBrowser, type Page } from "./browser.ts";

type Seen = { status: number; headers: Record<string, string>; text: string };

const [gateway, bearer, pagePort] = process.argv.slice(2);
const json = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const signedIn = { ...json, authorization: `Bearer ${bearer}` };

/** What a script on `page` can see of the answer. It throws if the browser withholds the answer. */
function fetchIn(page: Page, url: string, init: RequestInit): Promise<Seen> {
  const run = async ([url, init]: readonly [string, RequestInit]): Promise<Seen> => {
    const response = await fetch(url, init);
    const headers: Record<string, string> = {};
    response.headers.forEach((value, name) => void (headers[name] = value));
    return { status: response.status, headers, text: await response.text() };
  };
  return page.evaluate(run, [url, init] as const);
}

function post(headers: Record<string, string>, method: string, params: object): RequestInit {
  return { method: "POST", headers, body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) };
}

function refund(headers: Record<string, string>, amount: number): RequestInit {
  return post(headers, "tools/call", { name: "stripe.refund", arguments: { customer_id: "cust_123", amount } });
}

await inBrowser(async (open) => {
  const page = await open();
  const mcp = `${gateway}/mcp`;

  await page.goto(`http://app.test:${pagePort}/`);
  const challenged = await fetchIn(page, mcp, post(json, "tools/list", {}));
  assert.equal(challenged.status, 401);
  const [, address] = challenged.headers["www-authenticate"].match(/resource_metadata="([^"]+)"/) ?? [];
  const metadata = await fetchIn(page, address, { headers: { "mcp-protocol-version": "2025-11-25" } });
  assert.equal(JSON.parse(metadata.text).resource, mcp);

  const opened = await fetchIn(page, mcp, post(signedIn, "initialize", { protocolVersion: "2025-11-25" }));
  assert.ok(opened.headers["mcp-session-id"]);
  const inSession = { ...signedIn, "mcp-session-id": opened.headers["mcp-session-id"] };
  assert.match((await fetchIn(page, mcp, refund(inSession, 1))).text, /succeeded/);
  assert.equal((await fetchIn(page, mcp, { method: "DELETE", headers: inSession })).status, 200);

  await page.goto(`http://other.test:${pagePort}/`);
  await assert.rejects(fetchIn(page, mcp, refund(signedIn, 2)), /Failed to fetch/);
  await assert.rejects(fetchIn(page, address, {}), /Failed to fetch/);

  // The gateway under another name is its pages' own origin, so the browser applies no CORS there.
  await page.goto(`http://other.test:${new URL(gateway).port}/health`);
  assert.match((await fetchIn(page, "/mcp", refund(signedIn, 3))).text, /succeeded/);
  assert.equal((await fetchIn(page, "/mcp", refund(json, 4))).status, 401);
});
