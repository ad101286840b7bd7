// The cases, and the view of them that the address holds: filters, order and the open case.

const page = JSON.parse(document.getElementById("grid").textContent);
const STATUSES = { p: "passed", f: "failed", e: "error", u: "unchecked" };
const CUT = { partly: 1, wholly: 2 };
const FILTERS = ["label", "tag", "check", "differ", "q"];
const OPENED = ["case", "side", "trials"];
const rows = page.rows;
rows.forEach((row, index) => {
  row.index = index;
  row.address ??= row.id;
  row.sides = (row.sides ?? []).map(([passed, trials, cells, order, drawn]) => ({
    passed,
    trials,
    cells,
    order,
    drawn,
  }));
});
let view = new URLSearchParams(location.hash.slice(1));
let detailLines;

function detailLine(row) {
  detailLines ??= document.getElementById("details").textContent.split("\n");
  return detailLines[row.index];
}

function detailOf(row) {
  return JSON.parse(detailLine(row) || "null");
}

/** Change fields of the view, as a step for Back to undo unless `replace`. Empty removes one. */
function setView(fields, replace = false) {
  for (const [name, value] of Object.entries(fields)) {
    view.delete(name);
    for (const each of [value].flat().filter(Boolean)) view.append(name, each);
  }
  remember(replace, null);
}

function remember(replace, state) {
  try {
    history[replace ? "replaceState" : "pushState"](state, "", `#${view}`);
    history.scrollRestoration = state || `${view}` ? "manual" : "auto"; // those say where to look
  } catch {
    // A viewer's sandbox may refuse. The page still works, and forgets on a reload.
  }
}

function cleared(names) {
  return Object.fromEntries(names.map((name) => [name, ""]));
}

/** Where several systems are counted apart, a label in the address is "system:label". */
function labelsOf(row) {
  const named = Object.entries(row.labels ?? {});
  return named.flatMap(([place, label]) => [label, `${page.totals[place][0]}:${label}`]);
}

function share(side) {
  return side?.trials ? side.passed / side.trials : null;
}

function differs(row) {
  const shares = row.sides.map(share).filter((each) => each !== null);
  return shares.some((each) => each !== shares[0]);
}

function filtered() {
  const labels = view.getAll("label");
  const [tag, check, differ] = [view.get("tag")?.toLowerCase(), view.get("check"), view.has("differ")];
  return rows.filter(
    (row) =>
      (!labels.length || [row.label, ...labelsOf(row)].some((each) => labels.includes(each))) &&
      (!tag || [row.group, ...(row.tags ?? [])].some((each) => each?.toLowerCase() === tag)) &&
      (!check || row.failed?.includes(check)) &&
      (!differ || differs(row)),
  );
}

/** Each order by its name in the address: what to call it and its reverse, and a row's value. */
const ORDERS = new Map([
  ["result", ["worst first", "best first", (row) => row.index]],
  ["case", ["case, A to Z", "case, Z to A", (row) => row.id]],
  ...page.sides.map((name, index) => {
    const of = page.sides.length > 1 ? ` (${name})` : "";
    const value = (row) => share(row.sides[index]);
    return [`passed${index + 1}`, [`least passed${of}`, `most passed${of}`, value]];
  }),
  ["reason", ["reason, A to Z", "reason, Z to A", (row) => row.reason]],
  ["time", ["fastest", "slowest", (row) => row.seconds]],
]);
if (page.paired) {
  const change = ({ sides }) =>
    sides.every((side) => side.trials) ? share(sides[1]) - share(sides[0]) : null;
  ORDERS.set("change", ["largest fall", "largest rise", change]);
}

/** Rows with no value come last either way. */
function sorted(found) {
  const order = view.get("sort") ?? "";
  const value = ORDERS.get(order.replace("-", ""))?.[2];
  if (!value) return found;
  const sign = order.startsWith("-") ? -1 : 1;
  const compare = (a, b) => (typeof a === "string" ? byText(a, b) : a - b);
  const valued = found.map((row) => [value(row) ?? null, row]);
  valued.sort(([a], [b]) =>
    a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b),
  );
  return valued.map(([, row]) => row);
}
