"""The verb `diff-eval`: a workflow's scores at two revisions, judged as `test diff` would."""

import shlex
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from evalgate.base.errors import InconclusiveError, UsageError
from evalgate.base.values import pluralize
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.report import diff_report
from evalgate.commands.diff.rounds import Rounds
from evalgate.commands.diff.sections import unsettled
from evalgate.commands.diff.verdict import compare_finished, require_checked
from evalgate.commands.diff_eval.revision_scores import plan_at, saved_scores, under_todays_checks
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.builder import SnapshotBuilder
from evalgate.commands.snapshot.files import Snapshot
from evalgate.commands.version_diff import Side, open_sides
from evalgate.gate.reason import Reason
from evalgate.gate.stats.plan import SNAPSHOT_REPEATS
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.report.model import Report, Section
from evalgate.runner.active import ActiveRun, open_run
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.origin import settings_of
from evalgate.runner.plan import Plan, make_plan
from evalgate.trials import Trial
from evalgate.trials.reader import read_trials

KIND = "diff-eval"


async def diff_revisions(
    project: Project,
    workflow: str,
    options: RunOptions,
    observer: Observer,
    old: str | None = None,
    new: str | None = None,
    *,
    run: bool = False,
) -> Report:
    """Without `run`, nothing is called."""
    _refuse_options(options, run)
    today = make_plan(project, workflow, options)
    if len(today.systems) > 1:
        raise UsageError("two revisions are compared on one system. Give one --variant and -m.")
    with (
        open_sides(project, old, new) as sides,
        TemporaryDirectory() as scratch,
        closing(SnapshotBuilder()) as builder,
    ):
        revision_diff = RevisionDiff(today, *sides, builder, Path(scratch) / "old.jsonl")
        report = await (revision_diff.from_runs(observer) if run else revision_diff.from_saved())
    report.data |= {"old": sides[0].name, "new": sides[1].name}
    if not run and report.verdict == "inconclusive":
        chosen = [
            *(f"--variant={v}" for v in options.variants),
            *(f"--model={m}" for m in options.models),
        ]
        words = [workflow, *filter(None, (old, new)), *chosen, "--run"]
        report.next = f"evalgate advanced diff-eval {shlex.join(words)}"
    return report


def _refuse_options(options: RunOptions, run: bool) -> None:
    system = RunOptions(
        variants=options.variants,
        models=options.models,
        effort=options.effort,
        thinking=options.thinking,
    )
    if not run and options != system:
        raise UsageError("saved scores take only --variant, -m and -e. For the rest, add --run.")
    if options.cluster:
        raise UsageError("a cluster cannot see a revision's temporary copy. Drop --cluster.")
    if (
        options.input
        or options.shard
        or options.resume
        or options.trace
        or options.sample == "auto"
    ):
        raise UsageError(
            "diff-eval makes two runs, so -i, --shard, --resume, --trace-jsonl and --sample auto "
            "do not apply. To carry on from earlier calls, pass --reuse traces."
        )


