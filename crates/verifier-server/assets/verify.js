// Fills the form from a chosen file, or from the address in `?from=`. The server fetches nothing.

const form = /** @type {HTMLFormElement} */ (document.getElementById("form"));
const receipt = /** @type {HTMLTextAreaElement} */ (document.getElementById("receipt"));
const picker = /** @type {HTMLInputElement} */ (document.getElementById("file"));
const progress = /** @type {HTMLElement} */ (document.getElementById("progress"));

/** @param {string} address */
async function load(address) {
  progress.textContent = `Loading the receipt from ${address}`;
  try {
    const response = await fetch(new URL(address), { credentials: "omit" });
    if (!response.ok) throw new Error(`status ${response.status}`);
    receipt.value = await response.text();
    form.submit();
  } catch (error) {
    progress.textContent = `The receipt could not be loaded from ${address} (${error}). Paste it instead.`;
  }
}

picker.addEventListener("change", async () => {
  receipt.value = (await picker.files?.[0]?.text()) ?? receipt.value;
});

const source = new URLSearchParams(location.search).get("from");
if (source && !receipt.value) void load(source);

export {};
