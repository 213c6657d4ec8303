// Drives the review pages, their static export, an offline case and the editing console.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { inBrowser, screenshot, type Page } from "./browser.ts";

const setting: Record<"review" | "console" | "token" | "directory" | "hostile" | "fingerprint", string> = JSON.parse(process.argv[2]);
const rows = (page: Page) => page.locator("tbody tr:visible");

async function browse(page: Page): Promise<void> {
  await page.goto(setting.review);
  await page.getByText(/custody approvals show/).waitFor();
  await page.getByText(/Witness 1 countersigned/).waitFor();
  await page.getByText(/leaves of the log are accounted for/).waitFor();
  assert.equal(await rows(page).filter({ hasText: "✓ verified" }).count(), 50);
  assert.ok((await page.locator(".chart .denied").count()) > 0);
  await screenshot(page, "console");
  await page.getByRole("link", { name: "Older calls" }).click();
  await page.locator(`tr[data-id="${setting.hostile}"]`).waitFor();

  await page.goto(setting.review);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Tab");
  await page.keyboard.type("cust_999\n");
  await page.waitForURL(/q=cust_999/);
  assert.equal(await rows(page).count(), 8);
  await rows(page).getByRole("link").first().press("Enter");
  await page.getByRole("heading", { name: /Rule refund-limit/ }).waitFor();
  assert.deepEqual(await page.locator(".chain b").allInnerTexts(), ["user_456", "planner", "support-agent", "stripe.refund"]);
  await screenshot(page, "receipt");

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await screenshot(page, "receipt-dark");
}

async function handOnACase(page: Page): Promise<void> {
  await page.goto(`${setting.review}?q=${setting.hostile}`);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Case page").click()]);
  const file = `${setting.directory}downloaded.case.html`;
  await download.saveAs(file);
  await page.goto(`file://${file}`);
  await page.getByText("Verified in this browser").waitFor();
  assert.match(await page.innerText("main"), /<img src=x onerror/);
  assert.equal(await page.locator("img").count(), 0);
  await page.getByText(setting.fingerprint).waitFor();
  await screenshot(page, "case");

  const openChanged = async (change: (text: string) => string) => {
    const text = readFileSync(file, "utf8");
    assert.notEqual(change(text), text);
    writeFileSync(`${setting.directory}changed.html`, change(text));
    await page.goto(`file://${setting.directory}changed.html`);
  };
  await openChanged((text) => text.replaceAll(/\b4242(?=,)/g, "42").replace("</main>", "<p>It refunded 42.</p></main>"));
  await page.getByText("Verified in this browser").waitFor();
  assert.match(await page.innerText("body"), /"amount": 4242,/);
  assert.doesNotMatch(await page.innerText("body"), /"amount": ?42,|refunded 42/);

  await openChanged((text) => text.replace(/"leafIndex":\d+/, '"leafIndex":0'));
  await page.getByText("NOT VERIFIED in this browser: the inclusion proof").waitFor();
  assert.equal(await page.locator(".ok").count(), 0);
  assert.doesNotMatch(await page.innerText("body"), /stripe\.refund/);
  await screenshot(page, "case-damaged");
}

async function searchStaticPages(page: Page): Promise<void> {
  await page.goto(`file://${setting.directory}pages/index.html`);
  assert.ok((await rows(page).count()) > 50);
  await page.getByLabel("Customer").fill("cust_999");
  assert.equal(await rows(page).count(), 8);
  await rows(page).getByRole("link").first().click();
  await page.getByRole("heading", { name: "Ten answers" }).waitFor();
}

async function edit(page: Page): Promise<void> {
  const press = (name: string) => page.getByRole("button", { name, exact: true }).click();
  await page.goto(setting.console);
  await page.getByLabel("Token").fill(setting.token);
  await press("Sign in");
  await page.getByRole("link", { name: "Policy" }).click();
  const cedar = page.getByLabel("Cedar");
  const stricter = (await cedar.inputValue()).replace("> 100000", "> 1000");
  await cedar.fill("permit (");
  await press("Save");
  await page.getByText("Not saved").waitFor();
  await cedar.fill(stricter.replace("stripe.refund", "stripe.refnud"));
  await press("Validate");
  await page.getByText(/"stripe.refnud", which no upstream offers/).waitFor();
  assert.equal(await page.getByText(/^Valid,/).count(), 0);
  await cedar.fill(stricter);
  await press("Replay the recorded calls");
  await page.getByText("allow -> deny: refund-limit").waitFor();
  await screenshot(page, "policy");
  await press("Save");
  await press("Save anyway");
  await page.getByText("Saved", { exact: true }).waitFor();
  await page.getByText("The gateway has confirmed it.").waitFor();

  await page.getByRole("link", { name: "Grants" }).click();
  await page.getByLabel(/Another grant/).fill("ab".repeat(32));
  await press("Revoke for good");
  await page.getByText(/has served no grant with that digest/).waitFor();
  await page.getByText("Revoke…").first().click();
  await press("Revoke this grant for good");
  await page.getByText("support-agent lost this grant, and can still call under 1 more").waitFor();
  await screenshot(page, "grants");
  await press("Revoke the other grants of support-agent too");
  await page.getByText("Revoked 1 grant(s) of support-agent").waitFor();
  assert.equal(await page.getByText("revoked", { exact: true }).count(), 2);
}

await inBrowser(async (open) => {
  const outside: string[] = [];
  for (const task of [browse, handOnACase, searchStaticPages, edit]) {
    const page = await open();
    page.on("request", (request) => {
      if (!/^(file:|data:|http:\/\/127\.0\.0\.1:)/.test(request.url())) outside.push(request.url());
    });
    await task(page);
  }
  assert.deepEqual(outside, []);
});
