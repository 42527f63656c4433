"use strict";

// A cell sorts by the numbers in its data-key, or else by its text. Cells without a value always go last.
function sortKey(cell) {
  return "key" in cell.dataset ? cell.dataset.key.split(" ").map(parseFloat) : [cell.textContent.trim()];
}

function compare(a, b, sign) {
  const [aMissing, bMissing] = [a, b].map((key) => Number.isNaN(key[0]) || key[0] === "");
  if (aMissing || bMissing) return aMissing - bMissing;
  const at = a.findIndex((part, index) => part !== b[index]);
  return at < 0 ? 0 : a[at] < b[at] ? -sign : sign;
}

for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.querySelectorAll("thead th")];
  const rows = [...table.tBodies[0].rows];
  headers.forEach((header, column) => {
    header.addEventListener("click", () => {
      const current = header.getAttribute("aria-sort");
      const descending = current ? current === "ascending" : "bestHigh" in header.dataset;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", descending ? "descending" : "ascending");
      const keyed = rows.map((row) => [sortKey(row.cells[column]), row]);
      keyed.sort(([a], [b]) => compare(a, b, descending ? -1 : 1));
      table.tBodies[0].append(...keyed.map(([, row]) => row));
    });
  });
}

for (const link of document.querySelectorAll("a.save")) {
  const drawing = new XMLSerializer().serializeToString(link.closest("figure").querySelector("svg"));
  link.href = URL.createObjectURL(new Blob([drawing], { type: "image/svg+xml" }));
  link.hidden = false;
}
