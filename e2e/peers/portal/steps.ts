// What the scripts that use the portal share. Their first argument is its address.
import { once } from "node:events";
import type { Page } from "../browser/browser.ts";

export const PORTAL = process.argv[2];
export const PASSWORD = "correct horse battery";

/** Tells the test what has happened, and waits until it has done its part. */
export async function handOver(news: string): Promise<void> {
  console.log(news);
  await once(process.stdin.resume(), "data");
  process.stdin.pause();
}

/** Fills in the fields of the form that has `button`, by their labels, and presses it. */
export async function submit(page: Page, button: string, fields: Record<string, string> = {}): Promise<void> {
  const pressed = page.getByRole("button", { name: button, exact: true });
  const form = page.locator("form", { has: pressed });
  for (const [label, text] of Object.entries(fields)) await form.getByLabel(label).fill(text);
  await pressed.click();
}

/** Waits until the page shows `text`. */
export async function see(page: Page, text: string): Promise<void> {
  await page.getByText(text).filter({ visible: true }).first().waitFor();
}

/** What is shown once, in the section `id`. */
export async function shownOnce(page: Page, id: string): Promise<string> {
  return page.locator(`#${id}:visible .secret`).innerText();
}

export async function follow(page: Page, name: string): Promise<void> {
  await page.getByRole("link", { name, exact: true }).first().click();
}
