// What stands above the grid is whole without a script. This marks words and sorts tables.

function markEdits() {
  for (const edit of document.querySelectorAll(".edit")) {
    const boxes = [...edit.querySelectorAll("pre")];
    if (boxes.length < 2) continue;
    const shown = marked(...boxes.map((box) => box.textContent));
    boxes.forEach((box, side) => box.replaceChildren(...shown[side]));
    showDifference(boxes, 0);
  }
}

/** A cell such as "90% → 40%" goes by its last figure, and "2/3" by its share. */
function figureIn(text) {
  const found = /(-?[\d.]+)(?:\/(\d+))?\D*$/.exec(text.replaceAll(",", ""));
  return found ? found[1] / (found[2] ?? 1) : -Infinity;
}

function unfold(table) {
  table.querySelector(".rest")?.remove();
  for (const row of table.querySelectorAll(".folded")) row.hidden = false;
  table.parentNode.classList.add("unfolded");
}

function sortTable(table, head) {
  unfold(table);
  const sign = head.ariaSort === "ascending" ? -1 : 1;
  for (const each of head.parentNode.cells) each.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = table.tBodies[0];
  const text = (row) => row.cells[head.cellIndex].textContent;
  const compare = head.matches(".figure") ? (a, b) => figureIn(a) - figureIn(b) || 0 : byText;
  body.append(...[...body.rows].sort((a, b) => sign * compare(text(a), text(b))));
}

function enhanceTable(table) {
  for (const head of table.tBodies[0].rows.length > 1 ? table.querySelectorAll("th") : []) {
    const onclick = () => sortTable(table, head);
    if (head.textContent) head.replaceChildren(element("button", { onclick }, head.textContent));
  }
  const rest = table.querySelector(".rest td");
  const onclick = () => {
    unfold(table);
    const first = table.querySelector(".folded");
    first.tabIndex = -1;
    first.focus();
  };
  rest?.replaceChildren(element("button.link", { onclick }, rest.textContent));
}

markEdits();
document.querySelectorAll("#findings table").forEach(enhanceTable);
for (const node of document.querySelectorAll("#findings td, #findings .prose, h1 span")) {
  if (!node.children.length && RIGHT_TO_LEFT.test(node.textContent)) {
    node.replaceChildren(line("bdi", node.textContent));
  }
}
