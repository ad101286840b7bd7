"""Several variants side by side."""

from collections.abc import Mapping

from msgspec import Struct

from evalgate.base.values import pluralize
from evalgate.gate import stats
from evalgate.gate.metric_names import find_metric
from evalgate.gate.readings import read_metric, select_cases
from evalgate.gate.tally import Tally
from evalgate.report.model import Report, Section
from evalgate.report.wording import distinct_names, percent
from evalgate.spec import DEFAULT_VARIANT

NAME_WIDTH = 20  # what a terminal leaves beside the figures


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


def add_ranking(report: Report, tallies: Mapping[str, Tally], cause: str = "") -> None:
    """Put the ranking at the top of a run's report. `cause` says why the run failed, if it did."""
    ranked = [_standing(variant, tally) for variant, tally in tallies.items() if tally.trials]
    ranked.sort(key=lambda s: (-s.pass_rate, s.cost_usd is None, s.cost_usd, s.variant))
    if not ranked:
        return
    errors = sum(standing.errors for standing in ranked)
    cause = cause or f"{pluralize(errors, 'trial')} ended in an error" * bool(errors)
    lead = f"{report.workflow}: {f'{cause}; ' if cause else ''}"
    if any(case.unchecked for tally in tallies.values() for case in tally.cases):
        report.headline = f"{lead}{len(ranked)} variants ran; unchecked, so unranked"
        return
    columns = ["variant", "pass rate", "95%", "errors", "tokens", "$/trial", "seconds"]
    names = [s.variant.removeprefix(f"{DEFAULT_VARIANT}@") for s in ranked]
    rows = list(map(_row, distinct_names(names, NAME_WIDTH), ranked))
    report.sections.insert(0, Section(columns=columns, rows=rows))
    report.data["ranking"] = ranked
    first = ranked[0]
    report.headline = (
        f"{lead}of {len(ranked)} variants, {first.variant} ranks first "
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


def _row(name: str, standing: Standing) -> list[str]:
    figures = ((standing.tokens, ",.0f"), (standing.cost_usd, ".5f"), (standing.latency, ".2f"))
    return [
        name,
        percent(standing.pass_rate),
        f"{standing.low * 100:.0f} to {standing.high * 100:.0f}",
        str(standing.errors),
        *("unknown" if value is None else format(value, form) for value, form in figures),
    ]
