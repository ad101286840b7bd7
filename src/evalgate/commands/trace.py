"""The `advanced trace` verb: what happened in a trial, and when."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalgate.analyze import CAUSES, diagnose
from evalgate.analyze.spend import AT_THE_END, Spend
from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import pluralize, shorten
from evalgate.commands.analyze.scope import Scope, ScopeReader
from evalgate.project.folder import Project
from evalgate.report import figures
from evalgate.report.figures import table
from evalgate.report.model import Report, Section
from evalgate.report.wording import dollars
from evalgate.trials import Attempt, Call, Score, StepRecord, ToolCall, Trial

_LISTED = 10
_BAR = 20
_LINE = 150
_IDS_OFFERED = 1000


def show_trace(
    project: Project, source: str | Path, *, case: str | None = None, limit: int = 1
) -> Report:
    """List a trace's trials, those that did not pass first, and draw the first `limit` of them."""
    reading = ScopeReader(project, Scope([source]), candidates=True)
    statuses: Counter[str] = Counter()
    kept: dict[bool, list[Trial]] = {False: [], True: []}
    others: set[str] = set()
    for trial in reading:
        if case is not None and trial.case.id != case:
            if len(others) < _IDS_OFFERED:
                others.add(trial.case.id)
            continue
        statuses[trial.status] += 1
        if len(alike := kept[trial.status == "passed"]) < max(limit, _LISTED):
            alike.append(trial)
    if not (trials := [*kept[False], *kept[True]]):
        raise UsageError(f'no trial is of the case "{case}". {suggest(case or "", others)}', source)

    count = statuses.total()
    said = ", ".join(f"{number:,} {status}" for status, number in sorted(statuses.items()))
    report = Report("trace", f"{pluralize(count, 'trial')}: {said}", traces=reading.files)
    report.notes = reading.notes
    report.read_trials = lambda: (t for t in reading.again() if case in (None, t.case.id))
    if count > 1:
        report.sections.append(_index(trials[:_LISTED], count))
    for trial in trials[:limit]:
        report.sections += timeline(trial)
    if count > limit:
        report.notes.append(f"Drew {limit:,} of {count:,} trials. Choose with --case or --limit.")
    report.data = {"count": count, **statuses, "trials": trials[:limit]}
    return report


def _index(trials: Sequence[Trial], count: int) -> Section:
    rows = []
    for trial in trials:
        failure = diagnose(trial)
        cause = CAUSES[failure.cause].title if failure else ""
        took = figures.seconds(trial.seconds)
        rows.append([trial.status, shorten(trial.case.id, 36), took, cause])
    if count > len(trials):
        rows.append(["", f"{count - len(trials):,} more", "", ""])
    return table("", ["status", "case", ">time", "cause"], rows)


def timeline(trial: Trial) -> list[Section]:
    """Return one trial as a summary, a chart of its steps, and each step's events."""
    spend = Spend()
    for call in trial.all_calls():
        if not call.reused:
            spend.add(call)
    facts = {
        "status": trial.status,
        "started": f"{figures.moment(trial.started)} UTC" if trial.started else "",
        "took": figures.seconds(trial.seconds) + f", {figures.spent(spend)}" * bool(spend.calls),
        "input": shorten(trial.case.input, _LINE),
        "expected": shorten(trial.case.expected, _LINE),
        "output": shorten(trial.output, _LINE),
        "memory": shorten(trial.memory, _LINE),
    }
    if failure := diagnose(trial):
        at = f' at "{failure.step}"' if failure.step else ""
        facts["cause"] = f"{CAUSES[failure.cause].title}{at}: {shorten(failure.reason, _LINE)}"
    title = f"{trial.workflow}: case {trial.case.id}"
    title += f", variant {trial.variant}" if trial.variant != "default" else ""
    title += f", repeat {trial.repeat}" if trial.repeat else ""
    events = [row for step in trial.steps for row in _step_rows(step)]
    on_steps = {score.name for step in trial.steps for a in step.attempts for score in a.scores}
    closing = [_call(call) for call in trial.calls]
    closing += [_score(score) for score in trial.scores if score.name not in on_steps]
    events += _labelled(AT_THE_END, closing)
    summary = [[name, text] for name, text in facts.items() if text]
    return [Section(title, rows=summary), _chart(trial), Section(rows=events)]


def _chart(trial: Trial) -> Section:
    span = max([trial.seconds, *(step.offset + step.seconds for step in trial.steps)]) or 1.0
    rows = []
    for step in trial.steps:
        start = max(0, min(_BAR - 1, int(_BAR * step.offset / span)))
        length = max(1, min(_BAR - start, round(_BAR * step.seconds / span)))
        drawn = "" if step.status == "skipped" else "·" * start + "█" * length
        times = figures.seconds(step.offset), figures.seconds(step.seconds)
        rows.append([_name(step), step.status, drawn.ljust(_BAR, "·"), *(times if drawn else "--")])
    return table("", ["step", "status", "", ">start", ">time"], rows)


def _name(step: StepRecord) -> str:
    return shorten(step.id, 18) + (f" #{step.turn + 1}" if step.turn else "")


def _labelled(label: str, events: list[tuple[str, str]]) -> list[list[str]]:
    return [["" if index else label, *event] for index, event in enumerate(events)]


def _step_rows(step: StepRecord) -> list[list[str]]:
    events: list[tuple[str, str]] = []
    for number, attempt in enumerate(step.attempts, 1):
        if number > 1:
            events.append(("retry", f"try {number} of {len(step.attempts)}"))
        events += _events(attempt)
    return _labelled(_name(step), events)


def _events(attempt: Attempt) -> Iterator[tuple[str, str]]:
    tools = list(attempt.tool_calls)
    for call in attempt.calls:
        if call.purpose == "step":
            yield _call(call)
            asked = len(call.reply.tool_calls) if call.reply else 0
            yield from map(_tool, tools[:asked])
            del tools[:asked]
    yield from map(_tool, tools)
    for source in attempt.sources:
        score = f" ({source.score:.2f})" * any(each.score for each in attempt.sources)
        yield "found", shorten(f"{source.source}{score} {source.text}", 50)
    if attempt.output is not None:
        yield "output", shorten(attempt.output, _LINE)
    yield from (_call(call) for call in attempt.calls if call.purpose != "step")
    yield from map(_score, attempt.scores)
    if attempt.fault:
        yield "error", f"{attempt.fault.kind}: {shorten(attempt.fault.message, _LINE)}"


def _call(call: Call) -> tuple[str, str]:
    usage = call.usage
    parts = [call.model or "unknown model"]
    if usage.tokens is not None:
        parts.append(f"{usage.input_tokens:,} in, {usage.output_tokens:,} out")
    if call.reused:
        parts.append("reused")
    else:
        parts.append(figures.seconds(call.seconds))
        parts += [] if usage.cost_usd is None else [dollars(usage.cost_usd)]
    return "call" if call.purpose == "step" else call.purpose, ", ".join(parts)


def _tool(call: ToolCall) -> tuple[str, str]:
    result = f"{'failed: ' * call.is_error}{shorten(call.result, 70)}"
    return "tool", f"{call.name}({shorten(call.arguments, 60)})" + f" -> {result}" * bool(result)


def _score(score: Score) -> tuple[str, str]:
    if score.skipped:
        return "skipped", score.name
    status = "passed" if score.passed else "error" if score.score is None else "failed"
    said = score.name + ("" if score.score is None else f" {score.score:.2f}")
    said += "" if score.required else " (tracked only)"
    return status, said + (f": {shorten(score.reason, _LINE)}" if score.reason else "")
