"""The verb `step`: one step by itself, given what the steps before it said."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.project.folder import Project
from evalgate.project.workflows import load_workflow
from evalgate.report.model import Report, Section
from evalgate.runner.active import open_run
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.runner.system import Job
from evalgate.trials import Trial
from evalgate.trials.reader import read_trials
from evalgate.trials.verdict import Verdict

_VERDICTS: dict[str, Verdict] = {"passed": "pass", "failed": "fail", "error": "inconclusive"}


async def run_single_step(
    project: Project,
    name: str,
    step_id: str,
    options: RunOptions,
    observer: Observer,
    *,
    trace: Path | None = None,
    upstream: Mapping[str, str] | None = None,
) -> Report:
    """Upstream outputs come from the newest fitting trial of `trace`, then from `upstream`."""
    loaded = load_workflow(project, name)
    step, before = loaded.workflow.step(step_id), loaded.workflow.ancestors(step_id)
    outputs: dict[str, Any] = {}
    if trace:
        saved = _newest(trace, loaded.workflow.name, options)
        outputs = {record.id: record.output for record in saved.steps if record.output is not None}
        if options.input is None and saved.case.ad_hoc:
            options = replace(options, input=saved.case.input)
        elif options.input is None:
            options = replace(options, case_ids=[saved.case.id])
    for other, text in (upstream or {}).items():
        if other not in before:
            raise UsageError(
                f'"{other}" does not come before "{step_id}". {suggest(other, before)}'
            )
        outputs[other] = text
    plan = make_plan(project, loaded, options)
    if len(plan.cases) > 1 or len(plan.systems) > 1:
        raise UsageError("one step runs on one input. Pass -i, --case or --from TRACE.")
    system = plan.systems[0].only_step(step_id, {k: v for k, v in outputs.items() if k in before})
    for other in sorted(system.prepared_steps[0].reads - outputs.keys()):
        fix = f"Pass --upstream {other}=TEXT, or --from TRACE."
        raise UsageError(f'step "{step_id}" needs the output of "{other}". {fix}', step.place)
    plan.systems, plan.cases = [system], [replace(plan.cases[0], checks=())]
    if options.dry_run:
        return dry_run_report(plan)
    trials: list[Trial] = []
    async with open_run(plan, "step", observer) as run:
        await run.execute([Job(system, plan.cases[0], 0)], trials.append)
    (trial,) = trials
    rows = [["passed" if s.passed else "failed", s.name, s.reason] for s in trial.scores]
    return Report(
        "step",
        f'{plan.workflow.name}: step "{step_id}" {trial.status}. {trial.reason}'.strip(),
        _VERDICTS[trial.status] if trial.scores or trial.status != "passed" else None,
        plan.workflow.name,
        [Section(rows=rows)],
        run.notes,
        totals=run.totals,
        traces=[run.trace],
        data={"output": trial.output, "scores": trial.scores},
        answer=as_text(trial.output),
    )


def _newest(trace: Path, workflow: str, options: RunOptions) -> Trial:
    fitting = (
        trial
        for trial in read_trials([trace])
        if trial.workflow == workflow and trial.run.kind != "step"
        if not options.case_ids or trial.case.id in options.case_ids
    )
    if newest := max(fitting, key=lambda trial: trial.started, default=None):
        return newest
    raise UsageError(f'there is no such trial of "{workflow}" here. Name another trace.', trace)
