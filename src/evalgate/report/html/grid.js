// The grid of cases, with its search and filters. Only the rows in view are built.

const ROWS_AT_ONCE = 50;
const CELLS_A_LINE = 15;
const rows = page.rows.map((row, index) => ({
  ...row,
  index,
  sides: (row.sides ?? []).map(([passed, trials, cells, order, drawn]) => ({
    passed,
    trials,
    cells,
    order,
    drawn,
  })),
}));
const filter = { labels: new Set(), tag: "", differing: false };
const list = element("div");
const count = element("span", { role: "status" });
const more = element("button.more", { onclick: () => showMore(4 * ROWS_AT_ONCE) }, "Show more");
const search = element("input", {
  type: "search",
  placeholder: "Search ids, inputs, outputs and reasons",
  "aria-label": "Search cases",
  oninput: refresh,
});
let matching = rows;

function rowView(row) {
  const sides = row.sides.map((side) => {
    const letters = side.drawn ? [...side.drawn] : side.order.map((index) => side.cells[index]);
    const tally =
      side.trials > 1 ? `${figure(side.passed)}/${figure(side.trials)}` : !side.trials && "–";
    return element(
      "span.side",
      letters.map((letter) => cell(STATUSES[letter])),
      tally && element("small", tally),
    );
  });
  const summary = [
    element("span.label", { "data-tone": row.label }, row.label),
    element("span.name", element("b", row.id), element("span", joined(row.group, row.input))),
    element("span.sides", sides),
    element("span.why", { title: row.reason ?? "" }, row.reason),
  ];
  return fold("details.case", summary, () => detailView(row));
}

function haystack(row) {
  row.words ??= [row.id, row.input, row.reason, row.tags, detailOf(row)?.texts]
    .flat()
    .join("\n")
    .toLowerCase();
  return row.words;
}

function differs(row) {
  return (
    new Set(row.sides.filter((side) => side.trials).map((side) => side.passed / side.trials)).size >
    1
  );
}

function refresh() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  matching = rows.filter(
    (row) =>
      (!filter.labels.size || filter.labels.has(row.label)) &&
      (!filter.tag || row.tags?.includes(filter.tag)) &&
      (!filter.differing || differs(row)) &&
      words.every((word) => haystack(row).includes(word)),
  );
  list.replaceChildren();
  showMore(ROWS_AT_ONCE);
}

function showMore(number) {
  list.append(...matching.slice(list.children.length, list.children.length + number).map(rowView));
  const shown = list.children.length;
  more.hidden = shown === matching.length;
  const found = `${figure(matching.length)} ${matching.length === 1 ? "case" : "cases"}`;
  count.textContent = !shown
    ? "No case matches."
    : more.hidden
      ? found
      : `${figure(shown)} of ${found}`;
}

function chip(name, total, apply) {
  const onclick = () => {
    const pressed = node.getAttribute("aria-pressed") !== "true";
    node.setAttribute("aria-pressed", pressed);
    apply(pressed);
    refresh();
  };
  const attributes = { "data-tone": name, "aria-pressed": false, onclick };
  const node = element("button.chip", attributes, name, element("b", figure(total)));
  return node;
}

function controls() {
  const chips = page.totals.map(([label, total]) =>
    chip(label, total, (pressed) => filter.labels[pressed ? "add" : "delete"](label)),
  );
  const differing = rows.filter(differs).length;
  if (differing)
    chips.push(chip("sides differ", differing, (pressed) => (filter.differing = pressed)));
  const tags = [...new Set(rows.flatMap((row) => row.tags ?? []))].sort().slice(0, 500);
  const onchange = (event) => {
    filter.tag = event.target.value;
    refresh();
  };
  const options = ["", ...tags].map((tag) => element("option", { value: tag }, tag || "any tag"));
  const menu = tags.length > 0 && element("select", { "aria-label": "Tag", onchange }, options);
  return element("div.controls", chips, menu, search);
}

function spread() {
  const parts = page.totals.map(([label, total]) => {
    const part = element("span", { "data-tone": label, title: `${label}: ${figure(total)}` });
    part.style.flexGrow = total;
    return part;
  });
  return element("div.spread", parts);
}

function legend() {
  const letters = new Set(
    rows.flatMap((row) => row.sides.flatMap((side) => [...(side.drawn || side.cells)])),
  );
  const used = Object.entries(STATUSES).filter(([letter]) => letters.has(letter));
  const keys = used.map(([, status]) => element("span", cell(status), status));
  return element("div.legend", count, element("span", "One square for each trial:"), keys);
}

/** Make each side as wide as its longest line of cells, so that repeats line up. */
function fitColumns(section) {
  const widths = page.sides.map((name, index) => {
    const most = rows.reduce((n, row) => Math.max(n, row.sides[index].trials), 1);
    const cells = 17 * Math.min(most, CELLS_A_LINE) + (most > 9 ? 48 : most > 1 ? 32 : 0);
    return Math.max(cells, Math.min(8 * name.length, 140), 40);
  });
  const total = widths.reduce((sum, width) => sum + width + 12, 0);
  section.style.setProperty("--sides", widths.map((width) => `minmax(0, ${width}fr)`).join(" "));
  section.style.setProperty("--sides-width", `${total}px`);
}

function goTo(row, section) {
  for (const pressed of section.querySelectorAll(".chip[aria-pressed=true]")) pressed.click();
  for (const menu of section.querySelectorAll(".controls select")) menu.value = filter.tag = "";
  search.value = row.index < 10 * ROWS_AT_ONCE ? "" : row.id;
  refresh();
  const position = matching.indexOf(row);
  showMore(Math.max(0, position + 1 - list.children.length));
  list.children[position].reveal();
  list.children[position].scrollIntoView();
}

/** Link the cases that the findings name, and fold away the titled lists that the grid repeats. */
function linkFindings(section) {
  const byId = new Map();
  for (const row of rows) byId.set(row.id, byId.has(row.id) ? null : row);
  for (const place of document.querySelectorAll("#findings td[data-tone] + td")) {
    const row = byId.get(place.textContent);
    if (!row) continue;
    const onclick = (event) => {
      event.preventDefault();
      goTo(row, section);
    };
    place.replaceChildren(element("a", { href: "#cases", onclick }, row.id));
    place.closest("details")?.removeAttribute("open");
  }
}

function start() {
  const section = document.getElementById("cases");
  const names = page.sides.length > 1 ? page.sides : ["trials"];
  const sides = element(
    "div.sides",
    names.map((name) => element("span", { title: name }, name)),
  );
  const head = element(
    "div.head",
    element("span"),
    element("span", "case"),
    sides,
    element("span", "reason"),
  );
  fitColumns(section);
  section.append(spread(), controls(), legend(), head, list, more);
  refresh();
  linkFindings(section);
}

start();
