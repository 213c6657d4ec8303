// An invited owner brings in a colleague, buys the team plan and cancels it.
import assert from "node:assert/strict";
import { inBrowser, type Page, screenshot } from "../browser/browser.ts";
import { follow, PASSWORD, see, shownOnce, submit } from "./steps.ts";

async function join(page: Page, link: string, name: string): Promise<Page> {
  await page.goto(link);
  await submit(page, "Join", { "Your name": name, Password: PASSWORD });
  await see(page, "free plan");
  return page;
}

async function invite(page: Page, email: string): Promise<string> {
  await submit(page, "Invite", { Email: email });
  const link = await shownOnce(page, "invited");
  await follow(page, "Done");
  return link;
}

async function publish(page: Page): Promise<void> {
  await follow(page, "Policies");
  const buffer = Buffer.from("\uFEFFpermit (principal, action, resource);\r\n");
  await page.getByLabel("Cedar file").setInputFiles({ name: "all.cedar", mimeType: "text/plain", buffer });
  await submit(page, "Publish", { Name: "allow all" });
  console.log(`published ${await page.locator("dd code").innerText()}`);
  await screenshot(page, "policies");
}

await inBrowser(async (open) => {
  const owner = await join(await open(), process.argv[3], "Ada");
  owner.on("dialog", (dialog) => dialog.accept());
  await follow(owner, "Members");
  const grace = await join(await open(), await invite(owner, "grace@acme.example"), "Grace");
  assert.deepEqual(await grace.getByRole("button").allInnerTexts(), ["Sign out"]);
  await invite(owner, "late@acme.example");

  const rowOf = (name: string) => owner.getByRole("row", { name });
  await rowOf("Ada").first().getByRole("button", { name: "Remove" }).click();
  await see(owner, "a tenant needs an owner");
  await screenshot(owner, "members");
  await rowOf("Grace").getByRole("combobox").selectOption("reviewer");
  await Promise.all([owner.waitForEvent("load"), rowOf("Grace").getByRole("button", { name: "Save" }).click()]);
  await publish(grace);
  await Promise.all([owner.waitForEvent("load"), submit(owner, "Withdraw")]);
  await Promise.all([owner.waitForEvent("load"), rowOf("Grace").getByRole("button", { name: "Remove" }).click()]);
  await follow(grace, "Overview");
  await see(grace, "Use single sign-on");

  await follow(owner, "Account");
  await submit(owner, "Change password", { "Present password": PASSWORD, "New password": `${PASSWORD} staple` });
  await see(owner, "Your password is changed");

  // Stripe is another site, so this also shows that the session outlives the way back.
  await follow(owner, "Overview");
  const overview = owner.url();
  await submit(owner, "Upgrade to the team plan");
  await see(owner, "Pay");
  await owner.goto(overview);
  await submit(owner, "Upgrade to the team plan");
  await submit(owner, "Pay");
  await see(owner, "0 of 1,000,000 this month");
  await submit(owner, "Manage billing");
  await submit(owner, "Cancel");
  await see(owner, "0 of 10,000 this month");
  await owner.setViewportSize({ width: 400, height: 800 });
  await owner.emulateMedia({ colorScheme: "dark" });
  await screenshot(owner, "small");
});
