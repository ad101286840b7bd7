"""Counts a run's model calls, and shares them out between the search and the gate."""

from dataclasses import dataclass

from evalgate.commands.improve.acceptance import FEWEST_HELD_OUT
from evalgate.models import CallError
from evalgate.runner.system import System
from evalgate.spec import Case
from evalgate.trials import Fault, Trial

MAX_TRAIN_BATCH = 24
FEWEST_SEARCHED = 4  # training or validation cases, below which a search can tell nothing


def calls_in(trial: Trial) -> int:
    """A trial of users' own code counts as one call, as it may make some that we cannot see."""
    return max(1, sum(1 for _ in trial.all_calls()))


def usual_calls(system: System, case: Case) -> int:
    """Return the calls of a trial that needs no repair and no tool."""
    steps = sum(prepared.model is not None for prepared in system.prepared_steps) * max(
        1, len(case.turns)
    )
    return max(1, steps + sum(len(checker.models) for checker in system.checkers(case)))


class CallBudget:
    """The hard cap. Each call asks here first, whether a step, a judge or the proposer makes it."""

    def __init__(self, max_calls: int, made: int) -> None:
        self.max_calls = max_calls
        self.made = made
        self.kept_back = 0  # for the gate, while the search runs
        self.refused = False

    @property
    def ceiling(self) -> int:
        """The most calls that may have been made at this stage."""
        return self.max_calls - self.kept_back

    def take(self) -> None:
        """Count one call. Raises CallError if it would pass the ceiling."""
        if self.made >= self.ceiling:
            self.refused = True
            raise CallError(Fault("budget", "the calls are spent. Raise --max-calls."))
        self.made += 1


@dataclass(frozen=True)
class Shares:
    """How many cases each stage may take, out of `trials` in all."""

    train: int  # training cases in one batch
    validation: int
    held_out: int
    gate: int  # trials to keep back from the search


def share_out(trials: int, held_out: int, protected: int, repeats: int, *, search: bool) -> Shares:
    """The gate is paid for first: a search whose winner cannot be tested is wasted."""
    affordable = trials // (5 if search else 3) // repeats
    cases = min(held_out, max(FEWEST_HELD_OUT, affordable))
    verdict = 2 * repeats * (cases + protected)
    rest = max(0, trials - verdict)
    train = min(MAX_TRAIN_BATCH, max(FEWEST_SEARCHED, rest // 12))
    rechecks = rest // 16
    validation = max(FEWEST_SEARCHED, rest // 8)
    return Shares(train, validation, cases, verdict + rechecks)
