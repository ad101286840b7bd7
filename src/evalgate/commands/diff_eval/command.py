"""The verb `diff-eval`: a workflow's scores at two revisions, judged as `test diff` would."""

import shlex
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import InconclusiveError, UsageError
from evalgate.base.values import pluralize
from evalgate.commands.accept.acceptance import Accepted
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.old_side import outage_doubt
from evalgate.commands.diff.report import diff_report
from evalgate.commands.diff.runs import Runs
from evalgate.commands.diff.sections import unsettled
from evalgate.commands.diff.variant_diff import VariantDiff
from evalgate.commands.diff.verdict import compare_finished, require_checked
from evalgate.commands.diff_eval.revision_scores import plan_at, saved_scores, under_todays_checks
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.builder import SnapshotBuilder
from evalgate.commands.snapshot.files import Snapshot
from evalgate.commands.version_diff import Version, open_sides
from evalgate.gate.comparison import Comparison
from evalgate.gate.stats.sides import FIRST_REPEATS
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.report.model import Report, Section
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.origin import settings_of
from evalgate.runner.plan import Plan, make_plan
from evalgate.trials.reader import read_trials
from evalgate.trials.snapshot_format import mark_of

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
    with open_sides(project, old, new) as sides:
        revision_diff = RevisionDiff(today, *sides)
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


def _refuse_one_server(old: Plan, new: Plan) -> None:
    """An endpoint runs what is deployed there, which is neither revision's code."""
    same_requests = old.systems[0].record.digest == new.systems[0].record.digest
    for step in (step for step in new.workflow.steps if step.http and same_requests):
        problem = f'step "{step.id}" would ask the same server for both revisions.'
        fix = "Take a snapshot with the old one deployed, then use `evalgate test diff`."
        raise UsageError(f"{problem} {fix}", step.place)


class RevisionDiff:
    """The old side takes the place of a snapshot, for this comparison only."""

    def __init__(self, today: Plan, old: Version, new: Version) -> None:
        self._today, self._old, self._new = today, old, new
        self._name = today.workflow.name
        self._criteria = GateCriteria(today.loaded, [], None)
        self._snapshot = Snapshot.empty(self._name, today.systems[0].variant, old.name)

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
        builder, baseline = SnapshotBuilder(), Baseline(self._snapshot)
        for trial in first.trials():
            builder.add(trial)
        if errors := builder.tally.errors:
            problem = f"{pluralize(len(errors), 'trial')} ended in an error"
            raise InconclusiveError(f"{problem}: {builder.tally.commonest_error()}", old.name)
        baseline.history = builder.trials
        baseline.recount()
        counted = {(trial.case.id, mark) for trial in builder.trials if (mark := mark_of(trial))}
        tally = Tally(t for t in second.trials() if (t.case.id, mark_of(t)) not in counted)
        for side in (builder.tally, tally):
            require_checked(side)
        comparison = await compare_finished(self._criteria, baseline, tally, ratchet=False)
        comparison.blind_spots += outage_doubt(old.name, builder.outage, tally)
        report = self._report(baseline, comparison)
        report.notes.append(f"Old scores are from {first.source}, and new from {second.source}.")
        return report

    async def from_runs(self, observer: Observer) -> Report:
        """Run both sides, as `test diff --against` does where there is no snapshot."""
        today, options = self._today, self._today.options
        today.require_checks()
        # Both are loaded before any money is spent.
        new, old = (under_todays_checks(side, today) for side in (self._new, self._old))
        _refuse_one_server(old, new)
        if options.dry_run:
            named = zip((old, new), (self._old, self._new), strict=True)
            systems = [replace(plan.systems[0], variant=side.name) for plan, side in named]
            report = dry_run_report(replace(new, systems=systems), options.trials or FIRST_REPEATS)
            report.notes += ["Cases with mixed results are run more often."]
            return report
        new.options = options
        diff = VariantDiff.prepare(new, new.systems[0], self._snapshot, self._criteria, Accepted())
        runs = Runs(observer, options.max_budget_usd, self._criteria)
        diff.old = runs.old_side(self._old.name, diff.baseline, lambda: old)
        async with runs.exits:
            run = await runs.open(new, "recheck")
            comparison = await diff.run(runs.side(run, diff.system, diff.baseline))
        if runs.stopped:
            folder = shlex.quote(str(Path(run.trace).parent))
            keep = f"To keep its replies, run it again with --reuse {folder}"
            raise InconclusiveError(f"Stopped early: {runs.stopped} {keep}")
        if diff.old.problem:
            raise UsageError(diff.old.problem)
        report = self._report(diff.baseline, comparison)
        report.totals, report.traces = runs.totals, [each.trace for each in runs.opened[::-1]]
        report.read_trials = lambda: read_trials([run.trace])
        report.notes += ["Both ran on the working tree's cases and checks.", *today.notes]
        if today.uses_recording:
            report.notes.append("These replies are a recording. To go live, add -m MODEL.")
        return report

    def _report(self, baseline: Baseline, comparison: Comparison) -> Report:
        report = diff_report(baseline, comparison, ())
        report.kind = KIND
        sides = f"From {self._old.name}, in the snapshot's place, to {self._new.name}."
        report.sections.insert(0, Section(text=sides))
        return report
