"""`--recheck`: the old side's runs as a finding. With no revision, old prompts make that side."""

from dataclasses import replace

from evalgate.commands.diff.runs import Runs
from evalgate.commands.diff.variant_diff import ROUNDS_OF_BOTH_SIDES, VariantDiff
from evalgate.gate.comparison import CaseChange, join_names
from evalgate.gate.stats import sides
from evalgate.report.model import Report, Section
from evalgate.runner.plan import Plan, check_cases
from evalgate.runner.system import System, build_system
from evalgate.spec import Variant
from evalgate.trials.record import Prompts

_FINDINGS = {
    "your change": "Your change broke them.",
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


async def recheck(runs: Runs, diff: VariantDiff, report: Report) -> None:
    """Add to a report whether the old system still passes the cases that fell."""
    old, prompts = diff.old, diff.baseline.snapshot.prompts
    if not old and report.verdict == "fail":
        if not prompts or not prompts.steps:
            why = "the snapshot's prompts are not in .evalgate/replies/, or it has none"
            report.notes.append(f"Nothing was rechecked: {why}. --against REF runs any system.")
            return
        old = runs.old_side("the snapshot's prompts", diff.baseline, lambda: _plan(diff, prompts))
        for _ in range(ROUNDS_OF_BOTH_SIDES):
            if abs(old.log_odds) < sides.CLEAR:
                await old.run_suspects(diff.tally, diff.touched())
    if not old or not (ran := [case for case in old.rerun.cases if case.trials]):
        if report.verdict == "fail":
            why = (old and old.problem) or "no case fell."
            report.notes.append(f"Nothing was rechecked: {why}")
        return
    assert old.side
    record = old.side.system.record
    if runs.stopped or old.rerun.errors or not old.log_odds:
        cause = "unknown"
    elif old.log_odds > 0:
        same = diff.old or (prompts and record.digest == prompts.system and not record.opaque)
        cause = "provider drift" if same else "not the prompts"
    elif not diff.old and prompts and prompts.steps == prompts_of(diff.plan, diff.system).steps:
        cause = "passing fault"
    else:
        cause = "your change"
    still = [case.id for case in ran if not case.passed]
    tried = f"With {old.name}, {len(still)} of {len(ran)} cases that fell still fail"
    text = f"{tried} ({join_names(still)})." if still else f"{tried}."
    report.sections.append(Section("Recheck", text=f"{_FINDINGS[cause]} {runs.stopped or text}"))
    cases = [
        CaseChange(c.id, "unchanged" if c.passed else "broke", new=(c.passed, c.trials))
        for c in ran
    ]
    report.data["recheck"] = {"cause": cause, "still_broken": still, "cases": cases}


def _plan(diff: VariantDiff, prompts: Prompts) -> Plan:
    plan = diff.plan
    old = _with_prompts(plan, diff.system, prompts.steps)
    check_cases(old, plan.cases)
    return replace(plan, systems=[old], options=replace(plan.options, trace=None, resume=None))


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
