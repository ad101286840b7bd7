"""The commands that end a diff's report. Each repeats the options that it needs, to be pasted."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalgate.base.files.text import display_path
from evalgate.commands.analyze.next_commands import command, workflow_argument
from evalgate.commands.diff.criteria import DiffOptions
from evalgate.gate.reason import ReasonKind
from evalgate.project.folder import Project
from evalgate.project.rules import workflow_file
from evalgate.report.model import NextStep, Report
from evalgate.runner.options import RunOptions
from evalgate.spec import DEFAULT_VARIANT

# What makes the system and its suite, and then what only shapes one run of it.
_SYSTEM = {"variants": "variant", "models": "model", "effort": "effort", "thinking": "thinking"}
_SYSTEM |= {"cases": "cases", "columns": "column", "max_budget_usd": "max-budget-usd"}
_RUN = {"case_ids": "case", "tags": "tag", "split": "split", "sample": "sample", "seed": "seed"}
_RUN |= {"trials": "trials", "resume": "resume", "replay": "replay", "input": "input"}
_CRITERIA = {"against": "against", "baseline": "baseline", "rules": "rules"}
SNAPSHOT_TRIALS = 16
_ONCE_MERGED = "once merged, to keep it up to date"
_ACCEPT_WHEN: dict[ReasonKind | None, str] = {
    "shared_fall": "if it is here to stay",
    "no_calls": "if those cases need no model any more",
    "shared_server": "if the change leaves that server or file alone",
}


@dataclass(frozen=True)
class Invocation:
    """How a diff was asked for."""

    project: Project
    workflow: str  # as the command line takes it
    options: RunOptions
    diff: DiffOptions

    def line(self, verb: str, *more: str) -> str:
        """Return another command, such as `test snapshot`, for the same system and suite."""
        project = self.project
        folders = ("--workflows", project.workflows_dir), ("--prompts", project.prompts_dir)
        given = [word for flag, path in folders if path for word in (flag, display_path(path))]
        words = self.workflow, *_flags(self.options, _SYSTEM), *given, *more
        return command(project, *verb.split(), *words)

    def again(self, options: RunOptions) -> str:
        """Return the same diff, with other options for the run."""
        return self.line("test diff", *self.how(options))

    def how(self, options: RunOptions) -> list[str]:
        """Return the flags that say what the diff is judged by, and how it runs."""
        fresh = ["--fresh"] * self.diff.fresh
        return [*_flags(self.diff, _CRITERIA), *fresh, *_flags(options, _RUN)]


def _flags(options: object, flags: dict[str, str]) -> Iterator[str]:
    for name, flag in flags.items():
        given = getattr(options, name)
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None:
                yield from (
                    f"--{flag}",
                    display_path(value) if isinstance(value, Path) else str(value),
                )


def add_next_steps(report: Report, asked: Invocation) -> None:
    """End the report of a diff that made calls, going by its verdict and its first reason."""
    traces = [trace for trace in report.traces if trace != "-"]
    part = _leading(report)
    kind: ReasonKind | None = next(iter(part.get("reason_kinds", ())), None)
    steps = _steps(report, kind, asked, traces, part.get("trials_needed", 0))
    if asked.diff.against:
        steps = _steps_in_a_pull_request(report, kind, asked, steps)
    for step in steps:
        report.suggest(step.command, step.when)


def add_next_steps_for_snapshot(report: Report, asked: Invocation, is_update: bool) -> None:
    """End the report of a snapshot, written or not."""
    how = ["--update"] if is_update else [*_flags(asked.options, _RUN)]
    if not report.verdict:
        report.next = asked.line("test diff")
    elif _leading(report).get("needs_accept"):
        accept = asked.line("test snapshot", *([] if is_update else how), "--accept")
        report.suggest(accept, "if this is intended")
        if traces := [trace for trace in report.traces if trace != "-"]:
            report.suggest(command(asked.project, "analyze", *traces), first=True)
    else:
        report.suggest(asked.line("test snapshot", *how), "once the cause is fixed")


def _steps_in_a_pull_request(
    report: Report, kind: ReasonKind | None, asked: Invocation, usual: Iterator[NextStep]
) -> Iterator[NextStep]:
    """A change cannot replace the revision's snapshot, so it commits an acceptance instead."""
    options = replace(asked.options, resume=None)
    if report.verdict != "pass" and _leading(report).get("behind"):
        yield NextStep(shlex.join(["git", "merge", asked.diff.against or ""]), "then diff again")
    if report.verdict == "pass":
        yield NextStep(asked.line("test snapshot", "--update"), _ONCE_MERGED)
    elif kind == "no_key":
        yield NextStep(asked.again(options), "for a maintainer, with the key")
    elif kind in ("stale_snapshot", "shared_server"):
        when = f"on {asked.diff.against}; then diff again"
        yield NextStep(asked.line("test snapshot", "--update"), when)
    elif kind in ("shared_fall", "old_side", "broken_check"):
        yield NextStep(asked.again(options), "once the cause is fixed")
    elif kind not in ("no_criteria", "behind"):
        unfit = [asked.line("test snapshot", "--accept")]
        if report.data.get("own_criteria"):  # blame runs the revision's system
            unfit.append(asked.line("advanced blame", "--against", asked.diff.against or ""))
        yield from (step for step in usual if step.command not in unfit)
    if _leading(report).get("to_accept"):
        when = _ACCEPT_WHEN.get(kind, "if this is intended")
        yield NextStep(asked.line("test accept", *asked.how(options), "--reason", "..."), when)


