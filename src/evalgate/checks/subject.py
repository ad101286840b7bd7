"""What a check looks at, and how a judge reaches its model."""

from collections.abc import Awaitable, Callable

from evalgate.trials import Reply, Request
from evalgate.worker.types import Subject

__all__ = ["Ask", "Subject", "no_judge"]

# Takes the judge model's name, or None for the default judge.
Ask = Callable[[str | None, Request], Awaitable[Reply]]


async def no_judge(model: str | None, request: Request) -> Reply:
    """Stand for `Ask` where no check is a judge."""
    raise AssertionError("only judges ask a model")
