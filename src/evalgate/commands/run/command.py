"""The verb `run`: every chosen case through every chosen system, then the workflow's rules."""

import shlex
from dataclasses import replace

from evalgate.base.errors import UsageError
from evalgate.base.values import as_text
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.commands.run.memory import recall, remember
from evalgate.commands.run.refusal import marking_refusal
from evalgate.commands.run.report import check_rules, measure_report
from evalgate.commands.snapshot.files import next_repeats
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.rules import own_rules
from evalgate.project.workflows import LoadedWorkflow
from evalgate.report.model import Report
from evalgate.runner.active import open_run
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, make_plan
from evalgate.runner.system import Job
from evalgate.trials import Trial


async def run_workflow(
    project: Project,
    workflow: str | LoadedWorkflow,
    options: RunOptions,
    observer: Observer,
    *,
    gate: bool = True,
) -> Report:
    """Run a workflow's cases and report the results. With `gate`, the report has a verdict."""
    with marking_refusal(project, workflow, options):
        return await _run(make_plan(project, workflow, options), observer, gate)


async def _run(plan: Plan, observer: Observer, gate: bool) -> Report:
    options, workflow = plan.options, plan.workflow
    if options.sample == "auto":
        raise UsageError("--sample auto needs a snapshot to test against. Use `test diff`.")
    single = options.input is not None
    # Rules are about a whole suite; one input, or one shard, is judged case by case.
    declared = own_rules(plan.project, workflow.name, plan.loaded).rules
    check_rules(declared, workflow, () if single else plan.all_cases)
    rules = () if single or plan.shard else declared
    if gate and not single:
        plan.require_checks()
    repeats = options.trials or (1 if single else workflow.trials)
    if options.dry_run:
        return dry_run_report(plan, repeats)
    remembers = _uses_memory(plan)
    if remembers:
        plan.systems = [replace(plan.systems[0], memory=recall(plan.project, workflow.name))]
    jobs = _jobs(plan, repeats)
    detailed = bool(rules) or len(plan.systems) > 1  # a ranking reads what rules do
    tallies = {system.variant: Tally(for_rules=detailed) for system in plan.systems}
    only: list[Trial] = []

    def on_trial(trial: Trial) -> None:
        tallies[trial.variant].add(trial)
        if single and len(jobs) == 1:
            only.append(trial)

    async with open_run(plan, "run", observer) as run:
        await run.execute(jobs, on_trial)
    if plan.shard and declared and gate:
        plan.notes.append("The workflow's rules need every shard: use `advanced gate` on them all.")
        gate = False
    report = measure_report(tallies, rules, gate=gate, planned=len(jobs))
    report.workflow, report.totals, report.traces = workflow.name, run.totals, [run.trace]
    report.notes += run.notes
    failures = any(case.failed for tally in tallies.values() for case in tally.cases)
    if (report.exit_code or failures) and run.trace != "-":
        report.next = report.next or f"evalgate analyze {shlex.quote(run.trace)}"
    for trial in only:
        _add_answer(report, trial)
        if remembers:
            remember(plan.project, trial)
    return report


def _uses_memory(plan: Plan) -> bool:
    """Memory changes the prompts, so it is off wherever a run is a measurement or a replay."""
    options = plan.options
    measured = options.trials or options.trace or len(plan.systems) > 1
    replayed = options.replay or options.reuse or options.resume or plan.uses_recording
    return options.input is not None and not (options.no_memory or measured or replayed)


def _jobs(plan: Plan, repeats: int) -> list[Job]:
    """A recording stands in for fresh calls, so it skips the replies that a snapshot counted."""
    used = {
        system: next_repeats(plan.project, plan.workflow.name, system.variant)
        for system in plan.systems
        if plan.uses_recording
    }
    return [
        Job(system, case, used.get(system, {}).get(case.id, 0) + repeat)
        for case in plan.cases
        for repeat in range(repeats)
        for system in plan.systems
    ]


def _add_answer(report: Report, trial: Trial) -> None:
    report.answer = "" if trial.blocked else as_text(trial.output)
    steps = [
        {"id": step.id, "status": step.status, "output": step.output, "seconds": step.seconds}
        for step in trial.steps
    ]
    report.data |= {"output": None if trial.blocked else trial.output, "steps": steps}
    if not trial.scores and trial.status == "passed":
        report.verdict, report.headline = None, f"{trial.workflow}: answered; nothing checked it"