def add_next_steps_for_traces(
    report: Report, project: Project, diff: DiffOptions, sources: Sequence[str | Path]
) -> None:
    """End the report of `test diff -d`. More evidence comes from a diff that can make calls."""
    if report.next:
        return
    part = _leading(report)
    name, variant = part.get("workflow") or report.workflow, part.get("variant", DEFAULT_VARIANT)
    files = [trace for trace in report.traces if Path(trace).is_file()]
    if report.verdict == "pass":
        if len(sources) == 1 and files:
            source = display_path(Path(sources[0]))
            report.suggest(command(project, "test", "snapshot", "-d", source), _ONCE_MERGED)
        return
    if files and report.verdict == "fail":
        report.suggest(command(project, "analyze", *files))
    if name and (file := workflow_file(project, name)):
        options = RunOptions(variants=[variant] * (variant != DEFAULT_VARIANT))
        asked = Invocation(project, workflow_argument(project, file), options, diff)
        kind = next(iter(part.get("reason_kinds", ())), None)
        steps = _steps(report, kind, asked, [], 0) if report.verdict != "fail" else iter(())
        for step in _steps_in_a_pull_request(report, kind, asked, steps) if diff.against else steps:
            report.suggest(step.command, step.when)
    elif files and not report.next:
        report.suggest(command(project, "analyze", *files))


def _leading(report: Report) -> dict[str, Any]:
    """Of several variants, return the data of the one that the headline is about."""
    parts = (p for p in report.data.get("results", ()) if p["verdict"] == report.verdict)
    return next(parts, report.data)


def _steps(
    report: Report, kind: ReasonKind | None, asked: Invocation, traces: list[str], trials: int
) -> Iterator[NextStep]:
    options = replace(asked.options, resume=None)
    resumed = replace(options, resume=Path(traces[0])) if traces and report.can_resume else options
    accept = NextStep(asked.line("test snapshot", "--accept"), "if this is intended")
    if report.verdict == "pass":
        yield NextStep(asked.line("test snapshot"), _ONCE_MERGED)
    elif report.verdict == "fail":
        if (against := asked.diff.against) and kind in ("tag", "protected", "pass_rate"):
            yield NextStep(asked.line("advanced blame", "--against", against))
        if traces:
            context = ["--context"] * (kind in ("tokens", "cost"))
            yield NextStep(command(asked.project, "analyze", *traces, *context))
        if kind != "rule":  # a rule holds for the next snapshot too
            yield accept
        elif not traces:
            yield NextStep(asked.again(options), "to keep a trace to analyze")
    elif kind in ("changed_checks", "changed_cases"):
        yield accept
    elif kind == "no_calls":
        yield NextStep(asked.again(options), "with the cache off")
        yield NextStep(accept.command, _ACCEPT_WHEN[kind])
    elif kind in ("nothing_passes", "missing_value") and traces:
        yield NextStep(command(asked.project, "advanced", "trace", *traces))
    elif kind == "needs_repeats" and trials:
        yield NextStep(asked.again(replace(options, trials=trials)))
    elif kind == "needs_cases":
        yield NextStep(asked.again(replace(options, sample=None, seed=None)))
    elif kind == "needs_snapshot":
        line = asked.line("test snapshot", "--trials", str(SNAPSHOT_TRIALS))
        yield NextStep(line, "without your change; then diff again")
    else:
        when = "once the cause is fixed" * (kind in ("errors", "incomplete"))
        yield NextStep(asked.again(resumed), when)
