"""Why a verdict is not a pass, in a form that programs can tell apart and people can read."""

from typing import Literal, NamedTuple

ReasonKind = Literal[
    # What fails.
    "tag",
    "protected",
    "pass_rate",
    "score",
    "below_best",
    "tokens",
    "cost",
    "other_failure",  # of an accepted case
    "rule",
    # What could not be compared.
    "changed_checks",
    "changed_cases",
    "nothing_passes",
    "incomplete",
    "no_key",
    "no_calls",  # users' own code answered without the model that it used to ask
    "old_side",  # the revision's own system could not be run
    "stale_snapshot",  # nor can its snapshot stand for it
    "shared_server",  # it ran, but may have used the change's server or generated files
    "no_criteria",  # it lacks the workflow, or cannot read it
    "broken_check",  # the change's own checks would stop it once merged
    "behind",  # the change lacks commits of it, so a gain may not be the change's
    "shared_fall",  # it has fallen too
    # What is unsettled, by what it lacks.
    "errors",
    "missing_value",
    "needs_repeats",
    "needs_cases",
    "needs_snapshot",
]


class Reason(NamedTuple):
    """One obstacle to a pass. Decide on `kind`, never on the words."""

    kind: ReasonKind
    cause: str  # a clause that can lead a headline, in counts that a reader can check
    text: str  # whole sentences, with what would help
