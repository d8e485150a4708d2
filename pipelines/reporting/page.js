// Without scripts the tables are still whole, so the buttons are added here.
for (const header of document.querySelectorAll(".sortable th")) {
  const button = document.createElement("button");
  button.ariaLabel = `Sort by ${header.firstChild.textContent}`;
  header.firstChild.append(button);
  button.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.children) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = header.closest("table").tBodies[0];
    const cell = (row) => row.cells[header.cellIndex];
    const byText = (a, b) =>
      sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    // A value that does not apply goes last in either direction.
    const byValue = ({ dataset: a }, { dataset: b }) =>
      !a.value - !b.value || sign * (a.value - b.value) || 0;
    const order = [...body.rows].some((row) => cell(row).dataset.value) ? byValue : byText;
    body.append(...[...body.rows].sort((a, b) => order(cell(a), cell(b))));
  });
}

// Older browsers have no style that prints a closed section.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  const setOpen = (open) => closed.forEach((section) => (section.open = open));
  setOpen(true);
  addEventListener("afterprint", () => setOpen(false), { once: true });
});
