"""A change's own checks, rules and snapshot, which judge nothing until it is merged."""

import filecmp
from collections import deque
from dataclasses import replace
from pathlib import Path

from evalgate.commands.run.report import check_rules
from evalgate.commands.snapshot.files import Snapshot, snapshot_path
from evalgate.project.folder import Project
from evalgate.project.rules import own_rules
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.check_choice import checks_of
from evalgate.runner.plan import Plan
from evalgate.runner.system import System


def edited_checks(system: System, today: LoadedWorkflow) -> set[str]:
    """Name the system's checks that today's workflow has otherwise, or not at all."""
    now = {(check.name, check.digest) for check in _under_own(system, today).checklist.shared}
    return {c.name for c in system.checklist.shared if (c.name, c.digest) not in now}


def require_fit_to_merge(plan: Plan, today: LoadedWorkflow, then: Project) -> None:
    """Refuse what every gate would refuse after the merge, even that of the change's repair."""
    options, name = plan.options, today.workflow.name
    has_suite = options.input is None and not options.cases and not options.columns
    cases = list(today.load_cases()) if has_suite else plan.all_cases
    systems = [_under_own(plan.systems[0], today)]
    replace(plan, loaded=today, systems=systems, cases=cases if has_suite else []).require_checks()
    rules = own_rules(today.project, name, today).rules
    if options.input is None:
        check_rules(rules, today.workflow, cases)
    for system in plan.systems:
        _read_if_edited(snapshot_path(today.project.snapshots_dir, name, system.variant), then)


def _read_if_edited(snapshot: Path, then: Project) -> None:
    """A merge of two branches' snapshots can leave a conflict in the file."""
    theirs = then.snapshots_dir / snapshot.name
    if snapshot.is_file() and not (theirs.is_file() and filecmp.cmp(snapshot, theirs, False)):
        deque(Snapshot.open(snapshot).trials(), maxlen=0)


def _under_own(system: System, today: LoadedWorkflow) -> System:
    steps = [prepared.step for prepared in system.prepared_steps]
    return replace(system, checklist=checks_of(today, steps)[2])
