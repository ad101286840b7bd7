"""After a failure: do the cases that broke still pass with the snapshot's prompts?"""

from dataclasses import replace

from evalgate.base.errors import UsageError
from evalgate.commands.diff.rounds import Rounds, declared
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.comparison import Comparison, Settings, compare, join_names
from evalgate.report.model import Report, Section
from evalgate.runner.active import open_run
from evalgate.runner.observer import Observer
from evalgate.runner.plan import Plan, check_cases
from evalgate.runner.system import System, build_system
from evalgate.spec import Variant
from evalgate.trials.record import Prompts
from evalgate.trials.totals import Totals

MAX_CASES = 20
_FINDINGS = {
    "your change": "Your change to the prompts broke them.",
    "provider drift": "The provider drifted: the very system of the snapshot now fails too.",
    "not the prompts": "It is not the prompts: look at the model, settings, code or provider.",
    "passing fault": "The prompts are unchanged and the failures did not last. Run the diff again.",
    "unknown": "The recheck could not tell.",
}


def prompts_of(plan: Plan, system: System) -> Prompts:
    """Return what a snapshot keeps, so that its prompts can be run again."""
    steps = (prepared.step for prepared in system.prepared_steps if prepared.model)
    texts = {step.id: (system.system_prompts[step.id], step.prompt) for step in steps}
    digest = _with_prompts(plan, system, texts).record.digest
    return Prompts(texts, digest, system.seen_prompts.by_step())


async def recheck(
    plan: Plan,
    system: System,
    baseline: Baseline,
    failed: Comparison,
    report: Report,
    observer: Observer,
) -> None:
    """Add the finding to `report`, and its calls to its totals. The verdict stays as it is."""
    chosen = set([case.id for case in failed.cases if case.label == "broke"][:MAX_CASES])
    prompts = baseline.snapshot.record.recheck
    if not chosen or not prompts or not prompts.steps:
        why = "the snapshot holds no prompts" if chosen else "no single case broke"
        report.notes.append(f"Nothing was rechecked: {why}.")
        return
    cases = [case for case in plan.all_cases if case.id in chosen]
    totals = report.totals or Totals()
    left = totals.budget_left(plan.options.max_budget_usd)
    options = replace(plan.options, trace=None, resume=None, max_budget_usd=left)
    try:
        old = _with_prompts(plan, system, prompts.steps)
        tally = declared(old, cases)
        check_cases(old, cases)
        again = replace(plan, systems=[old], cases=cases, options=options)
        async with open_run(again, "recheck", observer) as run:
            await Rounds(run, old, tally, baseline=baseline).measure(cases)
    except UsageError as error:
        report.notes.append(f"Nothing was rechecked: {error}")
        return
    report.totals = totals + run.totals
    compared = compare(baseline.tally, tally, Settings(rescored=baseline.rescored))
    results = [case for case in compared.cases if case.id in chosen]
    still = [case.id for case in results if case.label == "broke"]
    if run.stopped or tally.errors or not results:
        cause = "unknown"
    elif len(still) * 2 < len(results):
        cause = "your change"
    else:
        same = old.record.digest == prompts.system
        cause = "provider drift" if same and not old.record.opaque else "not the prompts"
    if cause == "your change" and prompts.steps == prompts_of(plan, system).steps:
        cause = "passing fault"
    tried = f"With the snapshot's prompts, {len(still)} of {len(results)} broken cases still fail"
    text = f"{tried} ({join_names(still)})." if still else f"{tried}."
    text = run.stopped or tally.commonest_error() if cause == "unknown" else text
    report.sections.append(Section("Recheck", text=f"{_FINDINGS[cause]} {text}"))
    report.data["recheck"] = {"cause": cause, "still_broken": still, "cases": results}


def _with_prompts(plan: Plan, system: System, prompts: dict[str, tuple[str, str | None]]) -> System:
    """Return today's system with the snapshot's prompts."""
    steps = []
    for step in (prepared.step for prepared in system.prepared_steps):
        if step.id in prompts and step.kind == "model":
            text, template = prompts[step.id]
            old = {"role": None, "constraints": (), "system": text, "prompt": template}
            step = step.model_copy(update=old)
        steps.append(step)
    settled = {"steps": tuple(steps), "judge_model": system.judge, "output": system.output_step}
    workflow = system.workflow.model_copy(update=settled)
    variant = Variant(data=dict(system.data))
    loaded = replace(plan.loaded, workflow=workflow)
    return build_system(loaded, system.variant, variant, system.prompts)
