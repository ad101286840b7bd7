"""A change is judged by the revision's files. Its own must work too, or every later gate stops."""

import filecmp
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.values import pluralize
from evalgate.checks import PreparedCheck, Subject, run_checks
from evalgate.checks.base import SyncCheck
from evalgate.checks.subject import no_judge
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.run.report import check_rules
from evalgate.commands.snapshot.files import Snapshot, snapshot_path
from evalgate.gate.comparison import Comparison, Reason, join_names
from evalgate.project.folder import Project
from evalgate.project.rules import own_rules
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.check_choice import checks_of
from evalgate.runner.plan import Plan
from evalgate.runner.state import case_subject
from evalgate.runner.system import System
from evalgate.spec import Case


def edited_checks(system: System, today: LoadedWorkflow) -> set[str]:
    """Name the system's checks that today's workflow has otherwise, or not at all."""
    now = {(check.name, check.digest) for check in under_own_checks(system, today).checklist.shared}
    return {c.name for c in system.checklist.shared if (c.name, c.digest) not in now}


async def require_fit_to_merge(
    plan: Plan, today: LoadedWorkflow, then: Project, criteria: GateCriteria
) -> list[Case]:
    """Refuse what every gate would refuse after the merge. Return the change's own cases."""
    options, name = plan.options, today.workflow.name
    has_suite = options.input is None and not options.cases and not options.columns
    cases = list(today.load_cases()) if has_suite else plan.all_cases
    systems = [under_own_checks(plan.systems[0], today)]
    replace(plan, loaded=today, systems=systems, cases=cases if has_suite else []).require_checks()
    if has_suite and criteria.revision:
        await _require_scorable(systems[0], cases, plan.systems[0], criteria.former_cases)
    rules = own_rules(today.project, name, today).rules
    if options.input is None:
        check_rules(rules, today.workflow, cases)
    for system in plan.systems:
        _read_if_edited(snapshot_path(today.project.snapshots_dir, name, system.variant), then)
    return cases


async def _require_scorable(
    own: System, cases: Iterable[Case], theirs: System, former: Iterable[Case]
) -> None:
    """Try each new pair of a case and a plain check, with the expected answer as the output."""
    known = {(case.id, case.digest): case for case in former}
    for case in (case for case in cases if not case.turns):
        twin = known.get((case.id, case.digest))
        tried = {checker.digest for checker in theirs.checkers(twin)} if twin else set()
        for checker in own.checkers(case):
            is_plain = isinstance(checker.options, SyncCheck) and not checker.templates
            is_new = checker.check.required and checker.digest not in tried
            if is_new and is_plain and checker.output_only:
                (score,) = await run_checks([checker], _as_expected(case), no_judge)
                if score.score is None:
                    problem = f'{checker.name} cannot score the case "{case.id}"'
                    raise UsageError(f"{problem}: {score.reason}", case.place)


def _as_expected(case: Case) -> Callable[[PreparedCheck], Subject]:
    return lambda _: case_subject(case, "" if case.expected is None else case.expected)


def erring_new_cases(
    comparison: Comparison, criteria: GateCriteria, excused: Collection[str]
) -> list[Reason]:
    """Doubt the change's own cases that ended in an error, as no snapshot could hold them."""
    reasons = comparison.pairing.new.error_reasons()
    own = {*comparison.pairing.added} - {*excused, *(case.id for case in criteria.former_cases)}
    errors = {name: why for name, why in reasons.items() if name in own}
    if not (errors and criteria.revision):
        return []
    cause = f"{pluralize(len(errors), 'new case')} ended in an error"
    text = f"{cause} ({join_names(list(errors))}): {next(iter(errors.values()))}"
    return [Reason("errors", cause, text)]


def _read_if_edited(snapshot: Path, then: Project) -> None:
    """A merge of two branches' snapshots can leave a conflict in the file."""
    theirs = then.snapshots_dir / snapshot.name
    if snapshot.is_file() and not (theirs.is_file() and filecmp.cmp(snapshot, theirs, False)):
        deque(Snapshot.open(snapshot).trials(), maxlen=0)


def under_own_checks(system: System, today: LoadedWorkflow) -> System:
    """Return the system with today's checks and judges in place of the revision's."""
    judges, _, checklist = checks_of(today, [prepared.step for prepared in system.prepared_steps])
    return replace(system, checklist=checklist, judges=judges)
