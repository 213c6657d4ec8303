// Filters the list of a static export, where no server does.

/** @param {HTMLFormElement} form */
function applyFilters(form) {
  const wanted = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
  const rows = [...document.querySelectorAll("tr")].filter((row) => row.dataset.time);
  for (const row of rows) {
    row.hidden = !wanted.every(([name, value]) => value === "" || rowMatches(row, name, value));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("count")?.replaceChildren(`${shown} of ${rows.length} calls`);
}

/**
 * @param {HTMLElement} row
 * @param {string} name
 * @param {string} value
 */
function rowMatches(row, name, value) {
  const time = Date.parse(row.dataset.time ?? "");
  switch (name) {
    case "q":
      return `${row.textContent} ${row.dataset.id}`.includes(value);
    case "from":
      return !(time < Date.parse(value));
    case "to":
      return !(time > Date.parse(value.length === 10 ? `${value}T23:59:59.999Z` : value));
    case "transaction":
    case "customer":
      return row.dataset.partial === "true" || JSON.parse(row.dataset[name] ?? "[]").includes(value);
    default:
      return row.dataset[name] === value;
  }
}

for (const form of document.querySelectorAll("form")) {
  form.addEventListener("input", () => applyFilters(form));
  form.addEventListener("submit", (event) => event.preventDefault());
}
