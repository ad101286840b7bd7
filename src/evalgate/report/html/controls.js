// The grid's filters, search and order. Each one changes the view, and is then drawn from it.

const LONG_MENU = 1000;
const drawers = []; // each makes one control show the view

/** Listing other cases closes the open one. */
function changeList(fields, replace = false) {
  setView({ ...fields, ...cleared(OPENED) }, replace);
  draw();
}

function chip(name, total, field, value) {
  const onclick = () => {
    const chosen = view.getAll(field);
    const others = chosen.filter((each) => each !== value);
    changeList({ [field]: chosen.includes(value) ? others : [...others, value] });
  };
  const tone = { "data-tone": name, onclick };
  const node = element("button.chip", tone, name, element("b", figure(total)));
  drawers.push(() => (node.ariaPressed = view.getAll(field).includes(value)));
  return node;
}

function spread(totals) {
  const parts = totals.map(([label, total]) => {
    const part = element("span", { "data-tone": label, title: `${label}: ${figure(total)}` });
    part.style.flexGrow = total;
    return part;
  });
  return element("div.spread", parts);
}

/** Each system's counts stand apart, as they do in the terminal. */
function countsView([name, totals]) {
  const named = page.totals.length > 1;
  const chips = totals.map(([label, total]) =>
    chip(label, total, "label", named ? `${name}:${label}` : label),
  );
  return element("div.counts", named && line("b.system", name), chips, spread(totals));
}

/** `choices` are values with their names. A long list waits until the menu is used. */
function menu(field, title, choices) {
  const option = ([value, name]) => element("option", { value }, name);
  const onchange = () => changeList({ [field]: node.value });
  const node = element("select", { name: field, "aria-label": title, onchange });
  let isFull = choices.length <= LONG_MENU;
  const show = () => {
    const chosen = view.get(field) ?? "";
    if (node.length < choices.length && isFull) node.replaceChildren(...choices.map(option));
    if (!node.length) node.append(option(choices[0]));
    node.value = chosen;
    if (node.selectedIndex < 0) node.append(option([chosen, chosen]));
    node.value = chosen;
  };
  const fill = () => {
    isFull = true;
    show();
  };
  for (const event of ["focus", "pointerdown"]) node.addEventListener(event, fill);
  drawers.push(show);
  return node;
}

function namesMenu(field, title, none, names) {
  const spelt = new Map(names.filter(Boolean).map((name) => [name.toLowerCase(), name]));
  const distinct = field === "tag" ? spelt.values() : new Set(names);
  const choices = [...distinct].sort(byText).map((name) => [name, name]);
  return choices.length > 0 && menu(field, title, [["", none], ...choices]);
}

function searchField() {
  const node = element("input", {
    type: "search",
    placeholder: 'Search the cases; "quotes" match whole words',
    "aria-label": "Search cases",
    oninput: () => changeList({ q: node.value }, view.has("q") && !view.has("case")),
  });
  drawers.push(() => (node.value = view.get("q") ?? ""));
  return node;
}

function controls() {
  const differing = rows.filter(differs).length;
  const tags = rows.flatMap((row) => [row.group, ...(row.tags ?? [])]);
  const checks = rows.flatMap((row) => row.failed ?? []);
  const orders = [...ORDERS].flatMap(([name, [forwards, backwards]]) => [
    [name === "result" ? "" : name, forwards],
    [`-${name}`, backwards],
  ]);
  return element(
    "div.controls",
    differing > 0 && chip("sides differ", differing, "differ", "1"),
    namesMenu("tag", "Tag", "any tag", tags),
    namesMenu("check", "Failed check", "any check", checks),
    menu("sort", "Order", orders),
    searchField(),
  );
}

function heading(name, order) {
  const now = () => view.get("sort") ?? "result";
  const onclick = () => {
    const next = now() === order ? `-${order}` : order;
    changeList({ sort: next === "result" ? "" : next });
  };
  const node = element("button", { title: `Sort by ${name}`, onclick }, name);
  const directions = { [order]: "ascending", [`-${order}`]: "descending" };
  drawers.push(() => (node.dataset.sort = directions[now()] ?? ""));
  return node;
}

function head() {
  const names = page.sides.length > 1 ? page.sides : ["trials"];
  const sides = names.map((name, index) => heading(name, `passed${index + 1}`));
  return element(
    "div.head",
    heading("result", "result"),
    heading("case", "case"),
    element("div.sides", sides),
    heading("reason", "reason"),
  );
}
