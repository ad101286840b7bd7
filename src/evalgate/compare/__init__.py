"""The one comparison of two sets of trials."""

from evalgate.compare.comparison import CaseChange, Comparison, Settings, compare
from evalgate.compare.pairing import Pairing, pair

__all__ = ["CaseChange", "Comparison", "Pairing", "Settings", "compare", "pair"]
