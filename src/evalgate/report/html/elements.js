// The page's data, and the one way in which anything enters the page: as a text node.

const page = JSON.parse(document.getElementById("grid").textContent);
const STATUSES = { p: "passed", f: "failed", e: "error", u: "unchecked" };
let detailLines;

function detailOf(row) {
  detailLines ??= document.getElementById("details").textContent.split("\n");
  const line = detailLines[row.index];
  return line ? JSON.parse(line) : null;
}

/** Build an element from "tag.class", optional attributes and children; skip empty children. */
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
      else node.setAttribute(name, value);
    }
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

/** A collapsible whose inside is built when it is first opened. */
function fold(kind, summary, inside, open = false) {
  const node = element(kind, element("summary", summary));
  node.reveal = () => {
    if (node.children.length === 1) node.append(inside());
    node.open = true;
  };
  node.addEventListener("toggle", () => node.open && node.reveal());
  if (open) node.reveal();
  return node;
}

function cell(status) {
  return element("span.cell", { "data-tone": status, title: status });
}

function titled(title, ...content) {
  return element("div", element("h3", title), content);
}

function block(title, text) {
  return text && titled(title, element("pre.text", text));
}

function duration(seconds = 0) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

function figure(number) {
  return number.toLocaleString("en");
}

function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}
