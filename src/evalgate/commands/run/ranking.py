"""Several variants side by side."""

from collections.abc import Mapping

from msgspec import Struct

from evalgate.gate import stats
from evalgate.gate.metric_names import find_metric
from evalgate.gate.readings import read_metric, select_cases
from evalgate.gate.tally import Tally
from evalgate.report.model import Report, Section
from evalgate.report.wording import percent


class Standing(Struct):
    """Means are for one trial. Errors count as failures, so no variant gains by them."""

    variant: str
    model: str
    pass_rate: float
    low: float
    high: float
    errors: int
    tokens: float | None
    cost_usd: float | None
    latency: float | None


def add_ranking(report: Report, tallies: Mapping[str, Tally]) -> None:
    """Put the ranking at the top of a run's report."""
    ranked = [_standing(variant, tally) for variant, tally in tallies.items() if tally.trials]
    ranked.sort(key=lambda s: (-s.pass_rate, s.cost_usd is None, s.cost_usd, s.variant))
    if not ranked:
        return
    if any(case.unchecked for tally in tallies.values() for case in tally.cases):
        report.headline = f"{report.workflow}: {len(ranked)} variants ran; unchecked, so unranked"
        return
    columns = ["variant", "pass rate", "95%", "errors", "tokens", "$/trial", "seconds"]
    report.sections.insert(0, Section(columns=columns, rows=[_row(s) for s in ranked]))
    report.data["ranking"] = ranked
    first = ranked[0]
    report.headline = (
        f"{report.workflow}: of {len(ranked)} variants, {first.variant} ranks first "
        f"with {percent(first.pass_rate)}"
    )
    if len(ranked) > 1 and ranked[1].high >= first.low:
        report.notes.append(
            f"The intervals of {first.variant} and {ranked[1].variant} overlap. "
            "`evalgate advanced ab-test` tells whether one is really better."
        )


def _standing(variant: str, tally: Tally) -> Standing:
    rate = stats.mean_interval(list(tally.pass_rates().values()))
    metrics = (find_metric(name, None, tally) for name in ("tokens", "cost_usd", "latency"))
    tokens, cost, latency = (
        read_metric(tally, metric, select_cases(tally)).value if metric else None
        for metric in metrics
    )
    errors = len(tally.errors)
    return Standing(
        variant, tally.model, tally.pass_rate(), rate.low, rate.high, errors, tokens, cost, latency
    )


def _row(standing: Standing) -> list[str]:
    figures = ((standing.tokens, ",.0f"), (standing.cost_usd, ".5f"), (standing.latency, ".2f"))
    return [
        standing.variant,
        percent(standing.pass_rate),
        f"{standing.low * 100:.0f} to {standing.high * 100:.0f}",
        str(standing.errors),
        *("unknown" if value is None else format(value, form) for value, form in figures),
    ]
