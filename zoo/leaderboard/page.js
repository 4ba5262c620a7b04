"use strict";

/** A click on a heading sorts best first, and another turns that round. Empty cells come last. */
function makeSortable(table) {
  for (const heading of table.querySelectorAll("th[data-first]")) {
    heading.addEventListener("click", () => {
      const turned = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")];
      const order = turned ?? heading.dataset.first;
      const sign = order === "ascending" ? 1 : -1;
      table.querySelector("th[aria-sort]")?.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", order);
      const rows = [...table.tBodies[0].rows].sort((one, other) => {
        const cells = [one, other].map((row) => row.cells[heading.cellIndex]);
        const [a, b] = cells.map((cell) => cell.dataset.value);
        if (a === undefined) return sign * cells[0].textContent.trim().localeCompare(cells[1].textContent.trim());
        return (a === "") - (b === "") || sign * (a - b);
      });
      table.tBodies[0].append(...rows);
    });
  }
}

/** The differences were computed with the page. Each is drawn round zero, on a scale that just holds it. */
function showComparison(box) {
  const [one, other] = box.querySelectorAll("select");
  const differences = JSON.parse(box.querySelector("script").textContent)[one.selectedIndex][other.selectedIndex];
  differences.forEach(({ title, mean, interval, text, verdict }, index) => {
    const cells = box.querySelector("tbody").rows[index].cells;
    const [low, high] = interval ?? [mean, mean];
    const reach = 1.15 * Math.max(Math.abs(low), Math.abs(high), Math.abs(mean)) || 1;
    const place = (value) => 50 + (50 * value) / reach;
    [cells[0].textContent, cells[1].textContent, cells[3].textContent] = [title, text, verdict];
    Object.assign(cells[2].querySelector("u").style, { left: `${place(low)}%`, right: `${100 - place(high)}%` });
    cells[2].querySelector("i").style.left = `${place(mean)}%`;
  });
}

function showPaths(box) {
  const chosen = box.querySelector("select").selectedIndex;
  box.querySelectorAll(".pictures").forEach((pictures, index) => (pictures.hidden = index !== chosen));
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
for (const [selector, show] of [[".comparison", showComparison], [".paths", showPaths]]) {
  for (const box of document.querySelectorAll(selector)) {
    box.addEventListener("change", () => show(box));
    show(box);
  }
}
