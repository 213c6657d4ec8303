// Loads the published example app in Chromium, from the MCP server at an origin, and presses its
// button. The arguments are that origin and a bearer token. Prints the two times that the app showed.
import { build } from "esbuild";
import { inBrowser } from "../browser/browser.ts";

const [origin, bearer] = process.argv.slice(2);
const entryPoints = [`${import.meta.dirname}/host.ts`];
const { outputFiles } = await build({ entryPoints, bundle: true, format: "esm", write: false });

await inBrowser(async (open) => {
  const page = await open();
  // The host's page is put at the server's own origin, so that it needs no CORS.
  const html = '<!doctype html><body><script type="module" src="/host.js"></script>';
  await page.route("**/host.html", (route) => route.fulfill({ contentType: "text/html", body: html }));
  await page.route("**/host.js", (route) => route.fulfill({ contentType: "text/javascript", body: outputFiles[0].text }));
  await page.goto(`${origin}/host.html#${bearer}`);

  const app = page.frameLocator("iframe");
  const time = app.locator("#server-time");
  const first = await time.filter({ hasNotText: "Loading" }).innerText();
  await app.getByRole("button", { name: "Get Server Time" }).click();
  const second = await time.filter({ hasNotText: first }).innerText();
  console.log(JSON.stringify([first, second]));
});
