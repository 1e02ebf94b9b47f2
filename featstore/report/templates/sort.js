for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const descending = heading.getAttribute("aria-sort") === "ascending";
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const key = (row) => row.cells[heading.cellIndex].dataset.key;
    const compare = heading.classList.contains("number")
      ? (a, b) => a - b
      : new Intl.Collator("en", { numeric: true }).compare;
    const rows = [...table.tBodies[0].rows];
    const known = rows.filter((row) => key(row) !== undefined);
    known.sort((a, b) => compare(key(a), key(b)) * (descending ? -1 : 1));
    table.tBodies[0].append(...known, ...rows.filter((row) => key(row) === undefined));
  });
}
