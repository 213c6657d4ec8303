// A real Chromium for the tests of pages.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium, type Page } from "playwright-core";

export type { Page };

const PATIENCE_MS = 90_000;

/**
 * Runs `test`, to which each call of `open` gives a page with cookies of its own. A script that
 * throws, or anything that a content security policy blocks, fails the test.
 */
export async function inBrowser(test: (open: () => Promise<Page>) => Promise<void>): Promise<void> {
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  // Nothing but our own servers resolves, so no page and no part of the browser reaches further.
  // The names under .test give those servers other origins.
  const hosts = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1";
  const args = ["--disable-gpu", "--no-proxy-server", hosts];
  const browser = await chromium.launch({ executablePath, args });
  const faults: string[] = [];
  try {
    await test(async () => {
      const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
      page.setDefaultTimeout(PATIENCE_MS);
      page.on("pageerror", (error) => faults.push(error.message));
      page.on("console", (message) => {
        if (message.text().includes("Content Security Policy")) faults.push(message.text());
      });
      return page;
    });
    assert.deepEqual(faults, []);
  } catch (error) {
    for (const page of browser.contexts().flatMap((context) => context.pages())) {
      console.error(`--- ${page.url()}\n${await page.innerText("body")}`);
    }
    throw error;
  } finally {
    await browser.close();
  }
}

/** Saves a picture of the page, if CUSTODY_SCREENSHOTS names a directory. */
export async function screenshot(page: Page, name: string): Promise<void> {
  const directory = process.env.CUSTODY_SCREENSHOTS;
  if (directory) await page.screenshot({ path: `${directory}/${name}.png`, fullPage: true });
}
