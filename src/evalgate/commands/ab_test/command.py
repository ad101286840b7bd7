"""The verb `ab-test`: two systems, interleaved on the same cases."""

from msgspec.structs import replace

from evalgate.base.errors import UsageError
from evalgate.base.values import pluralize
from evalgate.commands.ab_test.arms import AbOptions, plan_arms
from evalgate.commands.ab_test.contrasts import PREFERRED, quality_contrasts, usage_contrasts
from evalgate.commands.ab_test.preference import PairwiseJudge
from evalgate.commands.ab_test.report import AbFindings, ab_report
from evalgate.commands.diff.prompt_changes import add_prompt_changes
from evalgate.commands.diff.side import with_run
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.gate import stats
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.runner.active import open_run
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan
from evalgate.runner.system import Job
from evalgate.trials import Trial

REPEATS_OF_ONE_INPUT = 7  # the fewest at which a pairwise judge beside checks can name a winner


async def run_ab_test(
    project: Project,
    workflow: str | LoadedWorkflow,
    options: RunOptions,
    observer: Observer,
    given: AbOptions | None = None,
) -> Report:
    """Run two systems on the same cases, and name a winner only if it is beyond chance."""
    given = given or AbOptions()
    plan = plan_arms(project, workflow, options, given)
    checked, single = _is_checked(plan, given.pairwise), len(plan.cases) == 1
    repeats = options.trials or max(plan.workflow.trials, REPEATS_OF_ONE_INPUT * single)
    if single and repeats < 2:
        raise UsageError("one run of one input cannot show its noise. Raise -n, or add cases.")
    if options.dry_run:
        report = dry_run_report(plan, repeats)
        if given.pairwise:
            calls = pluralize(2 * repeats * len(plan.cases), "call")
            report.notes.append(f"The pairwise judge adds up to {calls}.")
        return report
    # What is tested across: the cases, or the repeats of the only one.
    units = [str(n) for n in range(repeats)] if single else [case.id for case in plan.cases]
    tallies = {system.variant: Tally() for system in plan.systems}
    for tally in tallies.values():
        for unit in units:
            tally.declare(unit, "")
    async with open_run(plan, "ab-test", observer) as run:
        judge = PairwiseJudge(run, given.rubric) if given.pairwise else None

        def on_trial(trial: Trial) -> None:
            if judge:
                judge.add(trial)
            if single:
                trial = replace(trial, case=replace(trial.case, id=str(trial.repeat)))
            tallies[trial.variant].add(trial)

        await run.execute(_interleaved(plan, repeats), on_trial)
        preferred = await judge.judge() if judge else None
    arms, test = list(tallies.values()), stats.welch_test if single else stats.paired_test
    contrasts = dict(quality_contrasts(arms, test)) if checked else {}
    contrasts |= {PREFERRED: preferred} if preferred else {}
    findings = AbFindings(
        plan.workflow.name,
        tallies,
        contrasts,
        dict(usage_contrasts(arms, test)),
        judge.preference if judge else None,
        single,
        bool(run.stopped),
    )
    report = ab_report(findings)
    _add_prompts(report, plan, given)
    return with_run(report, run)


def _add_prompts(report: Report, plan: Plan, given: AbOptions) -> None:
    a, b = plan.systems
    steps = (prepared.step for prepared in a.prepared_steps)
    old = {s.id: (a.system_prompts[s.id], s.prompt) for s in steps if s.id in a.system_prompts}
    swapped = (role for role, text in b.prompts.items() if text != a.prompts.get(role))
    files = dict.fromkeys(swapped, given.prompt_b) if given.prompt_b else None
    add_prompt_changes(report, plan, b, old, files, a.seen_prompts.by_step())


def _is_checked(plan: Plan, pairwise: bool) -> bool:
    """Tell whether the checks can compare the arms. Only a pairwise judge can do without."""
    checkers = plan.systems[0].checkers
    if any(checker.check.required for case in plan.cases for checker in checkers(case)):
        plan.require_checks()
        return True
    if not pairwise:
        raise UsageError(
            "nothing would tell the arms apart: no required check applies, as happens when a "
            "case has no `expected`. Add a check such as a judge, or pass --pairwise.",
            plan.workflow.place,
        )
    return False


def _interleaved(plan: Plan, repeats: int) -> list[Job]:
    """The arms take turns to go first, so that neither gets all the warm caches."""
    return [
        Job(system, case, repeat)
        for repeat in range(repeats)
        for number, case in enumerate(plan.cases)
        for system in plan.systems[:: -1 if (repeat + number) % 2 else 1]
    ]
