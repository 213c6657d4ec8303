// Sends each form with `data-post` as JSON. An error is shown beside its field. After a success
// the browser goes to the answer's `url` or the form's `data-next`, or reveals the element that
// `data-show` names, or else loads the page again.

/** @typedef {Record<string, string | string[] | undefined>} Answer */

/** @param {HTMLFormElement} form */
async function send(form) {
  /** @type {Record<string, string>} */
  const fields = {};
  for (const [name, value] of new FormData(form)) {
    fields[name] = typeof value === "string" ? value : await value.text();
  }
  const response = await fetch(form.dataset.post || location.pathname, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(fields),
  });
  /** @type {Answer} */
  const answer = await response.json();
  const next = answer.url ?? form.dataset.next;
  if (!response.ok) showError(form, answer);
  else if (form.dataset.show) reveal(form, form.dataset.show, answer);
  else if (next) location.assign(String(next));
  else location.reload();
}

/**
 * @param {HTMLFormElement} form
 * @param {Answer} answer
 */
function showError(form, { error, field }) {
  const input = form.querySelector(`[name="${field}"]:not([type=hidden])`);
  const message = document.createElement("p");
  Object.assign(message, { id: "refusal", className: "error", role: "alert", textContent: error });
  if (input instanceof HTMLElement) {
    input.setAttribute("aria-invalid", "true");
    input.setAttribute("aria-describedby", message.id);
    input.after(message);
    input.focus();
  } else {
    form.append(message);
  }
}

function clearError() {
  document.getElementById("refusal")?.remove();
  const input = document.querySelector("[aria-invalid]");
  input?.removeAttribute("aria-invalid");
  input?.removeAttribute("aria-describedby");
}

/**
 * Puts the element `id` in place of the form's section, and the answer into its `data-fill` slots.
 * @param {HTMLFormElement} form
 * @param {string} id
 * @param {Answer} answer
 */
function reveal(form, id, answer) {
  for (const slot of document.querySelectorAll(`#${id} [data-fill]`)) {
    const text = [answer[slot.getAttribute("data-fill") ?? ""]].flat().join("\n");
    if (slot instanceof HTMLImageElement) slot.src = text;
    else slot.textContent = text;
  }
  form.reset();
  form.closest("section")?.setAttribute("hidden", "");
  document.getElementById(id)?.removeAttribute("hidden");
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  clearError();
  form.ariaBusy = "true";
  await send(form).catch(() => showError(form, { error: "the portal did not answer; try again" }));
  form.ariaBusy = null;
});

for (const form of document.forms) {
  // The server's messages are shown in place of the browser's.
  form.noValidate = true;
  if ("auto" in form.dataset) form.requestSubmit();
}

// A key that is shown once must not come back with the browser's Back button.
addEventListener("pageshow", (event) => event.persisted && location.reload());
