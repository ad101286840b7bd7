"""What a check looks at, and how a judge reaches its model."""

from collections.abc import Awaitable, Callable

from evalgate.trials import Reply, Request
from evalgate.worker.types import Subject

__all__ = ["Ask", "Subject"]

# Takes the judge model's name, or None for the default judge.
Ask = Callable[[str | None, Request], Awaitable[Reply]]
