// An opened case: what went in, and two of its trials side by side.

/** Once the node is on the page, its `settle` scrolls each box to what matters in it. */
function detailView(row) {
  const detail = detailOf(row);
  const tags = row.tags && element("p.tags.dim", row.tags.map((tag) => line("span", tag)));
  if (!detail) {
    const why = row.cut === CUT.wholly ? "were cut to keep the page small" : "are not at hand";
    const lack = element("p.lack", `This case's outputs and steps ${why}.`);
    const known = [block("Input", row.input), block("Reason", row.reason)];
    return element("div.detail", tags, known, lack);
  }
  const text = (number = 0) => (number < 0 ? page.prompts[-1 - number] : detail.texts[number]);
  const { trials } = detail;
  for (const trial of trials) {
    trial.side ??= 0;
    trial.cell ??= 0;
    trial.status = STATUSES[row.sides[trial.side].cells[trial.cell]];
    trial.place = row.sides[trial.side].order.indexOf(trial.cell);
    trial.address = `${trial.side + 1}.${trial.place + 1}`;
  }
  trials.sort((a, b) => a.place - b.place);
  const given = [
    ["Said before", detail.history],
    ["Input", detail.input],
    ["Expected", detail.expected],
    ["Variables", detail.vars],
  ];
  const blocks = given.map(([title, number]) => block(title, text(number)));
  const asked = blocks.some(Boolean) && element("div.pair", blocks);
  const files = detail.files && titled("Files", element("div.files", detail.files.map(fileView)));
  const { panes, lack } = chosenPanes(row, trials);
  const pair = pairView(row, trials, panes, text);
  const node = element("div.detail", tags, asked, files, lack && element("p.lack", lack), pair);
  return Object.assign(node, { settle: pair.settle });
}

function fileView(file) {
  const data = page.files[file.digest];
  const picture = data?.startsWith("data:image/") && element("img", { src: data, alt: file.name });
  const name = data ? element("a", { href: data, download: file.name }, file.name) : file.name;
  return element("figure", picture, element("figcaption.dim", name, file.why && ` (${file.why})`));
}

function pick(found, ...statuses) {
  const wanted = statuses.map((status) => found.find((trial) => trial.status === status));
  return wanted.find(Boolean) ?? found[0];
}

/** Return the panes that the address asks for: two trials, one, a side's worst, or none. */
function chosenPanes(row, trials) {
  const pane = (trial) => ({ side: trial.side, trial });
  const named = view.getAll("trials").map((name) => trials.find((t) => t.address === name));
  if (named.length === 2 && named.every(Boolean)) return { panes: named.map(pane) };
  const ofSide = trials.filter((trial) => page.sides[trial.side] === view.get("side"));
  const asked = named.find(Boolean) ?? pick(ofSide, "failed", "error");
  const isGone = !asked && (named.length > 0 || view.has("side"));
  const lack = isGone && "That trial is not on this page. These are others of the same case.";
  const panes = firstPanes(row, trials, asked);
  for (const each of panes) each.asked = Boolean(asked) && each.trial === asked;
  return { panes, lack };
}

/** Start from the two trials that best show what went wrong, or what was put right. */
function firstPanes(row, trials, asked) {
  const [good, bad] = [["passed"], ["failed", "error"]];
  if (page.paired) {
    const [before, after] = row.sides.map(share);
    return (after > before && before !== null ? [bad, good] : [good, bad]).map((wanted, side) => {
      const own = trials.filter((trial) => trial.side === side);
      return { side, trial: asked?.side === side ? asked : pick(own, ...wanted) };
    });
  }
  const main = asked ?? pick(trials, ...bad);
  const others = trials.filter((trial) =>
    page.sides.length > 1 ? trial.side !== main.side : trial.status !== main.status,
  );
  const other = pick(others, ...(main.status === "passed" ? bad : good));
  const chosen = [other, main].filter(Boolean).sort((a, b) => a.side - b.side);
  return chosen.map((trial) => ({ side: trial.side, trial }));
}

