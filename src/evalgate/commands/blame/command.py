"""`advanced blame WORKFLOW --against REF`: find the edit that broke the cases."""

import filecmp
import math
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize, shorten
from evalgate.commands.blame.evidence import Evidence, known_evidence
from evalgate.commands.blame.hunks import Hunk
from evalgate.commands.blame.mixes import Mixes, OneTrace
from evalgate.commands.blame.report import blame_report, file_shown
from evalgate.commands.blame.scratch import MOST_HUNKS, Scratch
from evalgate.commands.blame.search import Blame
from evalgate.commands.diff.criteria import DiffOptions, open_criteria
from evalgate.commands.diff.next_steps import Invocation
from evalgate.commands.search_trials import (
    default_calls,
    file_of,
    refuse_options,
    require_one_live_system,
    search_dry_run,
)
from evalgate.gate.stats.broken_cases import MOST_SEARCHED, broken_cases
from evalgate.gate.stats.culprits import CASES_A_ROUND
from evalgate.project.fingerprint import changed_files
from evalgate.project.folder import Project
from evalgate.project.revision import Revision, at_revision
from evalgate.project.workflows import load_workflow
from evalgate.report.model import Report, Section
from evalgate.runner.active import new_trace
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, make_plan
from evalgate.runner.trace_file import locked
from evalgate.trials.totals import Totals

SEARCH_TRIALS = 400  # the default budget, beside what finding the broken cases takes


async def blame_workflow(
    project: Project,
    workflow: str,
    options: RunOptions,
    observer: Observer,
    against: str,
    max_calls: int | None = None,
) -> Report:
    """Name the hunks that broke cases since a revision. The working tree is only read."""
    refuse_options(options, "blame", "sample", "reuse")
    loaded, diff = load_workflow(project, workflow), DiffOptions(against)
    with open_criteria(project, diff) as loader, at_revision(project, against) as revision:
        judged = loader.criteria(loaded.workflow.name, loaded).apply_to(loaded)
        plan = make_plan(project, judged, options)
        require_one_live_system(plan, "blame")
        evidence = known_evidence(plan, loader)
        finding = 0 if broken_cases(*evidence.sides) else 3 * len(plan.cases)
        max_calls = max_calls or default_calls(plan, SEARCH_TRIALS + finding)
        files = _changed(plan, revision)
        scratch = Scratch(revision, files)
        mixes = Mixes(plan, scratch, max_calls)
        mixes.hunks = scratch.split(mixes.files_that_matter(files))
        if len(mixes.hunks) > MOST_HUNKS:
            raise UsageError(
                f"{len(mixes.hunks):,} files differ from {against}, and the limit is {MOST_HUNKS}. "
                f"Merge {against} into your branch, or blame against a nearer commit."
            )
        if options.dry_run:
            return _dry_run(plan, mixes.hunks, evidence, revision, max_calls)
        blame = Blame(mixes, plan.cases, evidence)
        trace = await _search(blame, plan, observer) if mixes.hunks else None
        report = blame_report(plan.workflow.name, blame, revision)
    report.totals = mixes.totals if mixes.totals != Totals() else None
    report.traces = [trace] if trace else []
    asked = Invocation(project, workflow, options, diff)
    if blame.stopped:
        mixes.trials.suggest_again(report, asked, "advanced blame", "--against", against)
    if not blame.stopped or not report.verdict:
        when = "to see whether the gate is still red" if report.verdict else "once it is fixed"
        report.suggest(asked.again(replace(options, case_ids=[], tags=[], split=None)), when)
    return report


async def _search(blame: Blame, plan: Plan, observer: Observer) -> str | None:
    path = new_trace(plan, observer)
    try:
        with locked(path) if path else nullcontext(observer.stdout()) as file:
            await blame.run(OneTrace(observer, file))
    finally:
        if path and path.is_file() and not path.stat().st_size:  # it would read as a failed run
            path.unlink()
    return display_path(path) if path and path.exists() else None


def _changed(plan: Plan, revision: Revision) -> list[str]:
    """Return the files that differ, less the cases: those are the revision's in every mix."""
    if (names := changed_files(plan.project, revision.commit)) is None:
        problem = "the project's files cannot be compared: git ignores them, or too many are new."
        raise UsageError(f"{problem} Commit them, and ignore what is generated.")
    judge = plan.loaded.judged_by
    tops = [revision.repository]
    tops += [judge.project.checkout.folder] if judge and judge.project.checkout else []
    places = set(map(file_of, plan.all_cases))
    cases = {p.relative_to(top) for p in places for top in tops if p.is_relative_to(top)}
    return [
        name
        for name in names
        if not (Path(name) in cases and _holds_only_cases(revision.repository / name, plan))
        and not _is_same(revision.copy / name, revision.repository / name)
    ]


def _holds_only_cases(path: Path, plan: Plan) -> bool:
    return path != plan.loaded.path and path.suffix != ".py"


def _is_same(old: Path, new: Path) -> bool:
    if old.is_symlink() or new.is_symlink():
        return old.is_symlink() and new.is_symlink() and old.readlink() == new.readlink()
    if not (old.is_file() and new.is_file()):
        return not (old.exists() or new.exists())
    same_mode = old.stat().st_mode & 0o100 == new.stat().st_mode & 0o100
    return same_mode and filecmp.cmp(old, new, shallow=False)


def _dry_run(
    plan: Plan, hunks: list[Hunk], evidence: Evidence, revision: Revision, max_calls: int
) -> Report:
    rows = broken_cases(*evidence.sides)[:MOST_SEARCHED]
    halvings = math.ceil(math.log2(len(hunks) or 1))
    trials = (halvings + 3) * (CASES_A_ROUND + 1) + (len(rows) or round(1.5 * len(plan.cases)))
    known = pluralize(len(rows), "broken case") if rows else "broken cases still to be found"
    subject = f"{pluralize(len(hunks), 'hunk')}, {known}"
    broken = replace(plan, cases=[plan.cases[row] for row in rows] or plan.cases)
    report = search_dry_run(broken, trials if hunks else 0, subject, max_calls)
    listed = [[f"{file_shown(h, revision)}:{h.line}", shorten(h.summary or h.text)] for h in hunks]
    report.sections.insert(0, Section(rows=listed))
    report.data |= {"hunks": len(hunks), "broken": [plan.cases[row].id for row in rows]}
    return report
