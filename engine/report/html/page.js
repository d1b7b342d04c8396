// Sorts a table by the column whose heading is clicked: numbers by value, then text, then blanks.
"use strict";

function sortKey(cell) {
  const text = cell.textContent;
  const number = text === "" ? NaN : Number(text.replace(/inf$/, "Infinity"));
  return { text, number, rank: Number.isNaN(number) ? (text === "" ? 2 : 1) : 0 };
}

function compareKeys(a, b) {
  if (a.rank === 0 && a.number !== b.number) return a.number - b.number;
  return a.text.localeCompare(b.text, "en", { numeric: true });
}

function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = table.tBodies[0];
  const rows = Array.from(body.rows, (row) => ({ row, ...sortKey(row.cells[heading.cellIndex]) }));
  rows.sort((a, b) => a.rank - b.rank || sign * compareKeys(a, b));
  body.replaceChildren();
  for (const { row } of rows) body.append(row);
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.tabIndex = 0;
  heading.addEventListener("click", () => sortBy(heading));
  heading.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(heading));
}
