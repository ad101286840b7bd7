"""The formula behind every pass rate. Most callers want `Tally.pass_rate`, which applies it."""

from collections.abc import Iterable
from math import fsum


def pass_rate(cases: Iterable[tuple[float, int]]) -> float:
    """Return the mean share of passes, given each case's passes and trials.

    Cases weigh the same however often they ran, as doubtful ones run more often. A case with no
    trial is left out, and with no case at all the rate is 0.
    """
    shares = [passes / trials for passes, trials in cases if trials]
    return fsum(shares) / len(shares) if shares else 0.0