function pairView(row, trials, panes, text) {
  const node = element("div.trials");
  const outputs = () => node.querySelectorAll(".output");
  const build = () => {
    const numbers = panes.map((pane) => pane.trial?.output);
    const texts = numbers.map((number) => text(number));
    const comparable = panes.length === 2 && texts.every(Boolean);
    const shown = comparable ? marked(...texts) : texts.map(quoted);
    const views = panes.map((pane, i) => paneView(pane, row, trials, shown[i], text, choose));
    const total = views[0].querySelectorAll(".changed").length;
    const same = numbers[0] === numbers[1];
    const said = comparable && differencesView(total, same, outputs);
    node.replaceChildren(...[said, element("div.pair", views)].filter(Boolean));
  };
  const choose = (pane, choice, focus) => {
    Object.assign(pane, choice, { asked: false });
    const named = panes.map((each) => each.trial?.address);
    setView({ case: row.address, side: "", trials: named }, view.get("case") === row.address);
    build();
    node.settle();
    node.querySelectorAll(".pane")[panes.indexOf(pane)].querySelector(focus)?.focus();
  };
  node.settle = () => {
    showDifference(outputs(), 0);
    for (const box of node.querySelectorAll(".timeline")) {
      const evidence = box.querySelector(".evidence");
      if (evidence) scrollWithin(box, evidence);
    }
  };
  build();
  return node;
}

function differencesView(total, same, outputs) {
  const unseen = same ? "The outputs are the same." : "The outputs differ only where they were cut.";
  const said = element("span", total ? `The outputs differ in ${counted(total, "place")}.` : unseen);
  let number = 0;
  const onclick = () => {
    number = (number + 1) % total;
    showDifference(outputs(), number);
    for (const box of outputs()) {
      box.querySelectorAll(".changed").forEach((each, n) => (each.ariaCurrent = n === number));
    }
  };
  const next = total > 1 && element("button.link", { onclick }, "Next difference");
  return element("p.differences.dim", said, next);
}

function paneView(pane, row, trials, output, text, choose) {
  const { trial } = pane;
  const side = row.sides[pane.side];
  const header = element(
    "header",
    sideName(pane, trials, choose),
    picker(pane, side, trials, choose),
  );
  if (!trial) {
    const why = side.trials ? "Its trials are not at hand." : "There is no trial on this side.";
    return element("div.pane", header, element("p.dim", why));
  }
  const took = joined(`repeat ${trial.repeat ?? 0}`, duration(trial.seconds), trial.usage);
  header.append(
    element("span.toned", { "data-tone": trial.status }, trial.status),
    element("span.dim", took),
  );
  const nothing = trial.unkept ? "The snapshot does not hold this output." : "No output.";
  const redrawn = "These trials are as recorded. The grid shows them as the verdict counted them.";
  const judges = trial.calls && listed(trial.calls, (call) => callView(call, text));
  return element(
    pane.asked ? "div.pane.asked" : "div.pane",
    header,
    side.drawn && element("p.lack", redrawn),
    titled("Output", trial.output ? element("pre.text.output", output) : element("p.dim", nothing)),
    faultView(trial.fault, text),
    scoresView(trial.scores, text),
    stepsView(trial, text),
    judges && titled("Judges", judges),
  );
}

function sideName(pane, trials, choose) {
  if (page.sides.length < 3) return page.sides.length > 1 && element("b", page.sides[pane.side]);
  const onchange = () => {
    const side = node.selectedIndex;
    const own = trials.filter((trial) => trial.side === side);
    choose(pane, { side, trial: pick(own, "failed", "error") }, "select");
  };
  const options = page.sides.map((name) => element("option", name));
  const node = element("select", { "aria-label": "Variant", onchange }, options);
  node.selectedIndex = pane.side;
  return node;
}

function picker(pane, side, trials, choose) {
  const buttons = side.order.map((index, position) => {
    const trial = trials.find((each) => each.side === pane.side && each.cell === index);
    const status = STATUSES[side.cells[index]];
    const title = `Trial ${position + 1}: ${status}${trial ? "" : " (cut to keep the page small)"}`;
    const button = element("button.cell", {
      "data-tone": status,
      "aria-pressed": Boolean(trial) && trial === pane.trial,
      title,
      onclick: () => choose(pane, { trial }, "[aria-pressed=true]"),
    });
    button.disabled = !trial;
    return button;
  });
  return buttons.length > 1 && element("span.picker", buttons);
}
