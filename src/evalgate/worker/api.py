"""What `evalgate.api` is inside a worker: the names that agents, checks and cases use."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

from evalgate.base.errors import EvalgateError, InconclusiveError, UsageError
from evalgate.worker.definitions import case_fields, evaluator
from evalgate.worker.types import Adapter, Context, Result, StepResult, Subject

__all__ = [
    "Adapter",
    "Case",
    "Context",
    "EvalgateError",
    "InconclusiveError",
    "Result",
    "StepResult",
    "Subject",
    "UsageError",
    "case",
    "evaluator",
    "workflow",
]


class Case(SimpleNamespace):
    """A case's fields as given. evalgate validates them when it receives them."""


def case(function: Callable[[], Any] | None = None, /, **given: Any) -> Any:
    """Make a case. The function returns its input; other keywords are template variables."""

    def make(function: Callable[[], Any]) -> Case:
        return Case(**case_fields(function, given))

    return make(function) if function else make


def workflow(*_: Any, **__: Any) -> None:
    """Do nothing: a module may define a workflow for its own use, beside the agent."""


def __getattr__(name: str) -> type:
    """Let a module import the verbs and their types, which it can use only as a program."""
    if name.startswith("_"):
        raise AttributeError(name)

    def refuse(*_: Any, **__: Any) -> NoReturn:
        fix = 'Put the call under `if __name__ == "__main__":`.'
        raise UsageError(f"evalgate.api.{name} cannot be called in code that evalgate runs. {fix}")

    return type(name, (), {"__new__": refuse})
