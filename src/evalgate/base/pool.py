"""Work on a stream, a few items at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from evalgate.base.errors import first_error

T = TypeVar("T")
AT_ONCE = 64


async def for_each(
    items: Iterable[T],
    work: Callable[[T], Awaitable[None]],
    at_once: int | None,
    *,
    yield_every: int = 1,
) -> None:
    """Take an item only when a worker is free. The first error ends all of them.

    Work that never waits must not hold off Ctrl-C, so the event loop gets a turn after every
    `yield_every` items.
    """
    waiting = enumerate(items, 1)

    async def worker() -> None:
        for number, item in waiting:
            await work(item)
            if number % yield_every == 0:
                await asyncio.sleep(0)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once or AT_ONCE):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise first_error(failures) from None
