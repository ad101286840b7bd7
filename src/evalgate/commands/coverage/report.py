"""What `advanced coverage` found, as a report: each prompt, with its instructions marked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize, shorten
from evalgate.commands.coverage.drafting import MODEL_LABELLED, REPEATS, Drafter
from evalgate.commands.coverage.search import Coverage
from evalgate.gate.explain import join_names
from evalgate.models import estimate_cost, estimate_tokens
from evalgate.report.edits import CoveredInstruction
from evalgate.report.model import Report, Section
from evalgate.report.wording import dollars
from evalgate.runner.plan import Plan

_TEXT_WIDTH, _CASES_SHOWN = 160, 2
_PRICED_CALLS = 1000


def coverage_report(plan: Plan, coverage: Coverage) -> Report:
    """Mark each instruction. The verdict is inconclusive if the search could not finish."""
    marked = list(_marked(plan, coverage))
    counts = Counter(each.status for each in marked)
    uncovered = [each for each in marked if each.status == "unguarded"]
    said = f"{counts['guarded']:,} of {pluralize(len(marked), 'instruction')} guarded"
    said += "".join(f", {n:,} {s}" for s, n in sorted(counts.items())[::-1] if s != "guarded")
    report = Report("coverage", f"{plan.workflow.name}: {said}", workflow=plan.workflow.name)
    fit = len(plan.cases) - len(unfit := coverage.unfit_cases)
    if problem := _problem(coverage, fit):
        report.verdict = "inconclusive"
        report.sections.append(Section(text=problem))
    for prompt, some in groupby(marked, key=lambda each: each.prompt):
        rows = [[str(e.line), e.status, shorten(e.text, _TEXT_WIDTH), _detail(e)] for e in some]
        report.sections.append(Section(prompt, rows=rows))
    if uncovered:
        report.sections.append(Section(text=_meaning(uncovered)))
    if unfit and not problem:
        seldom = f"{pluralize(len(unfit), 'case')} passed too seldom to guard anything"
        doubt = "An instruction that only those test is called unguarded."
        report.notes.append(f"{seldom}: {join_names(unfit)}. {doubt}")
    if counts["guarded"] and not coverage.names_all:
        report.notes.append("One case is enough to guard an instruction. Others may guard it too.")
    if steps := ", ".join(coverage.unseen_steps):
        report.notes.append(f"These steps were not seen to send a system prompt: {steps}.")
    report.data = {"instructions": marked, "uncovered": uncovered, "fit_cases": fit}
    report.data |= {"names_all_cases": coverage.names_all, "reasons": [problem] * bool(problem)}
    return report


def add_draft(report: Report, drafter: Drafter) -> None:
    """Add the drafted cases to a report of coverage."""
    kept, file = drafter.kept, display_path(drafter.path)
    reached = len({each.instruction for each in kept})
    text = (
        f"Kept {len(kept):,} of {pluralize(drafter.proposed, 'proposed case')}. A kept case passed "
        f"{REPEATS} times with its instruction, and failed {REPEATS} times without it. "
        f"Unguarded instructions with a draft: {reached:,} of {len(report.data['uncovered']):,}."
    )
    if kept:
        report.headline += f"; {pluralize(len(kept), 'case')} drafted"
        text += (
            f" The drafts are in {file}, tagged {MODEL_LABELLED}: review each before you add it."
        )
    problem = drafter.stopped and f"Drafting stopped, as {drafter.stopped}"
    if report.data["uncovered"] and not (problem or drafter.proposed or report.data["reasons"]):
        problem = "No reply of the proposer held a new case that could run. Try another --proposer."
    if problem:
        report.verdict = "inconclusive"
        report.data["reasons"].append(problem)
        text += f" {problem}"
    rows = [[each.id, shorten(each.instruction)] for each in kept]
    report.sections.append(Section("Drafted cases", rows=rows, text=text))
    report.data |= {"draft": file, "proposed": drafter.proposed, "drafted": kept}


def _marked(plan: Plan, coverage: Coverage) -> Iterator[CoveredInstruction]:
    for instruction, guard in zip(coverage.instructions, coverage.guards, strict=True):
        tokens, model = estimate_tokens(instruction.text), coverage.model_of(instruction)
        cost = estimate_cost(model, tokens, 0) if model else None
        yield CoveredInstruction(
            instruction.prompt,
            instruction.line,
            instruction.text,
            guard.status,
            sorted(plan.cases[row].id for row in guard.cases),
            tokens,
            None if cost is None else cost * _PRICED_CALLS,
        )


def _problem(coverage: Coverage, fit_cases: int) -> str:
    if coverage.stopped:
        return f"The search stopped, as {coverage.stopped}"
    if coverage.errors and any(guard.status == "undecided" for guard in coverage.guards):
        why = next(iter(coverage.errors.values()))
        return f"These cases gave no result: {join_names(sorted(coverage.errors))}. Why: {why}"
    if coverage.stopped_passing:
        return "Cases that passed at first now fail with the whole prompt. See why, and run again."
    if not fit_cases:
        return "No case passes reliably with the whole prompt, so none could notice a missing part."
    return ""


def _detail(each: CoveredInstruction) -> str:
    if each.status != "guarded":
        return pluralize(each.tokens, "token") if each.status == "unguarded" else ""
    rest = len(each.cases) - _CASES_SHOWN
    return f"by {', '.join(each.cases[:_CASES_SHOWN])}" + f" +{rest}" * (rest > 0)


def _meaning(uncovered: Sequence[CoveredInstruction]) -> str:
    costs = [each.usd_per_1000_calls for each in uncovered]
    size = f"about {pluralize(sum(each.tokens for each in uncovered), 'token')} a call"
    if None not in costs:
        size += f", or {dollars(sum(filter(None, costs)))} for {_PRICED_CALLS:,} uncached calls"
    return (
        "An unguarded instruction is either untested or needless: no case fails without it. Add a "
        f"case for it, or delete it and run the diff. The unguarded ones take {size}."
    )
