// The verifier's paste form, as a reader of a pull request uses it.
// Usage: verifier.ts URL RECEIPT_FILE PUBLIC_KEY_FILE VERDICT_FILE
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { inBrowser, screenshot, type Page } from "./browser.ts";

const [base, receiptFile, keyFile, verdictFile] = process.argv.slice(2);
const receipt = readFileSync(receiptFile, "utf8");

async function paste(page: Page, text: string, keys = ""): Promise<void> {
  await page.goto(`${base}/verify`);
  await page.fill("#receipt", text);
  await page.getByLabel("Trusted keys").fill(keys);
  await page.getByRole("button", { name: "Verify" }).click();
}

await inBrowser(async (open) => {
  const page = await open();
  await page.goto(base);
  await screenshot(page, "verifier-about");
  await page.getByRole("link", { name: "Paste a receipt" }).click();
  await page.waitForURL(`${base}/verify`);
  await page.setInputFiles("#file", receiptFile);
  await page.waitForFunction(() => document.querySelector("textarea")?.value);
  await page.getByRole("button", { name: "Verify" }).click();
  assert.equal(await page.innerText("#verdict"), "valid");
  assert.equal(await page.innerText("#key-trust"), "embedded key");
  assert.match(await page.innerText("#answer"), /does not cover: created_at/);
  await screenshot(page, "verifier-valid");

  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "Download the signed verdict" }).click();
  await (await download).saveAs(verdictFile);
  await page.getByRole("link", { name: "Link to this verdict" }).click();
  await page.waitForURL(/\/verify\/[0-9a-f]{64}\?r=/);
  assert.equal(await page.innerText("#verdict"), "valid");
  const named = page.url().split("?")[0];

  await paste(page, receipt, readFileSync(keyFile, "utf8"));
  assert.equal(await page.innerText("#key-trust"), "pinned key");
  await paste(page, receipt, "no key");
  assert.match(await page.getByRole("alert").innerText(), /not an Ed25519 public key/);

  const markup = "</textarea><img src=x onerror=alert(1)>";
  const hostile = JSON.stringify({ ...JSON.parse(receipt), run_id: markup });
  await paste(page, hostile);
  assert.equal(await page.innerText("#verdict"), "invalid");
  assert.ok((await page.innerText("#answer")).includes(markup));
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.inputValue("#receipt"), hostile);
  await screenshot(page, "verifier-invalid");

  // The browser answers for the source itself, so nothing leaves it.
  const headers = { "access-control-allow-origin": "*" };
  const sources: Record<string, string> = { "/same": receipt, "/other": receipt.replace('"created_at": ', "$&1") };
  await page.route("https://source.test/*", (route) => {
    const body = sources[new URL(route.request().url()).pathname];
    return route.fulfill({ status: body ? 200 : 404, headers, body });
  });
  const follow = (path: string) => page.goto(`${named}?from=https://source.test${path}`, { waitUntil: "commit" });
  await follow("/same");
  assert.equal(await page.innerText("#verdict"), "valid");
  assert.equal(await page.getByRole("alert").count(), 0);
  await follow("/other");
  assert.match(await page.getByRole("alert").innerText(), /not the receipt that the link names/);
  await follow("/gone");
  await page.getByText("could not be loaded").waitFor();
});
