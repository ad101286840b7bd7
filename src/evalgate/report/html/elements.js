// The one way in which anything enters the page: as a text node.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
const byText = new Intl.Collator("en", { numeric: true }).compare;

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

/** Set each quotation apart, so that right-to-left words cannot change places across it. */
function quoted(text = "") {
  if (!RIGHT_TO_LEFT.test(text)) return [text];
  const apart = (piece, n) => (n % 2 && RIGHT_TO_LEFT.test(piece) ? element("bdi", piece) : piece);
  return text.split(/("[^"\n]*")/).map(apart);
}

/** A line of users' or models' text, which runs in its own direction. */
function line(kind, text = "") {
  return element(kind, { dir: /^\P{L}*[\u0590-\u08ff]/u.test(text) ? "rtl" : "ltr" }, quoted(text));
}

/** Scroll a box, and not the page, to something inside it. */
function scrollWithin(box, node) {
  const below = node.getBoundingClientRect().top - box.getBoundingClientRect().top;
  box.scrollTop += below - box.clientHeight / 3;
}

function cell(status) {
  return element("span.cell", { "data-tone": status, title: status });
}

function titled(title, ...content) {
  return element("div", element("h3", title), content);
}

function block(title, text) {
  return text && titled(title, element("pre.text", quoted(text)));
}

/** A time of 0 was not measured. */
function duration(seconds) {
  if (!seconds) return "";
  if (seconds < 0.001) return "<1 ms";
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

function figure(number) {
  return number.toLocaleString("en");
}

function counted(number, noun) {
  return `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
}

function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}
