"""The ways in which cases fail, and which of them an acceptance does not cover.

A way is the name of a required check, or a fault in brackets, such as `(crash)`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection

from evalgate.base.values import pluralize
from evalgate.commands.accept.acceptance import Accepted, plain_name
from evalgate.gate.comparison import Comparison, Reason, join_names
from evalgate.gate.tally import Tally

CONFIRMING_RUNS = 4
_NEARLY_ALWAYS = 0.8
_OFTEN = 0.25


def ways_to_accept(comparison: Comparison, cases: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Return how each case has just failed, or often did before: a few runs can miss that."""
    old, new = comparison.pairing.old, comparison.pairing.new
    now, before = _shares(new, cases), _shares(old, cases)
    return {
        name: tuple(sorted({*now[name], *(way for way, n in before[name].items() if n >= _OFTEN)}))
        for name in sorted(cases)
    }


def uncovered(accepted: Accepted, new: Tally, excused: Collection[str] = ()) -> dict[str, str]:
    """Return the accepted cases that nearly always fail in another way, each with that way."""
    covered, checks = accepted.failures, {*accepted.names("checks"), *map(plain_name, excused)}
    return {
        name: way
        for name, shares in sorted(_shares(new, covered).items())
        for way, share in shares.items()
        if share >= _NEARLY_ALWAYS and way not in covered[name] and way not in checks
    }


def check_failures(
    comparison: Comparison, accepted: Accepted, edited: Collection[str] = ()
) -> None:
    """Fail a comparison whose accepted cases fail in another way. Too few runs leave it open.

    New and `edited` checks have no say, as they count from the next snapshot.
    """
    new, added = comparison.pairing.new, comparison.pairing.check_names("added")
    if not (found := uncovered(accepted, new, [*added, *edited])):
        return
    sure = [name for name in found if new.cases[new.rows[name]].failed >= CONFIRMING_RUNS]
    cause = f"{pluralize(len(sure or found), 'accepted case')} failed in another way"
    which = join_names([f"{name}: {found[name]}" for name in sure or found])
    text = f"An acceptance covers only the failures that it lists, and not these: {which}."
    if sure:
        comparison.failures.append(Reason("other_failure", cause, text))
    else:
        fix = f"{CONFIRMING_RUNS} runs would tell if that is noise."
        comparison.open_questions.append(Reason("needs_repeats", cause, f"{text} {fix}"))


def _shares(tally: Tally, cases: Collection[str]) -> defaultdict[str, dict[str, float]]:
    """Return the share of each case's results that failed in each way."""
    counts: Counter[tuple[int, str]] = Counter()
    for row, failure in tally.failures if cases else ():
        if tally.cases[row].id in cases:
            ways = [f"({failure.fault})"] if failure.fault else map(plain_name, failure.failed)
            counts.update((row, way) for way in sorted({*ways}))
    shares: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for (row, way), count in counts.items():
        case = tally.cases[row]
        shares[case.id][way] = count / (case.passed + case.failed)
    return shares
