"""What many trials add up to. Tallying needs no numpy; `metrics.readings` does."""

from evalgate.metrics.tally import CaseTally, CheckInfo, Tally, tally_trials

__all__ = ["CaseTally", "CheckInfo", "Tally", "tally_trials"]
