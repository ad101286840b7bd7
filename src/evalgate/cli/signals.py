"""Makes a cancelled CI job or a closed terminal end a run as Ctrl-C does."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_until_signal(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`. SIGTERM or SIGHUP raises KeyboardInterrupt; a second one kills."""
    may_handle = threading.current_thread() is threading.main_thread()
    # One that is ignored, as under nohup, stays so.
    signals = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if may_handle and signal.getsignal(number) == signal.SIG_DFL
    ]

    async def interruptible() -> T:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task

        def interrupt(number: int, _: object) -> None:
            signal.signal(number, signal.SIG_DFL)
            task.cancel()  # at once, as a wait for an import looks for it
            loop.call_soon_threadsafe(lambda: None)

        for number in signals:
            signal.signal(number, interrupt)
        try:
            return await work
        finally:
            for number in signals:
                signal.signal(number, signal.SIG_DFL)

    try:
        return asyncio.run(interruptible())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
