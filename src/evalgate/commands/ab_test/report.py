"""An A/B test's findings, as a report."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from statistics import NormalDist
from typing import Any

from evalgate.base.values import pluralize
from evalgate.commands.ab_test.contrasts import (
    PASS_RATE,
    PREFERRED,
    SCORE,
    Contrast,
    Winner,
    decide,
)
from evalgate.commands.ab_test.preference import Preference
from evalgate.commands.run.ranking import add_ranking
from evalgate.gate.stats.across_cases import ALPHA, POWER
from evalgate.gate.tally import Tally
from evalgate.report.model import Report, Section
from evalgate.report.wording import percent
from evalgate.trials.verdict import Verdict

_VERDICTS: dict[str | None, Verdict] = {"a": "fail", "b": "pass", None: "inconclusive"}
# Each measure's label, and the factor and format of its figures.
_SHOWN = {
    PASS_RATE: ("pass rate", 100, ".1f"),
    SCORE: ("score", 1, ".3f"),
    PREFERRED: ("preferred", 100, ".1f"),
    "tokens": ("tokens", 1, ",.0f"),
    "cost_usd": ("cost ($)", 1, ".5f"),
    "seconds": ("time (s)", 1, ".2f"),
}


@dataclass(frozen=True)
class AbFindings:
    """All that an A/B test measured."""

    workflow: str
    tallies: dict[str, Tally]  # A's, then B's
    quality: dict[str, Contrast]
    usage: dict[str, Contrast]
    preference: Preference | None
    single: bool  # one input, so its repeats stand in for cases
    stopped: bool

    @property
    def unit(self) -> str:
        """What counts as one observation."""
        return "repeat" if self.single else "case"


def ab_report(found: AbFindings) -> Report:
    """Return the report. A run that was stopped names no winner."""
    names = dict(zip("ab", found.tallies, strict=True))
    decision = decide(found.quality) if found.quality and not found.stopped else None
    winner = decision.winner if decision else None
    measures = found.quality | found.usage
    needed = _size_needed(found, decision) if decision else None
    report = Report("ab-test", _headline(found, decision), _VERDICTS[winner], found.workflow)
    rows = [_row(name, measure) for name, measure in measures.items()]
    report.sections = [
        Section(rows=[[side.upper(), name] for side, name in names.items()]),
        Section(columns=["", "A", "B", "B - A", "95%", "p"], rows=rows),
        *(Section(text=text) for text in _explanations(found, decision, needed)),
    ]
    report.notes += _notes(found, decision)
    ranked = Report("run", "")
    add_ranking(ranked, found.tallies)
    report.data = {
        **names,
        "winner": winner and names[winner],
        "decided_by": decision.metric if decision and winner else None,
        "test": "welch" if found.single else "paired",
        "n": max((measure.n for measure in measures.values()), default=0),
        "size_needed": needed,
        "errors": {name: len(tally.errors) for name, tally in found.tallies.items()},
        "difference": measures[PASS_RATE].difference if PASS_RATE in measures else None,
        "metrics": {name: _figures(measure) for name, measure in measures.items()},
        "variants": ranked.data.get("ranking", []),
        "pairwise": found.preference,
    }
    return report


def _figures(measure: Contrast) -> dict[str, Any]:
    return {"a": measure.a, "b": measure.b, "n": measure.n, **asdict(measure.difference)}


def _headline(found: AbFindings, decision: Winner | None) -> str:
    a, b = found.tallies
    if not decision:
        return f"{found.workflow}: no winner, as the run is incomplete"
    if not decision.winner:
        return f"{found.workflow}: no clear winner between {a} and {b}"
    measure = found.quality[decision.metric]
    low, high = (_level(decision.metric, value) for value in sorted((measure.a, measure.b)))
    result = f"B ({b}) beats A ({a})" if decision.winner == "b" else f"A ({a}) beats B ({b})"
    return f"{found.workflow}: {result}, {_SHOWN[decision.metric][0]} {high} to {low}"


def _level(name: str, value: float) -> str:
    _, factor, form = _SHOWN[name]
    return percent(value) if factor == 100 else format(value, form)


def _row(name: str, measure: Contrast) -> list[str]:
    (label, factor, form), found = _SHOWN[name], measure.difference
    change, low, high = (f"{v * factor:+z{form}}" for v in (found.change, found.low, found.high))
    interval = f"{low} to {high}" if math.isfinite(found.low) else "unknown"
    p_value = "<0.001" if found.p_value < 0.001 else f"{found.p_value:.3f}"
    return [label, _level(name, measure.a), _level(name, measure.b), change, interval, p_value]


def _size_needed(found: AbFindings, decision: Winner) -> int | None:
    measure = found.quality[decision.metric]
    needed = measure.difference.size_needed
    settled = measure.difference.p_value <= decision.alpha
    if not needed or settled:
        return None
    # The size was worked out for the whole 5%, and a share of it takes more.
    z = NormalDist().inv_cdf
    stricter = (z(1 - decision.alpha / 2) + z(POWER)) / (z(1 - ALPHA / 2) + z(POWER))
    return max(math.ceil(needed * stricter**2), measure.n + 1)


def _explanations(found: AbFindings, decision: Winner | None, needed: int | None) -> Iterator[str]:
    for name, tally in found.tallies.items():
        if crashes := sum(failure.crashed for _, failure in tally.failures):
            share = f"{crashes:,} of {pluralize(tally.trials, 'trial')}"
            yield f"{name} crashed, refused or was cut off in {share}."
        if tally.errors:
            errors = f"{len(tally.errors):,} of {pluralize(tally.trials, 'trial')}"
            yield f"{name} has no result in {errors}: {tally.commonest_error()}"
    if found.preference:
        yield _preference(found.preference)
    if not decision or decision.winner:
        return
    measure = found.quality[decision.metric]
    if decision.split:
        yield "The measures disagree. An arm never wins while it passes less often."
    elif measure.against[0] != measure.against[1]:
        yield (
            "The table counts a missing result as a failure, but an arm wins only if it would "
            "however they had gone. Fix their cause first."
        )
    elif needed:
        how = f"repeats (-n {needed})" if found.single else "cases in all"
        yield f"If this difference is real, about {needed:,} {how} would settle it."
    else:
        yield (
            f"The arms tie, and more {found.unit}s like these would not part them. "
            "Try harder or more varied cases."
        )


def _preference(found: Preference) -> str:
    text = f"Pairwise: A won {found.a:,}, B won {found.b:,}, and {found.tie:,} tied."
    if found.judged:
        text += (
            f" Position bias: of {pluralize(found.judged, 'pair')} judged in both orders, the "
            f"answer shown first won both times in {found.earlier:,}, and the one shown second "
            f"in {found.later:,}. Those count as ties."
        )
    if found.unknown:
        text += f" No verdict on {pluralize(found.unknown, 'pair')}: {found.problem}"
    return text


def _notes(found: AbFindings, decision: Winner | None) -> Iterator[str]:
    size = max((measure.n for measure in found.quality.values()), default=0)
    if found.single and size:
        yield f"Welch's test over {pluralize(size, 'repeat')} an arm. It speaks of this input only."
        if PREFERRED in found.quality:
            yield "The judge's choices get a sign test."
    elif size:
        yield f"Paired over {pluralize(size, 'case')}. Repeats of a case are averaged."
    if decision and PREFERRED in found.quality and len(found.quality) > 1:
        yield f"The checks and the judge share the 5%: each needs p <= {decision.alpha}."
    if (whole := max((measure.n for measure in found.usage.values()), default=0)) < size:
        left_out = pluralize(size - whole, found.unit)
        yield f"Tokens, cost and time leave out {left_out} with a crash or an error."
    if "tokens" in found.usage and "cost_usd" not in found.usage:
        yield "Cost is unknown, so it was not compared."
