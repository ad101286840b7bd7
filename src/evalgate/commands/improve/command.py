"""`advanced improve WORKFLOW`: baseline, attribute, propose, validate, gate, audit."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.commands.improve.acceptance import HeldOutTrials, check_rules, decide, is_gain
from evalgate.commands.improve.audit import Audit, audit_report, plan_report
from evalgate.commands.improve.candidate import Candidate
from evalgate.commands.improve.candidate_runner import CandidateRunner
from evalgate.commands.improve.journal import Finalist
from evalgate.commands.improve.options import ImproveOptions
from evalgate.commands.improve.outputs import publish
from evalgate.commands.improve.search import Search
from evalgate.commands.improve.setup import Setup, prepare
from evalgate.commands.improve.splits import HELD_OUT, Splits
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.runner.active import ActiveRun, open_run
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.spec import Case
from evalgate.trials import Trial
from evalgate.trials.reader import read_trials

RECHECKS = 2  # more runs, on each side, of a case that seemed to break


async def improve_workflow(
    project: Project,
    workflow: str | LoadedWorkflow,
    options: RunOptions,
    asked: ImproveOptions,
    observer: Observer,
) -> Report:
    """Search for better prompts, or judge the user's. The verdict is `pass` if one is accepted."""
    setup = prepare(project, workflow, options, asked)
    if options.dry_run:
        return plan_report(setup)
    plan, settings = setup.plan, setup.settings
    started = datetime.now(UTC)
    async with open_run(plan, "improve", observer) as run:
        if settings.proposer and settings.max_proposals and not setup.given:
            _check_proposer(run, settings.proposer)
        earlier = list(read_trials([options.resume])) if options.resume else []
        runner = CandidateRunner(run, setup, earlier, observer.note)
        audit = Audit(setup, started, runner)
        finalist = runner.journal.finalist
        if setup.given and not (finalist and finalist.prompts == setup.given.prompts):
            finalist = await _users_finalist(setup, setup.given, runner)
        elif not finalist:
            finalist = await _search(setup, runner, audit)
        if finalist and not run.stopped:
            _refuse_second_finalist(setup, finalist, earlier)
            runner.journal.finalist = finalist
            runner.save_journal()
            observer.note(f"Testing the finalist on {len(finalist.held_out):,} held-out cases.")
            evidence = await _run_held_out(runner, finalist, setup.splits, setup.protected)
            decision = decide(
                evidence, settings, plan.workflow.rules, runner.cost_usd, run.totals.seconds
            )
            audit.gated = finalist, evidence, decision
        report = audit_report(audit, run)
    publish(report, setup.output_dir, apply=asked.apply)
    return report


def _check_proposer(run: ActiveRun, name: str) -> None:
    try:
        run.check_model(name)
    except UsageError as error:
        fix = "Or name another with --proposer, or do without: `improve: {max_proposals: 0}`."
        raise UsageError(f"{error} {fix}", "the proposer") from None


async def _search(setup: Setup, runner: CandidateRunner, audit: Audit) -> Finalist | None:
    splits = setup.splits
    search = Search(runner, splits.train, splits.validation, setup.settings)
    if not await search.run_first_batch():
        return None
    check_rules(setup.plan.workflow.rules, runner.trials_of(runner.baseline))
    shares = setup.shares(runner.affordable)
    await search.run(shares)
    selector = search.selector
    audit.entries, audit.search_ended = selector.entries, search.ended
    audit.nothing_to_fix = search.is_done and selector.leader is runner.baseline
    if selector.leader is runner.baseline:
        return None
    held_out = [case.id for case in splits.held_out[: shares.held_out]]
    searched = [case.id for case in search.searched]
    leader = selector.leader
    finalist = Finalist(leader.origin, leader.prompts, held_out, searched, setup.repeats)
    finalist.entries, finalist.instructions = selector.entries, dict(leader.instructions)
    return finalist


async def _users_finalist(setup: Setup, candidate: Candidate, runner: CandidateRunner) -> Finalist:
    splits = setup.splits
    await runner.run_affordable(runner.baseline, splits.held_out[:1])  # to learn what a trial costs
    check_rules(setup.plan.workflow.rules, runner.trials_of(runner.baseline))
    shares = setup.shares(runner.affordable)
    held_out = [case.id for case in splits.held_out[: shares.held_out]]
    searched = [
        c.id for cases in (splits.train, splits.validation) for c in cases[: shares.validation]
    ]
    return Finalist("user", candidate.prompts, held_out, searched, setup.repeats)


def _refuse_second_finalist(setup: Setup, finalist: Finalist, earlier: Sequence[Trial]) -> None:
    """Resuming must not become a way to try candidates until one is lucky."""
    known = setup.plan.systems[0].variant, Candidate(finalist.origin, finalist.prompts).name
    for trial in earlier:
        if setup.splits.names.get(trial.case.id) == HELD_OUT and trial.variant not in known:
            assert setup.plan.options.resume
            problem = "this run has used its held-out cases on another candidate. Start a new run."
            raise UsageError(problem, display_path(setup.plan.options.resume))


async def _run_held_out(
    runner: CandidateRunner,
    finalist: Finalist,
    splits: Splits,
    protected: Collection[str],
) -> HeldOutTrials:
    """Spend what is left in the order of its bearing on the verdict."""
    sides = runner.baseline, Candidate(finalist.origin, finalist.prompts)
    cases = {case.id: case for case in (*splits.train, *splits.validation, *splits.held_out)}
    deciding = list(dict.fromkeys([*finalist.held_out, *sorted(protected)]))

    async def run(ids: Sequence[str], repeats: Sequence[int]) -> None:
        chosen: list[Case] = [cases[case_id] for case_id in ids]
        for side in sides:  # one after the other, so that providers can cache each prompt
            await runner.run_affordable(side, chosen, repeats)

    def evidence() -> HeldOutTrials:
        old, new = map(runner.trials_of, sides)
        return HeldOutTrials(old, new, splits, finalist.held_out, protected, finalist.repeats)

    runner.release_reserve()
    for _ in range(2):  # errors get a second chance
        await run(deciding, range(finalist.repeats))
    if is_gain(evidence().gain(unknown=1)):
        for repeat in range(finalist.repeats, finalist.repeats + RECHECKS):
            broken = evidence().broken()
            await run([case_id for case_id in deciding if case_id in broken], [repeat])
    await run(finalist.searched, [0])
    return evidence()
