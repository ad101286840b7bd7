"""One module for each kind of step.

Each has `async perform(state, stage, attempt, repairs)`, which fills in the attempt or raises
`StepFault`. `repairs` holds each earlier attempt's output with the reason why it failed.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import TrialState
from evalgate.trials import Attempt

Repairs = Sequence[tuple[Any, str]]
Perform = Callable[[TrialState, PreparedStep, Attempt, Repairs], Awaitable[None]]


@cache
def performer(kind: str) -> Perform:
    """Return the function that runs steps of this kind, importing its module if need be."""
    perform: Perform = import_module(f"{__name__}.{kind}").perform
    return perform
