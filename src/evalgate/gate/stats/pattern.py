"""Whether a fall looks like a reshuffle of wins and losses, or like a plain loss."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from evalgate.gate.stats.across_cases import sign_test

MAX_LOSS_CHANCE = 0.1
FEWEST_UNCONFIRMED_WINS = 3


@dataclass(frozen=True)
class Pattern:
    """How many cases clearly lost and won, and what that suggests about inputs beyond the suite."""

    kind: Literal["reshuffle", "loss"]
    losses: int
    wins: int
    chance: float
    """That of so lopsided a split, after a change that flips cases either way alike."""


def pattern_of(labels: Iterable[str]) -> Pattern:
    """Read the cases' labels. A reshuffle has real wins, and about as many as losses."""
    counts = Counter(labels)
    losses, wins = counts["broke"] + counts["worse"], counts["fixed"] + counts["better"]
    chance = sign_test(losses, wins)
    won = counts["fixed"] or wins >= FEWEST_UNCONFIRMED_WINS
    return Pattern(
        "reshuffle" if won and chance > MAX_LOSS_CHANCE else "loss", losses, wins, chance
    )
