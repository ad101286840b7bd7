"""The typed results of `advanced blame` and `advanced coverage`."""

from typing import Literal, TypedDict

from msgspec import Struct

from evalgate.gate.stats.culprits import Relation
from evalgate.gate.stats.guards import Status

BlameReason = Literal["stopped", "no_change", "nothing_broke", "outside", "noise", "unsettled"]


class Culprit(Struct):
    """A hunk that was shown to break cases."""

    file: str
    line: int  # in today's file
    text: str  # its lines, each after a - or a +
    cases: list[str]
    relation: Relation  # to the other culprits of these cases


class Suspect(Struct):
    """A hunk that may be a cause, where the search ended before it could show that."""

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


class CoveredInstruction(Struct):
    """One instruction of a prompt, and whether any case fails without it."""

    prompt: str  # a file, or words such as "system prompt of answer"
    line: int
    text: str
    status: Status
    cases: list[str]  # shown to guard it; others may too, unless `names_all_cases`
    tokens: int  # an estimate
    usd_per_1000_calls: float | None  # at the list price, if one is known


class DraftedCase(Struct):
    """A model-labelled case that passes with an instruction, and fails without it."""

    id: str
    instruction: str


class CoverageResults(TypedDict, total=False):
    """`uncovered` repeats the unguarded of `instructions`. The last three come with --draft."""

    instructions: list[CoveredInstruction]
    uncovered: list[CoveredInstruction]
    names_all_cases: bool  # whether the search looked beyond each instruction's first case
    fit_cases: int
    reasons: list[str]  # why the search could not finish
    draft: str
    proposed: int
    drafted: list[DraftedCase]