class RevisionDiff:
    """The old side becomes a snapshot that lasts for this comparison only."""

    def __init__(
        self, today: Plan, old: Side, new: Side, builder: SnapshotBuilder, path: Path
    ) -> None:
        self._today, self._old, self._new, self._builder, self._path = (
            today,
            old,
            new,
            builder,
            path,
        )
        self._name = today.workflow.name

    async def from_saved(self) -> Report:
        """Compare saved trials that show themselves to be each side's, and whole."""
        old, new, project = self._old, self._new, self._today.project
        before, after = (plan_at(side, self._today) for side in (old, new))
        systems = before.systems[0], after.systems[0]
        alike = len({(system.record.digest, settings_of(system)) for system in systems}) == 1
        if alike and not systems[0].record.opaque:
            same = f"{old.name} and {new.name} have the same prompts, steps and model"
            return Report(KIND, f"{self._name}: {same}", workflow=self._name)
        first = saved_scores(old, before, project)
        second = saved_scores(new, after, project, first.runs if first else ())
        if not first or not second:
            lacking = [side.name for side, found in ((old, first), (new, second)) if not found]
            why = (
                "No snapshot or saved run shows that it was made by that system, on all its cases."
            )
            headline = f"{self._name}: no scores for {' or '.join(lacking)}"
            return unsettled(KIND, headline, [why], self._name)
        for trial in first.trials():
            self._builder.add(trial)
        baseline = self._baseline()
        tally = Tally(trial for trial in second.trials() if not baseline.has_counted(trial))
        report = await self._report(baseline, tally)
        report.notes.append(f"Old scores are from {first.source}, and new from {second.source}.")
        return report

    async def from_runs(self, observer: Observer) -> Report:
        today, options = self._today, self._today.options
        today.require_checks()
        # Both are loaded before any money is spent; the old one last, as its code runs first.
        new, old = (under_todays_checks(side, today) for side in (self._new, self._old))
        if options.dry_run:
            named = zip((old, new), (self._old, self._new), strict=True)
            systems = [replace(plan.systems[0], variant=side.name) for plan, side in named]
            report = dry_run_report(
                replace(new, systems=systems), options.trials or SNAPSHOT_REPEATS
            )
            report.notes += (
                [] if options.trials else ["Cases with mixed results are run more often."]
            )
            return report
        first = await _measure(old, observer, self._builder.tally, self._builder.add)
        baseline, tally = self._baseline(), Tally()
        new = under_todays_checks(self._new, today)
        spent = first.totals
        new.options = replace(new.options, max_budget_usd=spent.budget_left(options.max_budget_usd))
        second = await _measure(new, observer, tally, tally.add, baseline)
        report = await self._report(baseline, tally)
        report.totals, report.traces = spent + second.totals, [first.trace, second.trace]
        report.read_trials = lambda: read_trials([second.trace])
        report.notes += ["Both ran on the working tree's cases and checks.", *today.notes]
        if today.uses_recording:
            report.notes.append("These replies are a recording. To go live, add -m MODEL.")
        return report

    def _baseline(self) -> Baseline:
        tally = self._builder.tally
        require_checked(tally)
        if tally.errors:
            problem = f"{pluralize(len(tally.errors), 'trial')} ended in an error"
            raise InconclusiveError(f"{problem}: {tally.commonest_error()}", self._old.name)
        self._builder.write(self._path, best=0.0)
        return Baseline(Snapshot.open(self._path, self._old.name))

    async def _report(self, baseline: Baseline, tally: Tally) -> Report:
        require_checked(tally)
        criteria = GateCriteria(self._today.loaded, [], None)
        comparison = await compare_finished(criteria, baseline, tally, ratchet=False)
        if self._builder.outage and any(case.failed for case in tally.cases):
            text = f"At {self._old.name}, {self._builder.outage}"
            comparison.blind_spots.append(Reason("errors", "the old side had an outage", text))
        report = diff_report(baseline, comparison, ())
        report.kind = KIND
        sides = f"From {self._old.name}, in the snapshot's place, to {self._new.name}."
        report.sections.insert(0, Section(text=sides))
        if report.verdict == "pass" and not any(case.passed for case in tally.cases):
            report.verdict = "inconclusive"
            report.sections.append(Section(text="No trial passed, so a drop could not show."))
        return report


async def _measure(
    plan: Plan,
    observer: Observer,
    tally: Tally,
    on_trial: Callable[[Trial], None],
    baseline: Baseline | None = None,
) -> ActiveRun:
    # As a recheck, the trace is never taken for a run of today's system.
    async with open_run(plan, "recheck", observer) as run:
        rounds = Rounds(run, plan.systems[0], tally, baseline=baseline, on_trial=on_trial)
        await rounds.measure(plan.cases, plan.options.trials)
    if run.stopped:
        folder = shlex.quote(str(Path(run.trace).parent))
        keep = f"To keep its replies, run it again with --reuse {folder}"
        raise InconclusiveError(f"Stopped early: {run.stopped} {keep}")
    return run
