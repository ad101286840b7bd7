"""The `analyze --context` verb: where tokens and money go, and what would save some."""

from typing import Any

from evalgate.analyze.context import Advice, ContextProfile, StepProfile
from evalgate.analyze.spend import total
from evalgate.base.values import pluralize, shorten
from evalgate.commands.analyze.scope import Scope, ScopeReader
from evalgate.project.folder import Project
from evalgate.report import figures
from evalgate.report.figures import compact, percent_of, table
from evalgate.report.model import Report, Section
from evalgate.report.wording import dollars

_ADVICE_LISTED = 5


def analyze_context(project: Project, scope: Scope) -> Report:
    """Report each step's tokens and cost. Reused replies count only if there are no others."""
    reading = ScopeReader(project, scope)
    fresh, recorded = ContextProfile(), ContextProfile(reused=True)
    reused = 0
    for trial in reading:
        fresh.add(trial)
        if count := sum([call.reused for call in trial.all_calls()]):
            reused += count
            recorded.add(trial)

    notes = list(reading.notes)
    profile = fresh if fresh.steps else recorded
    if reused and fresh.steps:
        notes.append(f"Left out {pluralize(reused, 'reused reply', 'reused replies')}.")
    elif reused:
        notes.append("Every reply was reused, so nothing was spent. The figures are as recorded.")
    steps, advice = profile.steps, profile.advice()
    spend = total(step.spend for step in steps)
    workflows = {step.workflow for step in steps}

    def name(step: StepProfile | Advice) -> str:
        return shorten(f"{step.workflow}/{step.step}" if len(workflows) > 1 else step.step, 22)

    trials = pluralize(reading.count, "trial")
    rows = [[name(step), *_figures(step, spend.tokens)] for step in steps]
    columns = ["step", ">calls", ">in", ">out", ">largest in", ">cost", "", ">share"]
    waste = [[name(step), *row] for step in steps for row in _waste(step, spend.tokens)]
    advised = [[name(each), f"{each.text} {_saving(each)}"] for each in advice[:_ADVICE_LISTED]]
    if steps and not advice:
        notes.append("No one change would save 2% of the tokens.")
    if any(step.prompt.calls or step.history.calls for step in steps):
        notes.append("~ marks an estimate. Savings may overlap.")
    return Report(
        "context",
        f"{trials}: {figures.spent(spend) if steps else 'no model call is recorded'}",
        workflow=next(iter(workflows)) if len(workflows) == 1 else "",
        sections=[
            table("", columns, rows),
            table("Overhead", ["step", "on", ">calls", ">tokens", ">cost", ">share"], waste),
            Section("Advice", rows=advised),
        ],
        notes=[*notes, *figures.unknown_notes(spend)],
        traces=reading.files,
        read_trials=reading.again,
        data={
            "trials": reading.count,
            "reused": reused,
            "recorded_only": bool(reused) and profile is recorded,
            "total": spend.as_data(),
            "steps": [_as_data(step) for step in steps],
            "advice": [each._asdict() for each in advice],
        },
    )


def _figures(step: StepProfile, all_tokens: int) -> list[str]:
    spend = step.spend
    return [
        f"{spend.calls:,}",
        figures.tokens(spend, spend.input_tokens),
        figures.tokens(spend, spend.output_tokens),
        compact(step.largest_input) if step.largest_input else "-",
        figures.cost(spend),
        figures.bar(spend.tokens, all_tokens, 6),
        percent_of(spend.tokens, all_tokens),
    ]


def _waste(step: StepProfile, all_tokens: int) -> list[list[str]]:
    rows = []
    for what, spend in (("retries", step.retries), ("judges", step.judges)):
        if spend.calls:
            amounts = figures.tokens(spend), figures.cost(spend)
            rows.append([what, f"{spend.calls:,}", *amounts, percent_of(spend.tokens, all_tokens)])
    for what, repeats in (("repeated prompt", step.prompt), ("repeated turns", step.history)):
        if repeats.calls:
            price = "unknown" if repeats.cost_usd is None else f"~{dollars(repeats.cost_usd)}"
            amounts = f"~{compact(repeats.tokens)}", price
            rows.append(
                [what, f"{repeats.calls:,}", *amounts, percent_of(repeats.tokens, all_tokens)]
            )
    return rows


def _saving(advice: Advice) -> str:
    money = f" ({dollars(advice.saves_usd)})" if advice.saves_usd else ""
    return f"Saves up to {compact(advice.saves_tokens)} tokens{money}."


def _as_data(step: StepProfile) -> dict[str, Any]:
    return {
        "workflow": step.workflow,
        "step": step.step,
        **step.spend.as_data(),
        "largest_input_tokens": step.largest_input,
        "judges": step.judges.as_data(),
        "retries": {**step.retries.as_data(), "retried": step.retried, "repaired": step.repaired},
        **{
            name: {"calls": each.calls, "tokens": round(each.tokens), "cost_usd": each.cost_usd}
            for name, each in (("repeated_prompt", step.prompt), ("repeated_turns", step.history))
        },
    }
