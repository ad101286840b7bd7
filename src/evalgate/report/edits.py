"""The typed results of `advanced blame` and `advanced coverage`."""

from typing import Literal, TypedDict

from msgspec import Struct

from evalgate.gate.stats.culprits import Relation

BlameReason = Literal["stopped", "no_change", "nothing_broke", "outside", "noise", "unsettled"]


class Culprit(Struct):
    """A hunk that was shown to break cases."""

    file: str
    line: int  # in today's file
    text: str  # its lines, each after a - or a +
    cases: list[str]
    relation: Relation  # to the other culprits of these cases


class Suspect(Struct):
    """A hunk that may be guilty, where the search ended before it could show that."""

    file: str
    line: int
    chance: float


class BlameResults(TypedDict, total=False):
    """`reason` says why cases are unexplained, or why there is no culprit."""

    against: str
    hunks: int
    broken: list[str]
    culprits: list[Culprit]
    unexplained: list[str]
    suspects: list[Suspect]
    reason: BlameReason | None
