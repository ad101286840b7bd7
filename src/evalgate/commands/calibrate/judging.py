"""Runs a workflow's judge on labelled outputs."""

import dataclasses
from dataclasses import dataclass, replace
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import display_path
from evalgate.checks import PreparedCheck
from evalgate.checks.judges import Judge
from evalgate.commands.calibrate.labels import (
    USUAL_NAMES,
    Judged,
    LabelledOutputs,
    assignments,
    human_column,
    read_label,
)
from evalgate.commands.calibrate.options import CalibrationOptions
from evalgate.project.cases import column_name, load_cases
from evalgate.project.folder import Project
from evalgate.project.workflows import load_workflow
from evalgate.runner.active import ActiveRun, open_run
from evalgate.runner.executor import Job
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, make_plan
from evalgate.runner.system import System
from evalgate.runner.system_choice import build_systems
from evalgate.spec import Case, Check, Workflow
from evalgate.trials import Trial

_PARTS = ("human", "id", "input", "expected", "output", "sheet")


@dataclass(frozen=True)
class Judging:
    """A planned run of one judge over labelled outputs."""

    workflow: str
    judge: PreparedCheck  # as the workflow has it
    threshold: float
    plan: Plan
    labels: dict[str, bool | None]  # by case id

    async def run(self, observer: Observer) -> tuple[LabelledOutputs, ActiveRun]:
        """Ask the judge about each output. One whose trial erred has no score."""
        rows = {name: Judged(name, label, None) for name, label in self.labels.items()}

        def keep(trial: Trial) -> None:
            if trial.status != "error":
                name, score = trial.case.id, trial.scores[0]
                rows[name] = Judged(name, self.labels[name], score.score, score.reason)

        system = self.plan.systems[0]
        async with open_run(self.plan, "step", observer) as run:
            await run.execute([Job(system, case, 0) for case in self.plan.cases], keep)
        return LabelledOutputs(list(rows.values())), run


def plan_judging(project: Project, options: CalibrationOptions) -> Judging:
    """The judge runs as the only check of a workflow with no steps, on recorded outputs."""
    assert options.workflow
    loaded = load_workflow(project, options.workflow)
    system = build_systems(loaded, RunOptions())[0]
    judge = _chosen_judge(system, options.check)
    assert isinstance(judge.options, Judge)
    cases, labels = _labelled_cases(project, options)
    alone = Workflow(
        name=f"{loaded.workflow.name}-calibration",
        checks=(_on_its_own(judge.check, options.model),),
        judge_model=options.model or system.judge,
        place=loaded.workflow.place,
    )
    how = RunOptions(
        concurrency=options.concurrency, max_budget_usd=options.max_budget_usd, reuse=options.reuse
    )
    plan = make_plan(project, replace(loaded, workflow=alone, cases=cases), how)
    plan.require_checks()
    return Judging(loaded.workflow.name, judge, judge.options.threshold, plan, labels)


def _chosen_judge(system: System, name: str | None) -> PreparedCheck:
    judges = {c.name: c for c in system.checkers(Case(expected="")) if c.is_judge}
    place = system.workflow.place
    if not judges:
        raise UsageError("this workflow has no judge. Add a check of type judge.", place)
    if name is None and len(judges) > 1:
        raise UsageError(f"there are several judges: {', '.join(judges)}. Pass --check.", place)
    if name is not None and name not in judges:
        raise UsageError(f'there is no judge "{name}". {suggest(name, judges)}', place)
    judge = judges[name or next(iter(judges))]
    if judge.check.negate:
        problem = "a negated judge cannot be calibrated. Say in its rubric what a good answer is."
        raise UsageError(problem, judge.check.place)
    return judge


def _on_its_own(check: Check, model: str | None) -> Check:
    replaced = ("model", "panel", "aggregate") if model else ()
    own: dict[str, Any] = {k: v for k, v in check.options.items() if k not in replaced}
    return Check(type=check.type, field=check.field, place=check.place, **own)


def _labelled_cases(
    project: Project, options: CalibrationOptions
) -> tuple[list[Case], dict[str, bool | None]]:
    named = assignments(options.columns, "--column", _PARTS)
    source = {part: name for part, name in named.items() if part != "human"}
    file = display_path(options.labels)
    source["path"] = str(options.labels.absolute())
    loaded = load_cases(source, project.root, project.root)
    columns = {column_name(name): name for case in loaded for name in case.variables}
    human = columns[human_column(named, columns, file)]
    hidden = {human, *USUAL_NAMES["judge"], *USUAL_NAMES["reason"]}  # from the judge
    cases, labels = [], {}
    for case in loaded:
        if case.recorded is None:
            fix = 'Call its column "output", or pass --column output=NAME.'
            raise UsageError(f"there is no output to judge. {fix}", case.place)
        labels[case.id] = read_label(case.variables.get(human), case.place)
        variables = {name: value for name, value in case.variables.items() if name not in hidden}
        cases.append(dataclasses.replace(case, variables=variables, checks=(), doubts=None))
    if not {True, False} <= set(labels.values()):
        raise UsageError("the labels need both passes and fails. Label some of each.", file)
    return cases, labels
