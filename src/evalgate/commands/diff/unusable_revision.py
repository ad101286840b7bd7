"""A diff against a revision that lacks the workflow, or cannot read it.

The change is then judged by its own checks and rules. Unless its workflow is plainly new, that
takes an acceptance.
"""

import filecmp
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import EvalgateError, UsageError
from evalgate.base.files.text import display_path
from evalgate.base.files.yaml import read_yaml
from evalgate.commands.accept.acceptance import Accepted
from evalgate.commands.diff.criteria import CriteriaLoader, GateCriteria, NoWorkflowError
from evalgate.commands.diff.runs import old_options
from evalgate.commands.diff.sections import rule_reasons, rule_sections, title_of, verdict_outcome
from evalgate.commands.diff.side import Side
from evalgate.commands.run.report import case_sections, check_rules, describe
from evalgate.commands.snapshot.builder import SnapshotBuilder
from evalgate.commands.snapshot.files import Snapshot, snapshot_files
from evalgate.gate.comparison import Reason, join_names
from evalgate.gate.rules import evaluate_rules
from evalgate.project.folder import YAML
from evalgate.project.revision import Revision
from evalgate.project.workflows import LoadedWorkflow, declared_name
from evalgate.report.model import Report, Section
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.runner.system_choice import system_names
from evalgate.trials.totals import Totals
from evalgate.trials.verdict import Verdict


class BrokenChecksError(UsageError):
    """The revision's checks cannot score its own system, so they cannot judge their repair."""

    def __init__(self, error: str, totals: Totals) -> None:
        super().__init__(f"a check ends in an error ({error.rstrip('.')}).")
        self.totals = totals  # what it took to find out


def revision_error(
    loader: CriteriaLoader, today: LoadedWorkflow, options: RunOptions
) -> EvalgateError | None:
    """Return what is wrong with the revision's own files, whatever the change does."""
    name = today.workflow.name
    try:
        criteria = loader.criteria(name, today)
        assert criteria.loaded
        then = replace(criteria.loaded, cases=criteria.former_cases)
        check_rules(criteria.rules, then.workflow, criteria.former_cases)
        for variant in system_names(today.workflow, options):
            snapshot = _whole_snapshot(loader, name, variant)
            if criteria.has_server and not snapshot.path:
                problem = "it has no snapshot, and its HTTP step would ask the change's server."
                return UsageError(f"{problem} Take one there, with its own server.")
            plan = make_plan(loader.project, then, old_options(options, variant, snapshot))
            plan.require_checks()
    except EvalgateError as error:
        return error
    return None


def readable_snapshot(loader: CriteriaLoader, workflow: str, variant: str) -> Snapshot:
    """Return the revision's snapshot, or an empty one in place of one that is damaged."""
    try:
        return _whole_snapshot(loader, workflow, variant)
    except EvalgateError:
        if loader.options.baseline:  # that is not the revision's fault
            raise
        return Snapshot.empty(workflow, variant, "")


def _whole_snapshot(loader: CriteriaLoader, workflow: str, variant: str) -> Snapshot:
    snapshot = loader.snapshot_or_empty(workflow, variant)
    deque(snapshot.trials(), maxlen=0)
    return snapshot


def own_criteria(
    loader: CriteriaLoader, today: LoadedWorkflow, error: EvalgateError, accepted: list[Accepted]
) -> GateCriteria:
    """Return today's criteria in place of the revision's, with a doubt unless that is allowed."""
    revision, name = loader.revision, today.workflow.name
    assert revision
    options = replace(loader.options, against=None)
    criteria = CriteriaLoader(today.project, options, None).criteria(name, today)
    cause = f"{revision.name} cannot judge this change"
    why = f"At {revision.name}, {error}".replace(f"{display_path(revision.copy)}/", "")
    if isinstance(error, NoWorkflowError):
        why = f'{revision.name} has no workflow "{name}".'
        if former := [str(p.relative_to(revision.copy)) for p in _former_files(revision, today)]:
            why += f" It may be one that was renamed or moved: see {join_names(former)}."
        elif not (today.path.is_file() and revision.would_track(today.path)):
            why += " Git does not track its file, so no later revision will have it either."
        elif not snapshot_files(loader.project.snapshots_dir, name):
            criteria.notes.append(f"{why} Changes are compared with it from the merge on.")
            return criteria
    if all(each.says("own_criteria") for each in accepted):
        criteria.notes.append(f"{why} So the change's own checks and rules were used.")
    else:
        fix = "To have it judged by its own checks and rules, accept that."
        criteria.doubts.append(Reason("no_criteria", cause, f"{why} {fix}"))
    return criteria


