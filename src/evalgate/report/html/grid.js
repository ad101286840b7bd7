// The grid of cases. Only the rows in view are built.

const ROWS_AT_ONCE = 50;
const CELLS_A_LINE = 15;
const section = document.getElementById("cases");
const links = [...document.querySelectorAll("#findings a")];
const list = element("div", { onkeydown: moveByKey });
const count = element("span", { role: "status", tabindex: -1 });
const warning = element("p.lack.partial", { "aria-live": "polite" });
const earlier = element("button.earlier", { onclick: () => extend(-1) }, "Show earlier cases");
const more = element("button.more", { onclick: () => extend(1) }, "Show more");
let matching, pattern; // the rows that the view lists, and what the search found in them
let first = 0; // the place in `matching` of the first row that is built

function sideView(side, index) {
  const letters = side.drawn ? [...side.drawn] : side.order.map((each) => side.cells[each]);
  const cells = letters.map((letter) => cell(STATUSES[letter]));
  if (!side.drawn) cells.forEach((node, n) => (node.dataset.trial = `${index + 1}.${n + 1}`));
  const tally =
    side.trials > 1 ? `${figure(side.passed)}/${figure(side.trials)}` : !side.trials && "–";
  return element("span.side", cells, tally && element("small", tally));
}

function rowView(row) {
  const timed = view.get("sort")?.endsWith("time") && duration(row.seconds);
  const about = [row.group, timed].filter(Boolean).map((text) => element("small", text));
  const why = line("span.why", row.reason);
  why.title = row.reason ?? "";
  const summary = element(
    "summary",
    { onclick: (event) => toggle(event, node) },
    element("span.label", { "data-tone": row.label }, row.label),
    element("span.name", element("div", line("b", row.id), about), line("span", row.input)),
    element("span.sides", row.sides.map(sideView)),
    why,
    matchView(row, pattern),
  );
  const node = Object.assign(element("details.case", summary), { row });
  return node;
}

/** A click on a square opens that trial. */
function toggle(event, node) {
  event.preventDefault();
  const trials = event.target.dataset.trial;
  if (node.open && !trials) return close(node);
  setView({ ...cleared(OPENED), case: node.row.address, trials });
  open(node);
}

function open(node) {
  node.children[1]?.remove();
  const detail = detailView(node.row);
  node.append(detail);
  node.open = true;
  detail.settle?.();
}

function close(node) {
  node.open = false;
  node.firstChild.focus();
  if (view.get("case") === node.row.address) setView(cleared(OPENED));
}

function moveByKey(event) {
  const node = event.target.closest(".case");
  if (event.key === "Escape" && node.open) return close(node);
  const next = { ArrowDown: node.nextSibling, ArrowUp: node.previousSibling }[event.key];
  if (!next || event.target !== node.firstChild) return;
  event.preventDefault();
  next.firstChild.focus();
}

/** Build more rows after the last or before the first, and move the focus to the nearest. */
function extend(direction) {
  const edge = direction > 0 ? first + list.children.length : first;
  const other = Math.max(0, edge + direction * 4 * ROWS_AT_ONCE);
  const added = matching.slice(Math.min(edge, other), Math.max(edge, other)).map(rowView);
  list[direction > 0 ? "append" : "prepend"](...added);
  first = Math.min(first, other);
  drawCount();
  added.at(direction > 0 ? 0 : -1).firstChild.focus();
}

function drawCount() {
  const shown = list.children.length;
  earlier.hidden = !first;
  more.hidden = first + shown === matching.length;
  const part = shown < matching.length ? `${figure(shown)} of ` : "";
  count.textContent = shown ? part + counted(matching.length, "case") : "No case matches.";
}

/** Make the grid show the view, and return the row that it opens. */
function draw() {
  const wanted = view.has("case") && rows.find((row) => row.address === view.get("case"));
  const result = searched(filtered());
  if (wanted && !result.found.includes(wanted)) {
    setView(cleared(FILTERS), true);
    return draw();
  }
  [matching, pattern] = [sorted(result.found), result.pattern];
  if (wanted === undefined) result.notes.push(`This page has no case "${view.get("case")}".`);
  warning.textContent = result.notes.join(" ");
  warning.hidden = !result.notes.length;
  for (const drawControl of drawers) drawControl();
  const place = matching.indexOf(wanted);
  first = place < 2 * ROWS_AT_ONCE ? 0 : place - 10;
  const end = Math.max(first + ROWS_AT_ONCE, place + 10);
  list.replaceChildren(...matching.slice(first, end).map(rowView));
  drawCount();
  if (wanted) open(list.children[place - first]);
  return wanted && list.children[place - first];
}

/** Show the view, and bring the focus to its case or else to its list. */
function arrive() {
  const node = draw();
  if (!node && !`${view}`) return;
  (node || section).scrollIntoView();
  (node ? node.firstChild : count).focus({ preventScroll: true });
}

function follow(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  remember(true, { link: links.indexOf(event.currentTarget) });
  view = new URLSearchParams(event.currentTarget.hash.slice(1));
  remember(false, null);
  arrive();
}

/** Back returns the focus to where the step was taken from. */
function returnTo(event) {
  const left = view.get("case");
  view = new URLSearchParams(location.hash.slice(1));
  if (view.has("case") && !event.state) return arrive();
  draw();
  const row = [...list.children].find((node) => node.row.address === left);
  const origin = links[event.state?.link] ?? row?.firstChild ?? count;
  origin.focus();
}

function legend() {
  const letters = new Set();
  for (const row of rows) {
    for (const side of row.sides) for (const letter of side.drawn || side.cells) letters.add(letter);
  }
  const used = Object.entries(STATUSES).filter(([letter]) => letters.has(letter));
  const keys = used.map(([, status]) => element("span", cell(status), status));
  return element("div.legend", count, element("span", "One square for each trial:"), keys);
}

/** Make each side as wide as its longest line of cells, so that repeats line up. */
function fitColumns() {
  const widths = page.sides.map((name, index) => {
    const most = rows.reduce((n, row) => Math.max(n, row.sides[index].trials), 1);
    const cells = 17 * Math.min(most, CELLS_A_LINE) + (most > 9 ? 48 : most > 1 ? 32 : 0);
    return Math.max(cells, Math.min(8 * name.length + 12, 140), 52);
  });
  const total = widths.reduce((sum, width) => sum + width + 12, 0);
  section.style.setProperty("--sides", widths.map((width) => `minmax(0, ${width}fr)`).join(" "));
  section.style.setProperty("--sides-width", `${total}px`);
}

fitColumns();
section.append(...page.totals.map(countsView), controls(), legend(), warning);
section.append(head(), earlier, list, more);
for (const link of links) link.addEventListener("click", follow);
addEventListener("popstate", returnTo);
arrive();
