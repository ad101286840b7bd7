"""`advanced coverage WORKFLOW`: which instructions would no case miss?"""

from dataclasses import dataclass, replace
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize, shorten
from evalgate.commands.coverage.drafting import PROPOSALS, REPEATS, Drafter, check_draft_file
from evalgate.commands.coverage.instructions import Instruction, written_instructions
from evalgate.commands.coverage.report import add_draft, coverage_report
from evalgate.commands.coverage.saved import save_unguarded
from evalgate.commands.coverage.search import Coverage, require_instructions
from evalgate.commands.diff.criteria import DiffOptions
from evalgate.commands.diff.next_steps import Invocation
from evalgate.commands.search_trials import (
    SearchTrials,
    default_calls,
    refuse_options,
    require_one_live_system,
    search_dry_run,
)
from evalgate.project.folder import Project
from evalgate.report.model import Report, Section
from evalgate.runner.active import open_run
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, make_plan
from evalgate.trials.record import OWN_CODE_KINDS

_TRIALS_A_CASE, _TRIALS_AN_INSTRUCTION, _TRIALS_BESIDE = 30, 20, 500  # the default budget
_USUAL_INSTRUCTIONS = 30  # assumed of an agent's prompt, which only a run shows


@dataclass(frozen=True)
class CoverageOptions:
    """What `advanced coverage` takes beside a run's options."""

    max_calls: int | None = None
    draft: Path | None = None  # where drafted cases go
    proposer: str | None = None


async def cover_workflow(
    project: Project, workflow: str, options: RunOptions, observer: Observer, asked: CoverageOptions
) -> Report:
    """Mark each instruction as guarded, unguarded or undecided, and draft cases if asked to."""
    plan, written = _prepare(project, workflow, options, asked)
    most_trials = _TRIALS_A_CASE * len(plan.cases) + _TRIALS_BESIDE * (2 if asked.draft else 1)
    most_trials += _TRIALS_AN_INSTRUCTION * len(written)
    max_calls = asked.max_calls or default_calls(plan, most_trials)
    if options.dry_run:
        return _dry_run(plan, written, max_calls, drafts=bool(asked.draft))
    trials, drafter = SearchTrials(max_calls), None
    async with open_run(plan, "coverage", observer) as run:
        if asked.draft:
            run.check_model(proposer := _proposer(plan, asked))
            drafter = Drafter(run, trials, proposer, asked.draft)
        coverage = Coverage(run, trials, written)
        await coverage.run()
        marks = zip(coverage.instructions, coverage.guards, strict=True)
        unguarded = [instruction for instruction, guard in marks if guard.status == "unguarded"]
        if drafter and not coverage.stopped:
            await drafter.run(unguarded, coverage.instructions)
    report = coverage_report(plan, coverage)
    report.totals, report.traces = run.totals, [run.trace]
    report.notes += plan.notes
    if left := len(plan.all_cases) - len(plan.cases):
        report.notes.append(f"{pluralize(left, 'case')} did not run, and may guard more.")
    elif not report.verdict:
        save_unguarded(plan, (each.text for each in unguarded))
    if drafter:
        add_draft(report, drafter)
    invocation = Invocation(project, workflow, options, DiffOptions())
    reuse = ["--reuse", run.trace] * (run.trace != "-")
    if coverage.stopped or (drafter and drafter.stopped):
        drafting = ["--draft", display_path(asked.draft)] if asked.draft else []
        drafting += ["--proposer", asked.proposer] if asked.proposer else []
        trials.suggest_again(report, invocation, "advanced coverage", *drafting, *reuse)
    elif drafter and drafter.kept:
        drafts = replace(invocation, options=replace(options, cases=asked.draft, columns=[]))
        report.suggest(drafts.line("run"), "to review them")
    elif unguarded and not drafter:
        report.suggest(invocation.line("advanced coverage", "--draft", "drafts.jsonl", *reuse))
    elif report.verdict and not unguarded:
        report.suggest(invocation.line("run"))
    return report


def _prepare(
    project: Project, workflow: str, options: RunOptions, asked: CoverageOptions
) -> tuple[Plan, list[Instruction]]:
    """Find every mistake that needs no call."""
    refuse_options(options, "coverage")
    if options.sample == "auto":
        raise UsageError("--sample auto is for test diff. Give a count or a share.")
    if asked.proposer and not asked.draft:
        raise UsageError("--proposer names the model that drafts cases. Add --draft FILE.")
    plan = make_plan(project, workflow, options)
    written = written_instructions(plan, require_one_live_system(plan, "coverage"))
    if written or not _has_own_code(plan):
        require_instructions(written, plan.workflow.place)
    if asked.draft:
        check_draft_file(asked.draft, plan)
    return plan, written


def _has_own_code(plan: Plan) -> bool:
    return any(step.kind in OWN_CODE_KINDS for step in plan.workflow.steps)


def _proposer(plan: Plan, asked: CoverageOptions) -> str:
    improve = plan.workflow.improve
    named = asked.proposer or (improve and improve.proposer)
    return named or next(iter(plan.options.models), plan.systems[0].judge)


def _dry_run(plan: Plan, written: list[Instruction], max_calls: int, *, drafts: bool) -> Report:
    size = len(written) or _USUAL_INSTRUCTIONS
    trials = 3 * len(plan.cases) + 10 * size
    trials += drafts * size * PROPOSALS * REPEATS // 2
    counted = pluralize(size, "instruction") + " assumed" * (not written)
    subject = f"{counted}, {pluralize(len(plan.cases), 'case')}"
    report = search_dry_run(plan, trials, subject, max_calls)
    rows = [[f"{each.prompt}:{each.line}", shorten(each.text)] for each in written]
    report.sections.insert(0, Section(rows=rows))
    if _has_own_code(plan):
        report.notes.append("Your own code's prompts are found by running it, so are not counted.")
    report.data["instructions"] = len(written)
    return report
