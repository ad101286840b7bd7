"""What a run would do and cost, with no call made."""

from collections import Counter
from dataclasses import dataclass

from evalgate.base.values import as_text, pluralize
from evalgate.models import Model, estimate_cost, estimate_tokens
from evalgate.models.support import require_settings
from evalgate.report.model import Report, Section
from evalgate.report.wording import dollars
from evalgate.runner.plan import Plan
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.services import request_for
from evalgate.runner.system import System

REPLY_TOKENS = 500  # assumed for a reply, unless its step allows fewer
JUDGE_PROMPT_TOKENS = 300


@dataclass
class CostEstimate:
    """The calls that one step of one variant would make. `cost_usd` is None if unknown."""

    variant: str
    step: str
    after: list[str]
    does: str  # a model's id, or the kind of step
    calls: int = 0
    cost_usd: float | None = 0.0


def dry_run_report(plan: Plan, repeats: float = 1) -> Report:
    """Estimate a run. Raises `UsageError` for a setting that would stop it; it needs no key."""
    for prepared in (each for system in plan.systems for each in system.prepared_steps):
        if prepared.model:
            require_settings(prepared.model, request_for(prepared.step, []))
    trials = round(len(plan.cases) * repeats)
    given = sum(
        estimate_tokens(as_text(c.input) + as_text(c.other_variables or None)) for c in plan.cases
    )
    estimates = [
        estimate
        for system in plan.systems
        for estimate in _estimates(plan, system, trials, given // len(plan.cases), repeats)
    ]
    calls = sum(estimate.calls for estimate in estimates)
    costs = [estimate.cost_usd for estimate in estimates]
    cost = None if None in costs else sum(filter(None, costs)) * (0.5 if plan.options.batch else 1)
    several = len(plan.systems) > 1
    rows = [
        [e.variant] * several
        + [e.step, ", ".join(e.after), e.does, f"{e.calls:,}", dollars(e.cost_usd)]
        for e in estimates
    ]
    price = "cost unknown" if cost is None else dollars(cost)
    trials *= len(plan.systems)
    size = f"{pluralize(trials, 'trial')}, about {pluralize(calls, 'call')}"
    return Report(
        "dry-run",
        f"{plan.workflow.name}: {size}, {price}",
        workflow=plan.workflow.name,
        sections=[
            Section(
                columns=["variant"] * several + ["step", "after", "does", "calls", "cost"],
                rows=rows,
            )
        ],
        notes=[
            *plan.notes,
            f"Nothing was called. The estimate takes up to {REPLY_TOKENS} tokens a reply, and "
            "leaves out repairs, tool turns, reuse and what your own code spends.",
        ],
        data={
            "cases": len(plan.cases),
            "trials": trials,
            "calls": calls,
            "cost_usd": cost,
            "plan": estimates,
        },
    )


def _estimates(
    plan: Plan, system: System, trials: int, given: int, repeats: float
) -> list[CostEstimate]:
    def priced(
        estimate: CostEstimate, model: Model, calls: int, prompt: int, reply: int
    ) -> CostEstimate:
        each = estimate_cost(model, prompt, reply)
        estimate.calls, estimate.cost_usd = calls, None if each is None else each * calls
        return estimate

    estimates = []
    for prepared in system.prepared_steps:
        step = prepared.step
        estimate = CostEstimate(system.variant, step.id, list(step.depends_on), step.kind)
        if prepared.model:
            estimate.does = prepared.model.id
            reply = min(step.max_tokens or REPLY_TOKENS, REPLY_TOKENS)
            priced(estimate, prepared.model, trials, given + _fixed_tokens(system, prepared), reply)
        estimates.append(estimate)
    asked = Counter(
        (checker.name, name)
        for case in plan.cases
        for checker in system.checkers(case)
        for name in checker.models
    )
    for (check, name), cases in asked.items():
        model = system.judge_model(name)
        estimate = CostEstimate(system.variant, f"judge: {check}", [], model.id)
        prompt = given + REPLY_TOKENS + JUDGE_PROMPT_TOKENS
        estimates.append(priced(estimate, model, round(cases * repeats), prompt, REPLY_TOKENS))
    return estimates


def _fixed_tokens(system: System, prepared: PreparedStep) -> int:
    text = system.system_prompts[prepared.step.id] + (prepared.step.prompt or "")
    return estimate_tokens(text) + REPLY_TOKENS * len(prepared.step.depends_on)
