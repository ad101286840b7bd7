// An opened case: what went in, and two of its trials side by side.

function detailView(row) {
  const detail = detailOf(row);
  const tags =
    row.tags &&
    element(
      "p.tags.dim",
      row.tags.map((tag) => element("span", tag)),
    );
  if (!detail) {
    const why = row.index < page.detailed ? "are not at hand" : "were cut to keep the page small";
    const lack = element("p.lack", `This case's outputs and steps ${why}.`);
    return element(
      "div.detail",
      tags,
      block("Input", row.input),
      block("Reason", row.reason),
      lack,
    );
  }
  const text = (number = 0) => (number < 0 ? page.prompts[-1 - number] : detail.texts[number]);
  for (const trial of detail.trials) {
    trial.side ??= 0;
    trial.cell ??= 0;
    trial.status = STATUSES[row.sides[trial.side].cells[trial.cell]];
  }
  const place = (trial) => row.sides[trial.side].order.indexOf(trial.cell);
  detail.trials.sort((a, b) => place(a) - place(b));
  const panes = firstPanes(row, detail.trials);
  const holder = element("div.pair");
  const draw = () => {
    const outputs = panes.map((pane) => text(pane.trial?.output));
    const comparable = panes.length === 2 && outputs.every(Boolean);
    const shown = comparable ? marked(...outputs) : outputs;
    const same = comparable && outputs[0] === outputs[1];
    const views = panes.map((pane, i) =>
      paneView(pane, row, detail.trials, shown[i], same, text, draw),
    );
    holder.replaceChildren(...views);
  };
  draw();
  const given = [
    ["Said before", detail.history],
    ["Input", detail.input],
    ["Expected", detail.expected],
    ["Variables", detail.vars],
  ];
  const blocks = given.map(([title, number]) => block(title, text(number)));
  const asked = blocks.some(Boolean) && element("div.pair", blocks);
  const files = detail.files && titled("Files", element("div.files", detail.files.map(fileView)));
  return element("div.detail", tags, asked, files, holder);
}

function fileView(file) {
  const data = page.files[file.digest];
  const picture = data?.startsWith("data:image/") && element("img", { src: data, alt: file.name });
  const name = data ? element("a", { href: data, download: file.name }, file.name) : file.name;
  return element("figure", picture, element("figcaption.dim", name, file.why && ` (${file.why})`));
}

/** Start from the two trials that best show what went wrong, or what was put right. */
function firstPanes(row, trials) {
  const of = (side) => trials.filter((trial) => trial.side === side);
  const pick = (found, ...statuses) =>
    statuses.map((status) => found.find((trial) => trial.status === status)).find(Boolean) ??
    found[0];
  const [good, bad] = [["passed"], ["failed", "error"]];
  if (page.paired) {
    const [before, after] = row.sides.map((side) => side.passed / side.trials);
    const [first, second] = after > before ? [bad, good] : [good, bad];
    return [
      { side: 0, trial: pick(of(0), ...first) },
      { side: 1, trial: pick(of(1), ...second) },
    ];
  }
  const worst = pick(trials, ...bad);
  const several = page.sides.length > 1;
  const others = trials.filter((t) =>
    several ? t.side !== worst.side : t.status !== worst.status,
  );
  const chosen = [pick(others, ...good), worst].filter(Boolean).sort((a, b) => a.side - b.side);
  return chosen.map((trial) => ({ side: trial.side, trial }));
}

function paneView(pane, row, trials, output, same, text, draw) {
  const { trial } = pane;
  const side = row.sides[pane.side];
  const choose = (choice) => (event) => {
    const holder = event.target.closest(".pair");
    const place = [...holder.children].indexOf(event.target.closest(".pane"));
    Object.assign(pane, choice());
    draw();
    holder.children[place]
      .querySelector(event.type === "change" ? "select" : "[aria-pressed=true]")
      ?.focus();
  };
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
    element("span.dim", { title: text(trial.run) }, took),
  );
  const nothing = trial.unkept ? "The snapshot does not hold this output." : "No output.";
  return element(
    "div.pane",
    header,
    side.drawn &&
      element(
        "p.lack",
        "These trials are as recorded. The grid shows them as the verdict counted them.",
      ),
    titled(
      same ? "Output (the same on both sides)" : "Output",
      trial.output ? element("pre.text.output", output) : element("p.dim", nothing),
    ),
    faultView(trial.fault, text),
    scoresView(trial.scores, text),
    stepsView(trial, text),
    trial.calls &&
      titled(
        "Judges",
        listed(trial.calls, (call) => callView(call, text)),
      ),
  );
}

function sideName(pane, trials, choose) {
  if (page.sides.length < 3) return page.sides.length > 1 && element("b", page.sides[pane.side]);
  const options = page.sides.map((name) => element("option", name));
  const menu = element("select", { "aria-label": "Variant" }, options);
  menu.selectedIndex = pane.side;
  const choice = () => ({
    side: menu.selectedIndex,
    trial: trials.find((t) => t.side === menu.selectedIndex),
  });
  menu.addEventListener("change", choose(choice));
  return menu;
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
      onclick: choose(() => ({ trial })),
    });
    button.disabled = !trial;
    return button;
  });
  return buttons.length > 1 && element("span.picker", buttons);
}
