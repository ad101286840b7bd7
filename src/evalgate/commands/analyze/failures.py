"""The `analyze` verb: what failed, how often, and what to do about it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial
from os.path import commonprefix
from typing import Any

from evalgate.analyze import CAUSES, Analysis, Cluster
from evalgate.analyze.clusters import Example
from evalgate.analyze.confusions import ConfusedPair
from evalgate.base.values import pluralize, shorten
from evalgate.commands.analyze.next_commands import (
    command,
    folded,
    reproduce,
    workflow_argument,
)
from evalgate.commands.analyze.scope import Scope, ScopeReader
from evalgate.project.folder import Project
from evalgate.project.rules import workflow_file
from evalgate.report.figures import percent_of, table
from evalgate.report.model import Report, Section
from evalgate.trials import Trial

_LISTED = 12
_CONFUSIONS_LISTED = 8
_CASES_LISTED = 1000
_RULED = {name for name, cause in CAUSES.items() if cause.in_prompt} - {"wrong_answer", "refusal"}


def analyze_failures(project: Project, scope: Scope, *, top: int = 4) -> Report:
    """Cluster the failures in saved traces, and explain the `top` largest clusters."""
    reading = ScopeReader(project, scope)
    analysis = Analysis()
    cases: list[dict[str, Any]] = []
    causes: Counter[str] = Counter()
    for trial in _distinct(reading):
        if failure := analysis.add(trial, reading.current):
            causes[failure.cause] += 1
            if len(cases) < _CASES_LISTED:
                cases.append({**_identity(Example(trial, failure)), "cause": failure.cause})

    clusters = analysis.clusters
    count = sum(cluster.count for cluster in clusters)
    file_of = cache(partial(workflow_file, project))
    commands = [
        reproduce(project, trial, file_of, trace)
        for trial, _, trace in (cluster.examples[0] for cluster in clusters)
    ]
    workflows = sorted(analysis.last_runs)
    confusions = analysis.confusions.most_common()
    sections = [_overview(clusters, count, several=len(workflows) > 1)]
    for index, cluster in enumerate(clusters[:top]):
        sections += _details(index + 1, cluster, analysis, commands[index])
    sections.append(_confusions(confusions, several=len(workflows) > 1))
    notes = list(reading.notes)
    if len(clusters) > top:
        notes.append(f"--top {len(clusters)} explains every cluster.")
    next_command = ""
    if "-" not in reading.sources and any(c.cause in _RULED and c.count > 1 for c in clusters):
        next_command = command(project, "analyze", *reading.arguments, "--generate-rules")
    elif clusters and CAUSES[clusters[0].cause].in_prompt:
        file = file_of(clusters[0].workflow)
        if file and clusters[0].role and not clusters[0].examples[0].trial.case.ad_hoc:
            words = "advanced", "improve", workflow_argument(project, file)
            next_command = command(project, *words)
    return Report(
        "analyze",
        headline(analysis),
        workflow=workflows[0] if len(workflows) == 1 else "",
        sections=sections,
        notes=notes,
        next=next_command,
        traces=reading.files,
        read_trials=reading.again,
        data={
            "trials": reading.count,
            **analysis.statuses,
            "failures": count,
            "causes": dict(causes.most_common()),
            "clusters": [
                _as_data(index + 1, cluster, count, commands[index])
                for index, cluster in enumerate(clusters)
            ],
            "confusions": [confusion._asdict() for confusion in confusions[:_CASES_LISTED]],
            "diagnoses": cases,
            "diagnoses_left_out": causes.total() - len(cases),
        },
    )


def headline(analysis: Analysis) -> str:
    """Say in one sentence how many trials failed, and in how many clusters."""
    workflows = list(analysis.last_runs)
    name = shorten(workflows[0], 40) if len(workflows) == 1 else f"{len(workflows)} workflows"
    passed, failed, errors = analysis.statuses.values()
    trials = pluralize(passed + failed + errors, "trial")
    said = (
        f"{failed:,} of {trials} failed" if failed or errors else f"{passed:,} of {trials} passed"
    )
    if errors:
        said += f" and {errors:,} ended in an error"
    if not (clusters := analysis.clusters):
        return f"{name}: {said}"
    count = pluralize(sum(cluster.count for cluster in clusters), "failure")
    return f"{name}: {said}; {count} in {pluralize(len(clusters), 'cluster')}"


def _overview(clusters: list[Cluster], count: int, *, several: bool) -> Section:
    rows = [
        [
            f"C{number}",
            CAUSES[cluster.cause].title,
            shorten(f"{cluster.workflow}/{cluster.step}" if several else cluster.step or "-", 26),
            f"{cluster.count:,}",
            percent_of(cluster.count, count),
            _score_range(cluster),
        ]
        for number, cluster in enumerate(clusters[:_LISTED], 1)
    ]
    if rest := sum(cluster.count for cluster in clusters[_LISTED:]):
        more = f"{len(clusters) - _LISTED:,} more"
        rows.append(["", more, "", f"{rest:,}", percent_of(rest, count), ""])
    return table("", ["", "cause", "step", ">count", ">share", "scores"], rows)


def _score_range(cluster: Cluster) -> str:
    return "-".join(dict.fromkeys(f"{score:.2f}" for score in cluster.scores or ())) or "-"


def _details(number: int, cluster: Cluster, analysis: Analysis, again: str) -> list[Section]:
    title = f"C{number}  {CAUSES[cluster.cause].title}"
    title += f' at "{cluster.step}"' if cluster.step else ""
    title += f" in {cluster.workflow}" if len(analysis.last_runs) > 1 else ""
    title += f" (check {cluster.check})" if cluster.check else ""
    rows = [["seen", _seen(cluster, analysis)]]
    examples = [each for each in cluster.examples if each.trial.case.input is not None]
    common = [(reason, n) for reason, n in cluster.reasons.most_common(3) if n > 1 or not examples]
    if not examples or 2 * sum(n for _, n in common) > cluster.count > len(examples):
        rows.append(["why", "\n".join(f"{n:,} x {shorten(why, 120)}" for why, n in common)])
    rows += _example_rows(examples)
    rows.append(["fix", cluster.fix])
    return [Section(title, rows=rows, text=again and folded(again), syntax="verbatim")]


def _distinct(trials: Iterable[Trial]) -> Iterator[Trial]:
    """Leave out a trial whose replies were reused from one that is already counted."""
    seen: set[int] = set()
    for trial in trials:
        if trial.run.kind != "imported" and (first := next(trial.all_calls(), None)) and first.key:
            mark = hash((first.id, trial.system.digest, trial.case.digest, trial.status))
            if mark in seen:
                continue
            seen.add(mark)
        yield trial


def _example_rows(examples: list[Example]) -> list[list[str]]:
    """The clauses that start every reason are said once, which leaves room for the rest."""
    reasons = [failure.reason for _, failure, _ in examples]
    shared = commonprefix(reasons).rpartition(", ")[0] if len(reasons) > 1 else ""  # noqa: RUF071
    rows = [["check", shorten(shared, 200)]] if shared else []
    for (trial, _, _), reason in zip(examples, reasons, strict=True):
        case = f"{shorten(trial.case.id, 24)}: {shorten(trial.case.input, 70)}"
        rows.append(["case", shorten(case, 70)])
        calls = [c for step in trial.steps for one in step.attempts[-1:] for c in one.tool_calls]
        rows += [["tool", shorten(f"{c.name} gave {c.result}", 70)] for c in calls[-2:] if c.result]
        rows.append(
            ["", shorten(reason[len(shared) + 2 :], 70) if shared else shorten(reason, 200)]
        )
    return rows


def _seen(cluster: Cluster, analysis: Analysis) -> str:
    parts = [pluralize(cluster.count, "time")]
    if cluster.first:
        parts.append(f"the first fault in {pluralize(cluster.first, 'trial')}")
    if cluster.retried:
        parts.append(f"{cluster.retried:,} tried again")
    trial = cluster.examples[0].trial
    if trial.run.kind != "imported":  # each of those runs is a single trial
        newest = cluster.in_last_run * (cluster.last_run == analysis.last_runs[cluster.workflow])
        if newest < cluster.count:
            parts.append(f"{newest or 'none'} in the newest run")
    return "; ".join(parts)


def _confusions(confusions: list[ConfusedPair], *, several: bool) -> Section:
    rows = [
        [
            shorten(f"{each.workflow}: {each.expected}" if several else each.expected, 28),
            shorten(each.got, 28),
            f"{each.times:,} of {each.of:,}",
        ]
        for each in confusions
        if each.got is not None  # the rest are failures of format
    ][:_CONFUSIONS_LISTED]
    return table("Most common confusions", ["expected", "got", ">trials"], rows)


def _identity(example: Example) -> dict[str, Any]:
    trial, failure, _ = example
    return {
        "workflow": trial.workflow,
        "run": trial.run.id,
        "variant": trial.variant,
        "case": trial.case.id,
        "repeat": trial.repeat,
        "step": failure.step,
        "reason": shorten(failure.reason, 300),
    }


def _as_data(number: int, cluster: Cluster, count: int, again: str) -> dict[str, Any]:
    names = ("workflow", "step", "role", "cause", "kind", "check", "count", "first", "retried")
    return {
        "id": f"C{number}",
        **{name: getattr(cluster, name) for name in names},
        "share": cluster.count / count,
        "score_range": cluster.scores,
        "reasons": [{"reason": text, "count": n} for text, n in cluster.reasons.most_common(5)],
        "examples": [
            {**_identity(example), "input": shorten(example.trial.case.input, 300)}
            for example in cluster.examples
        ],
        "fix": cluster.fix,
        "reproduce": again or None,
    }
