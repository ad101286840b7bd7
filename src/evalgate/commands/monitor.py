"""The `advanced monitor` verbs: health, cost and quality over a period."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from evalgate.analyze.spend import Spend, calls_by_step, total
from evalgate.analyze.trends import Health, Quality, RunTimes, Series, TrendPoint
from evalgate.base.values import pluralize, shorten
from evalgate.commands.analyze.next_commands import command
from evalgate.commands.analyze.scope import Scope, ScopeReader
from evalgate.project.folder import Project
from evalgate.report import figures, wording
from evalgate.report.figures import moment, percent_of, sparkline, table
from evalgate.report.model import Report, Section
from evalgate.report.wording import first_rows
from evalgate.trials import Trial

_ROWS = 20
_DAY = 86400
_TREND = "A trend has one mark for each run, or for an even share of the runs, oldest first."


def monitor_status(project: Project, scope: Scope) -> Report:
    """Report pass rate, latency and spend, in all and for each workflow and variant."""
    reading, times, whole = ScopeReader(project, scope), RunTimes(), Health()
    systems: defaultdict[tuple[str, str], Health] = defaultdict(Health)
    for trial in reading:
        time = times.of(trial)
        whole.add(trial, time)
        systems[trial.workflow, trial.variant].add(trial, time)

    statuses, trials = whole.statuses, reading.count
    share = whole.success.rate or 0.0
    rate = wording.percent(share)
    p50, p95 = (figures.seconds(whole.latency(share)) for share in (0.5, 0.95))
    counts = f"{statuses['passed']:,} passed, {statuses['failed']:,} failed, "
    overview = [
        ["success", f"{figures.bar(share, 1, 20)} {rate}"],
        ["trials", counts + pluralize(statuses["error"], "error")],
        ["latency", f"p50 {p50}, p95 {p95}" if whole.seconds else "unknown"],
        ["spent", figures.spent(whole.spend)],
    ]
    rows = [
        [
            shorten(_system(*key), 22),
            f"{health.statuses.total():,}",
            wording.percent(health.success.rate or 0.0),
            *(figures.seconds(health.latency(share)) for share in (0.5, 0.95)),
            figures.cost(health.spend),
            _trend(health.success.by_run().points()),
        ]
        for key, health in sorted(systems.items())
    ]
    columns = ["workflow", ">trials", ">pass", ">p50", ">p95", ">cost", "trend"]
    notes = [_TREND, *_spend_notes(whole.spend, whole.reused)]
    headline = f"pass rate {rate} over {pluralize(trials, 'trial')}"
    report = _report("status", headline, reading, notes)
    report.sections = [Section(rows=overview), table("", columns, rows)]
    report.data |= _health_data(whole)
    report.data["systems"] = [
        {"workflow": workflow, "variant": variant, **_health_data(health)}
        for (workflow, variant), health in sorted(systems.items())
    ]
    if statuses["passed"] < trials and "-" not in reading.sources:
        report.next = command(project, "analyze", *reading.arguments)
    return report


def _health_data(health: Health) -> dict[str, Any]:
    return {
        "trials": health.statuses.total(),
        **{status: health.statuses[status] for status in ("passed", "failed", "error")},
        "success_rate": health.success.rate,
        "p50_seconds": health.latency(0.5),
        "p95_seconds": health.latency(0.95),
        **health.spend.as_data(),
        "reused": health.reused,
        "trend": _points(health.success.by_run()),
    }


def monitor_cost(project: Project, scope: Scope) -> Report:
    """Report the calls that were paid for, by model, step and day."""
    reading = ScopeReader(project, scope, candidates=True)
    cells: defaultdict[tuple[str, str, str, str, float], Spend] = defaultdict(Spend)
    reused = 0
    for trial in reading:
        day = trial.started // _DAY * _DAY
        for step, call in calls_by_step(trial):
            if call.reused:
                reused += 1
            else:
                cells[trial.workflow, step, call.purpose, call.model, day].add(call)

    several = len({key[0] for key in cells}) > 1
    groups: dict[str, defaultdict[str, list[Spend]]] = defaultdict(lambda: defaultdict(list))
    for (workflow, step, purpose, model, day), cell in cells.items():
        judged = " (judge)" if purpose == "judge" and not step.startswith("(") else ""
        groups["model"][model or "unknown"].append(cell)
        groups["step"][f"{workflow}/" * several + step + judged].append(cell)
        groups["day"][moment(day)[:10]].append(cell)
    spend = total(cells.values())
    report = _report("cost", figures.spent(spend), reading, _spend_notes(spend, reused))
    report.data |= {"trials": reading.count, **spend.as_data(), "reused": reused}
    for kind in ("model", "step", "day"):
        sums = {name: total(parts) for name, parts in sorted(groups[kind].items())}
        if kind != "day":
            sums = dict(sorted(sums.items(), key=lambda item: (-item[1].cost_usd, -item[1].tokens)))
        report.sections.append(_cost_table(kind, sums, by_cost=not spend.unpriced))
        report.data[f"by_{kind}"] = [{kind: name, **each.as_data()} for name, each in sums.items()]
    return report


def _cost_table(kind: str, sums: Mapping[str, Spend], *, by_cost: bool) -> Section:
    """The bars show cost, or tokens where a cost is unknown or nothing cost anything."""
    items = list(sums.items())
    if len(items) > _ROWS and kind == "day":
        items = [("earlier", total(each for _, each in items[:-_ROWS])), *items[-_ROWS:]]
    elif len(items) > _ROWS:
        items = [*items[:_ROWS], ("others", total(each for _, each in items[_ROWS:]))]
    by_cost = by_cost and any(each.cost_usd for _, each in items)
    sizes = [each.cost_usd if by_cost else each.tokens for _, each in items]
    rows = [
        [
            shorten(name, 26),
            f"{each.calls:,}",
            figures.tokens(each, each.input_tokens),
            figures.tokens(each, each.output_tokens),
            figures.cost(each),
            figures.bar(size, max(sizes), 10),
        ]
        for (name, each), size in zip(items, sizes, strict=True)
    ]
    columns = [kind, ">calls", ">in", ">out", ">cost", "" if by_cost else "tokens"]
    return table(f"By {kind}", columns, rows)


def monitor_quality(project: Project, scope: Scope) -> Report:
    """Report each check's mean, pass rate, spread and trend."""
    reading, times = ScopeReader(project, scope), RunTimes()
    systems: dict[tuple[str, str], dict[str, Quality]] = defaultdict(lambda: defaultdict(Quality))
    unscored = 0
    for trial in reading:
        unscored += not trial.scores
        _add_scores(trial, times.of(trial), systems[trial.workflow, trial.variant])

    checks = [quality for system in systems.values() for quality in system.values()]
    notes = [f"{_TREND} Spread counts the scores in five bands from 0 to 1."] if checks else []
    if unscored:
        notes.append(f"No check scored {pluralize(unscored, 'trial')}.")
    if untold := sum(quality.untold for quality in checks):
        notes.append(f"Left out {pluralize(untold, 'score')} that a check could not give.")
    headline = f"{pluralize(len(checks), 'check')} over {pluralize(reading.count, 'trial')}"
    report = _report("quality", headline, reading, notes)
    columns = ["check", ">scores", ">mean", ">pass", "spread", "trend", "first, last"]
    report.data |= {"trials": reading.count, "unscored": unscored, "checks": []}
    for (workflow, variant), system in sorted(systems.items()):
        rows = [_quality_row(name, quality) for name, quality in system.items()]
        shown = first_rows(rows, 2 * _ROWS)
        report.sections.append(table(_system(workflow, variant), columns, shown))
        report.data["checks"] += [
            {"workflow": workflow, "variant": variant, "check": name, **_quality_data(quality)}
            for name, quality in system.items()
        ]
    return report


