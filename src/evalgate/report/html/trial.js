// One trial's scores, and its steps on a timeline. `text` turns a text's number into the text.

function listed(entries = [], view) {
  return entries.map((entry, index) =>
    entry.cut ? element("p.dim", `${figure(entry.cut)} more were cut.`) : view(entry, index),
  );
}

function scoresView(scores, text) {
  const view = (score) =>
    element(
      "div.score",
      cell(score.status),
      element("span", score.name, score.tracked && element("span.dim", " tracked only")),
      element("b", score.score ?? score.status),
      score.reason && element("p.dim", text(score.reason)),
    );
  return scores && titled("Checks", listed(scores, view));
}

function faultView(fault, text) {
  return fault && titled("Fault", element("pre.text.fault", text(fault)));
}

function callView(call, text) {
  const name = joined(call.purpose !== "step" && call.purpose, call.name || "model");
  const took = joined(call.reused && "reused", call.usage, call.seconds && duration(call.seconds));
  return fold("details.fold", [element("span", name), element("span.dim", took)], () =>
    element(
      "div.inside",
      block("System prompt", text(call.system)),
      block("Last message", text(call.prompt)),
      block("Reasoning", text(call.reasoning)),
      block("Reply", text(call.reply)),
    ),
  );
}

function toolView(tool, text) {
  const summary = [
    element("code", tool.name),
    tool.failed && element("span.toned", { "data-tone": "failed" }, "failed"),
    element("span.dim", duration(tool.seconds)),
  ];
  return fold("details.fold", summary, () =>
    element(
      "div.inside",
      block("Arguments", text(tool.arguments)),
      block("Result", text(tool.result)),
    ),
  );
}

function sourceView(source, text) {
  const summary = [element("span", source.name), element("span.dim", source.score)];
  return fold("details.fold", summary, () =>
    element("div.inside", block("Passage", text(source.text))),
  );
}

function attemptView(attempt, title, text) {
  const group = (name, entries, view) =>
    entries &&
    titled(
      name,
      listed(entries, (entry) => view(entry, text)),
    );
  return element(
    "div.inside",
    title && element("b", title),
    faultView(attempt.fault, text),
    block("Output", text(attempt.output)),
    scoresView(attempt.scores, text),
    group("Tool calls", attempt.tools, toolView),
    group("Sources", attempt.sources, sourceView),
    group("Model calls", attempt.calls, callView),
  );
}

function stepsView(trial, text) {
  if (!trial.steps) return null;
  const end = Math.max(...trial.steps.map((step) => (step.offset ?? 0) + (step.seconds ?? 0)));
  const view = (step) => {
    const bar = element("span");
    bar.style.marginLeft = `min(${(100 * (step.offset ?? 0)) / (end || 1)}%, 100% - 3px)`;
    bar.style.width = `${(100 * (step.seconds ?? 0)) / (end || 1)}%`;
    const tries = step.attempts?.length ?? 0;
    const tone = { "data-tone": step.status };
    // A snapshot does not keep when its steps began.
    const timed = !trial.saved && step.status !== "skipped";
    const summary = [
      element(
        "span",
        step.name,
        element("span.dim", ` ${joined(step.kind, tries > 1 && `${tries} tries`)}`),
      ),
      element("span.toned", tone, step.status),
      timed ? element("span.track", tone, bar) : element("span"),
      element("span.dim", step.status !== "skipped" && duration(step.seconds)),
    ];
    const attempts = (attempt, index) =>
      attemptView(attempt, tries > 1 && `Try ${index + 1}`, text);
    const nothing = () => element("p.inside.dim", "Nothing more is on record.");
    return fold("details.fold.step", summary, () =>
      element("div", tries ? listed(step.attempts, attempts) : nothing()),
    );
  };
  return titled("Steps", listed(trial.steps, view));
}
