"""A tally's results by tag and by check."""

import math
from collections import Counter, defaultdict

from msgspec import Struct

from evalgate.gate.tally import CaseTally, Key, Tally
from evalgate.trials.pass_rate import pass_rate


class TagResult(Struct):
    """The cases of one tag."""

    tag: str
    cases: int
    labels: dict[str, int]  # how many cases have each label
    pass_rate: float | None  # None where a case had no required check


class CheckResult(Struct):
    """One check, over the cases that it looked at."""

    check: str
    required: bool
    cases: int
    failed: int | None  # the cases that it failed at least once; None unless it is required
    score: float  # its mean as a rule reads it, where a check that was not reached scores 0


class TagChange(Struct):
    """The cases of one tag that ran on both sides."""

    tag: str
    cases: int
    labels: dict[str, int]  # how many cases have each label
    old: float  # pass rates
    new: float
    failed: bool  # whether it fails the gate


class CheckChange(Struct):
    """One check, over the cases that it scored on both sides."""

    check: str
    required: bool
    cases: int
    fell: int  # the cases whose score fell, or rose, by half or more
    rose: int
    old: float  # mean scores
    new: float
    failed: bool  # whether it fails the gate


def spelling_of_tags(*tallies: Tally) -> dict[str, str]:
    """Map each tag to one spelling of it, as letter case makes no other tag."""
    tags = sorted({tag for tally in tallies for case in tally.cases for tag in case.tags})
    chosen = {tag.casefold(): tag for tag in tags}
    return {tag: chosen[tag.casefold()] for tag in tags}


def by_tag(tally: Tally) -> list[TagResult]:
    """Return a result for each tag of the cases that ran, the lowest pass rate first."""
    tagged: defaultdict[str, list[CaseTally]] = defaultdict(list)
    spelt = spelling_of_tags(tally)
    for case in tally.cases:
        for tag in {spelt[tag] for tag in case.tags} if case.tags and case.trials else ():
            tagged[tag].append(case)
    results = [
        TagResult(tag, len(cases), dict(Counter(case.label for case in cases)), _pass_rate(cases))
        for tag, cases in tagged.items()
    ]
    return sorted(results, key=lambda r: (r.pass_rate is None, r.pass_rate, r.tag))


def _pass_rate(cases: list[CaseTally]) -> float | None:
    unchecked = any(case.unchecked for case in cases)
    return None if unchecked else pass_rate((case.passed, case.trials) for case in cases)


def by_check(tally: Tally) -> list[CheckResult]:
    """Return a result for each check that gave a score, the one that failed most cases first."""
    failed: defaultdict[str, set[int]] = defaultdict(set)
    for row, failure in tally.failures:
        for name in failure.failed:
            failed[name].add(row)
    checks = tally.checks
    required = {check.name for check in checks if check.required}
    results = []
    for name in {check.name for check in checks}:
        if ("score", name) in tally.columns or name not in tally.metrics_only:
            sums = _sums(tally, name)
            count = len(failed[name]) if name in required else None
            results += [CheckResult(name, name in required, len(sums), count, pass_rate(sums))]
    ordered = sorted(results, key=lambda r: (-(r.failed or 0), r.score, r.check))
    return [result for result in ordered if result.cases]


def _sums(tally: Tally, check: str) -> list[tuple[float, int]]:
    """Each case's sum and count of known scores, without numpy, which a plain run never loads."""
    totals: defaultdict[int, float] = defaultdict(float)
    counts: Counter[int] = Counter()
    keys: list[Key] = [("score", check), ("skipped", check)]
    for column in filter(None, map(tally.columns.get, keys)):
        for row, value in zip(column.rows, column.values, strict=True):
            if not math.isnan(value):
                totals[row] += value
                counts[row] += 1
    return [(totals[row], count) for row, count in counts.items()]