def _add_scores(trial: Trial, time: float, checks: dict[str, Quality]) -> None:
    for score in trial.scores:
        if score.score is None and score.passed:
            continue  # it gave only metrics
        if not (score.skipped and trial.status == "error"):  # an error is never a score
            checks[score.name].add(score, time)


def _quality_row(name: str, quality: Quality) -> list[str]:
    scores, points = quality.scores, quality.scores.points()
    spread = (sparkline([n / max(quality.bins)]) if n else "·" for n in quality.bins)
    return [
        name if len(name) <= 22 else f"{name[:13]}…{name[-8:]}",
        f"{scores.size:,}",
        "-" if scores.mean is None else f"{scores.mean:.2f}",
        percent_of(quality.passed, scores.size),
        "".join(spread),
        _trend(points),
        f"{points[0].mean:.2f}, {points[-1].mean:.2f}" if len(points) > 1 else "-",
    ]


def _quality_data(quality: Quality) -> dict[str, Any]:
    size = quality.scores.size
    return {
        "scores": size,
        "mean": quality.scores.mean,
        "pass_rate": quality.passed / size if size else None,
        "untold": quality.untold,
        "spread": quality.bins,
        "trend": _points(quality.scores),
    }


def _report(kind: str, said: str, reading: ScopeReader, notes: list[str]) -> Report:
    first, last = moment(reading.first), moment(reading.last)
    period = first if first == last else f"{first} to {last.removeprefix(first[:11])}"
    return Report(
        f"monitor-{kind}",
        f"{said} ({period} UTC)",
        notes=[*reading.notes, *notes],
        traces=reading.files,
        read_trials=reading.again,
        data={"from": reading.first, "to": reading.last},
    )


def _spend_notes(spend: Spend, reused: int) -> list[str]:
    free = f"{pluralize(reused, 'reused reply', 'reused replies')} cost nothing and took no time."
    return [*figures.unknown_notes(spend), *[free] * bool(reused)]


def _system(workflow: str, variant: str) -> str:
    return workflow if variant == "default" else f"{workflow} ({variant})"


def _trend(points: list[TrendPoint]) -> str:
    return sparkline(point.mean for point in points)


def _points(series: Series) -> list[dict[str, Any]]:
    return [point._asdict() for point in series.points()]
