// From registration to a count that rises, by way of TOTP and single sign-on.
import assert from "node:assert/strict";
import { TOTP } from "otpauth";
import { inBrowser, type Page, screenshot } from "../browser/browser.ts";
import { follow, handOver, PASSWORD, PORTAL, see, shownOnce, submit } from "./steps.ts";

const ADA = "ada@acme.example";

async function register(page: Page): Promise<void> {
  await page.goto(PORTAL);
  await follow(page, "Register");
  const form = { "Your name": "Ada", Company: "Acme", Email: ADA, Password: PASSWORD };
  await submit(page, "Register", { ...form, "Tenant id": "Acme Inc" });
  assert.match(await page.locator("[name=tenant][aria-invalid] + [role=alert]").innerText(), /3 to 40/);
  await screenshot(page, "register");
  await submit(page, "Register", { "Tenant id": "acme" });
  const key = await shownOnce(page, "welcome");
  assert.match(key, /^[0-9a-f]{64}$/);
  await screenshot(page, "welcome");
  await follow(page, "Go to the dashboard");
  await see(page, "0 of 10,000 this month");
  assert.ok(!(await page.content()).includes(key));
}

/** Returns the recovery codes. */
async function turnOnTotp(page: Page): Promise<string[]> {
  await follow(page, "Account");
  await submit(page, "Set up");
  const totp = new TOTP({ secret: await shownOnce(page, "setup") });
  await page.getByAltText("QR code").evaluate((picture: HTMLImageElement) => picture.decode());
  await screenshot(page, "totp");
  await submit(page, "Turn on", { Code: totp.generate() });
  const recoveryCodes = (await shownOnce(page, "recovery")).split("\n");

  await submit(page, "Sign out");
  await submit(page, "Sign in", { Email: ADA, Password: "not the password" });
  await page.locator("[name=password] + [role=alert]").waitFor();
  await screenshot(page, "login");
  await submit(page, "Sign in", { Password: PASSWORD });
  // The present code is used up, and the next one is accepted early.
  await submit(page, "Continue", { Code: totp.generate({ timestamp: Date.now() + 30_000 }) });
  await see(page, `${ADA} · owner`);
  return recoveryCodes;
}

async function signOn(page: Page, workAddress: string, login = workAddress): Promise<Page> {
  await page.goto(`${PORTAL}/login`);
  await submit(page, "Use single sign-on", { "Work address": workAddress });
  await page.locator("[name=login]").fill(login);
  await page.locator("[name=password]").fill("any");
  await submit(page, "Sign-in");
  await submit(page, "Continue");
  await page.waitForURL(`${PORTAL}/**`);
  return page;
}

await inBrowser(async (open) => {
  const first = await open();
  await register(first);
  const [recoveryCode] = await turnOnTotp(first);
  await handOver("registered");

  await see(await signOn(await open(), "eve@acme.example", "eve@other.example"), "not at one of this tenant's domains");
  await see(await signOn(await open(), "bob@acme.example"), "bob@acme.example · readonly");
  const page = await signOn(await open(), ADA);
  await submit(page, "Continue", { Code: recoveryCode });
  await see(page, `${ADA} · owner`);

  const setup = await page.locator("#setup").innerText();
  await follow(page, "Keys");
  await submit(page, "Mint a key", { Label: "gateway" });
  const key = await shownOnce(page, "minted");
  await screenshot(page, "keys");
  await handOver(`minted ${key} ${setup} end`);

  await follow(page, "Overview");
  await page.locator("#usage").waitFor();
  await screenshot(page, "overview");
  const [used, size, root, command] = await Promise.all(
    ["#usage strong", "#size", "#root", "#export"].map((part) => page.locator(part).innerText()),
  );
  assert.equal(await page.locator(".chart rect:not([height='0'])").count(), 1);
  assert.match(await page.locator("#checkpoint").innerText(), new RegExp(`^size ${size}, signed`));

  await follow(page, "Keys");
  page.on("dialog", (dialog) => dialog.accept());
  await page.getByRole("row", { name: "gateway" }).getByRole("button", { name: "Revoke" }).click();
  await see(page, "revoked");
  console.log(`saw ${JSON.stringify({ used, size, root, command })}`);
});
