// One trial's checks, steps and events. `text` turns a text's number into the text.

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
      score.reason && line("p.dim", text(score.reason)),
    );
  return scores && titled("Checks", listed(scores, view));
}

function faultView(fault, text) {
  return fault && titled("Fault", element("pre.text.fault", text(fault)));
}

/** One line of a timeline: who acted, the start of what they said, and a note. */
function eventView(kind, who, said, note, inside, open = false) {
  const preview = line("span.said", said.slice(0, 200).replace(/\s+/g, " "));
  const summary = [element("span.who", who), preview, element("span.dim", note)];
  return fold(`details.fold.event.${kind}`, summary, () => element("div.inside", inside()), open);
}

function callView(call, text) {
  const took = joined(call.reused && "reused", call.usage, duration(call.seconds));
  return eventView("model", call.purpose ?? "model", text(call.reply), took, () => [
    element("p.dim", call.name),
    block("System prompt", text(call.system)),
    block("Last message", text(call.prompt)),
    block("Reasoning", text(call.reasoning)),
    block("Reply", text(call.reply)),
  ]);
}

function toolView(tool, text, isEvidence) {
  const who = [element("span.dim", `${tool.tool} `), element("code", text(tool.name))];
  const note = joined(
    isEvidence && "named by a failed check",
    tool.failed && "failed",
    duration(tool.seconds),
  );
  const kind = `tool${isEvidence ? ".evidence" : ""}${tool.failed ? ".faulty" : ""}`;
  const inside = () => [
    block("Arguments", text(tool.arguments)),
    block("Result", text(tool.result)) || element("p.dim", "No result is on record."),
  ];
  return eventView(kind, who, text(tool.arguments), note, inside, isEvidence);
}

function messageView(message, text) {
  const said = text(message.text);
  const inside = () => block("Message", said);
  return eventView("message", message.role, said, message.failed && "failed", inside);
}

function timelineView(events, text) {
  // A reason that lists every tool points at none of them.
  const named = events.filter((event) => event.named);
  const points = named.length <= Math.max(3, events.filter((event) => event.tool).length / 2);
  const view = (event) => {
    if (event.tool) return toolView(event, text, points && event.named);
    return event.role ? messageView(event, text) : callView(event, text);
  };
  return titled("Timeline", element("div.timeline", listed(events, view)));
}

function sourceView(source, text) {
  const summary = [line("span", text(source.name)), element("span.dim", source.score)];
  return fold("details.fold.source", summary, () =>
    element("div.inside", block("Passage", text(source.text))),
  );
}

/** `answer` is the number of the trial's output, which stands above. */
function attemptView(attempt, title, text, answer) {
  const sources = attempt.sources && listed(attempt.sources, (each) => sourceView(each, text));
  return element(
    "div.inside",
    title && element("b", title),
    attempt.unseen && element("p.lack", `Not recorded: what went to ${attempt.unseen}.`),
    attempt.events && timelineView(attempt.events, text),
    sources && titled("Sources", sources),
    faultView(attempt.fault, text),
    attempt.output === answer && answer
      ? element("p.dim", "Its output is the one above.")
      : block("Output", text(attempt.output)),
    scoresView(attempt.scores, text),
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
    const timed = !trial.saved && end > 0 && step.status !== "skipped";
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
      attemptView(attempt, tries > 1 && `Try ${index + 1}`, text, trial.output);
    const nothing = () => element("p.inside.dim", "Nothing more is on record.");
    const inside = () => element("div", tries ? listed(step.attempts, attempts) : nothing());
    const events = (step.attempts ?? []).flatMap((attempt) => attempt.events ?? []);
    const acted = events.some((event) => event.tool || event.role);
    const open = events.some((event) => event.named) || (acted && trial.steps.length <= 10);
    return fold("details.fold.step", summary, inside, open);
  };
  return titled("Steps", listed(trial.steps, view));
}
