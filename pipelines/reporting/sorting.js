// Without scripts the tables are still whole, so the buttons are added here.
for (const header of document.querySelectorAll("thead th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  button.addEventListener("click", () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.children) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = header.closest("table").tBodies[0];
    const cell = (row) => row.cells[header.cellIndex];
    const byText = (a, b) => a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    // A value that does not apply goes last in either direction.
    const byValue = ({ dataset: a }, { dataset: b }) =>
      !a.value - !b.value || sign * (a.value - b.value) || 0;
    const order = header.cellIndex ? byValue : (a, b) => sign * byText(a, b);
    body.append(...[...body.rows].sort((a, b) => order(cell(a), cell(b))));
  });
}
