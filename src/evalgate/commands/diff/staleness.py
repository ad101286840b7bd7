"""Whether saved trials stand for a system: they must show that they are its own, and whole."""

from collections.abc import Iterator
from dataclasses import replace

from evalgate.base.errors import UsageError
from evalgate.commands.diff.sections import title_of
from evalgate.commands.diff.side import declared
from evalgate.gate.comparison import join_names
from evalgate.gate.tally import CaseTally, Tally
from evalgate.project.folder import Project
from evalgate.project.rules import workflow_named
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.runner.options import RunOptions
from evalgate.runner.origin import differences
from evalgate.runner.plan import Plan, make_plan
from evalgate.trials.record import Origin
from evalgate.trials.runs import Part, split_variant

ABOUT_THE_TRACE = "This verdict is about these trials, which need not be of today's system."


def unproven(
    project: Project, part: Part, tally: Tally | None, against: Tally | None = None
) -> str:
    """Say why the trials of a run do not stand for today's system; "" if they do.

    The system is built again with the run's own options, such as -m. With no `tally`, only the
    system is compared, and not its cases and checks. `against` holds the cases of a snapshot,
    which are the suite for a run that was given its own with -i or --cases.
    """
    problem = _problem(project, part, tally, against)
    title = title_of(part.workflow, part.variant)
    return problem and f"The saved run of {title} does not stand for today's system: {problem}."


def mismatches(
    plan: Plan, part: Part, tally: Tally | None, at: tuple[Project, str] | None = None
) -> Iterator[str]:
    """Yield how saved trials fall short of a plan's one system and all its cases.

    If nothing does, the tally's cases get the plan's tags and splits. `at` is for `differences`.
    """
    system = replace(plan.systems[0], memory=part.memory) if part.memory else plan.systems[0]
    if system.record.digest != part.system.digest:
        yield "the workflow, a prompt or the model has changed"
    yield from differences(part.run, plan, at)
    if tally is None:
        return
    today = declared(system, plan.all_cases)
    ran = {case.id: case for case in tally.cases if case.trials}
    if lacking := [case.id for case in today.cases if case.id not in ran]:
        share = f"{len(lacking):,} of {len(today.cases):,} cases"
        yield f"it has no new trial of {share} ({join_names(lacking)})"
    if gone := [name for name in ran if name not in today.rows and name not in tally.ad_hoc]:
        yield f"cases have been removed ({join_names(gone)})"
    pairs = [(ran[case.id], case) for case in today.cases if case.id in ran]
    if edited := [now.id for then, now in pairs if then.digest != now.digest]:
        yield f"cases have been edited ({join_names(edited)})"
    if system.record.checks != part.system.checks or not all(_same_checks(*p) for p in pairs):
        yield "a check has changed"
    for then, now in pairs:
        then.tags, then.split = now.tags, now.split


def run_options(part: Part) -> str:
    """Name the options with which a run replaced the workflow's own settings, as a note."""
    origin = part.run.origin or Origin("")
    given = [f"-m {model}" for model in origin.models]
    given += [f"--{k} {v}" for k in ("effort", "thinking", "cases") if (v := getattr(origin, k))]
    return f"{part.workflow} was run with {' '.join(given)}." if given else ""


def _problem(project: Project, part: Part, tally: Tally | None, against: Tally | None) -> str:
    if not (origin := part.run.origin):
        return "its trace does not record what made it"
    if not (loaded := _workflow(project, part.workflow, origin)):
        return "no workflow file here has that name"
    has_suite = loaded.workflow.cases is not None
    if against and (part.ad_hoc or origin.cases):
        assert tally
        if lacking := [case.id for case in against.cases if case.id not in tally.rows]:
            return f"it lacks cases of the snapshot ({join_names(lacking)})"
        has_suite = False
    options = RunOptions(
        variants=[split_variant(part.variant, origin.models)[0]],
        models=origin.models,
        effort=origin.effort,
        thinking=origin.thinking,
        columns=origin.columns,
    )
    if tally is None or (len(tally.ad_hoc) == len(tally.cases) and not has_suite):
        loaded = replace(loaded, cases=[])
    elif origin.cases and not has_suite:
        options = replace(options, cases=project.root / origin.cases)
    elif origin.cases:
        options = replace(options, columns=[])
    try:
        plan = make_plan(project, loaded, options)
    except UsageError as error:
        return f"that cannot be built here ({str(error).rstrip('.')})"
    plan.systems = [system for system in plan.systems if system.variant == part.variant]
    return next(mismatches(plan, part, tally), "") if plan.systems else "its variant is gone"


def _workflow(project: Project, name: str, origin: Origin) -> LoadedWorkflow | None:
    """A copy that was run by its path must not stand for the project's workflow of that name."""
    named = workflow_named(project, name)
    path = project.root / origin.workflow
    if (named and not project.is_builtin(named.path)) or not path.is_file():
        return named
    loaded = load_workflow(project, str(path))
    return loaded if loaded.workflow.name == name else named


def _same_checks(then: CaseTally, now: CaseTally) -> bool:
    """A trial that stopped early need not list every check."""
    was, today = ({(c.name, c.digest, c.required) for c in case.checks} for case in (then, now))
    return was == today if then.passed else was <= today