def _former_files(revision: Revision, today: LoadedWorkflow) -> Iterator[Path]:
    """Yield the revision's workflows and snapshots that are gone, renamed or of today's name."""
    names = {today.workflow.name, today.path.stem}
    for path in sorted(revision.copy.rglob("*")):
        now = revision.repository / (inside := path.relative_to(revision.copy))
        if path.suffix not in (*YAML, ".jsonl") or _is_in_submodule(revision, inside):
            continue
        if path.suffix == ".jsonl" and path.parent.name == "snapshots" and not now.is_file():
            yield path
        elif path.suffix in YAML and path.is_file():
            name = declared_name(path)
            kept = now.is_file() and (filecmp.cmp(path, now, False) or declared_name(now) == name)
            if (not kept or names & {name, path.stem}) and _may_be_workflow(path):
                yield path


def _is_in_submodule(revision: Revision, path: Path) -> bool:
    """evalgate itself may be one, with all its examples."""
    return any((revision.repository / folder / ".git").exists() for folder in path.parents[:-1])


def _may_be_workflow(path: Path) -> bool:
    with suppress(UsageError):
        data = read_yaml(path)
        keys = set(data) if isinstance(data, dict) else set()
        return "jobs" not in keys and bool(keys & {"steps", "checks"})
    return True


async def run_uncompared(side: Side, criteria: GateCriteria) -> Report:
    """Run each case once. It is a pass if the cases can run, and rules on today's values hold."""
    plan, ran = side.run.plan, SnapshotBuilder(for_rules=True)
    tally, title = ran.tally, title_of(plan.workflow.name, side.system.variant)
    if not criteria.doubts:  # or else no result could make it a pass
        await side.measure(plan.cases, tally, ran.add, plan.options.trials or 1)
    rules = [rule for rule in criteria.rules if not rule.needs_baseline]
    results = evaluate_rules(rules, tally) if tally.trials and not side.run.stopped else []
    unsure = rule_reasons(results, "inconclusive", tally)
    doubts = criteria.doubts or [*_cannot_run(side, ran), *unsure]
    failures = rule_reasons(results, "fail", tally)
    reasons = [*failures, *doubts]
    verdict: Verdict = "fail" if failures else "inconclusive" if doubts else "pass"
    summary = reasons[0].cause if reasons else describe(tally)
    headline = f"{title}: nothing was compared; {summary}"
    sections = [*(Section(text=reason.text) for reason in doubts), *case_sections(tally)]
    sections += rule_sections(results)
    data = {"compared": False, "reason_kinds": [reason.kind for reason in reasons]}
    data |= {"variant": side.system.variant, "reasons": [reason.text for reason in reasons]}
    outcomes = [verdict_outcome(title, "can run", verdict, headline)]
    name = plan.workflow.name
    return Report("diff", headline, verdict, name, sections, outcomes=outcomes, data=data)


def _cannot_run(side: Side, ran: SnapshotBuilder) -> Iterator[Reason]:
    """These would also keep the first snapshot from being written."""
    if side.lacks:
        yield Reason("no_key", "there is no key", f"The cases need live calls, but {side.lacks}")
    elif side.run.stopped:
        yield Reason("incomplete", "the run is incomplete", f"It stopped early: {side.run.stopped}")
    elif ran.tally.errors:
        yield Reason("errors", "some trials ended in an error", ran.tally.commonest_error())
    elif ran.outage:
        yield Reason("errors", "many trials crashed", ran.outage)
    elif not any(case.passed for case in ran.tally.cases):
        text = "No trial passed, so no later drop could show. Fix the workflow or its checks."
        yield Reason("nothing_passes", "no trial passed", text)
