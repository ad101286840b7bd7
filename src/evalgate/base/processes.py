"""Runs other programs: no shell, a narrow environment, bounded time and output."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evalgate.base.errors import UsageError
from evalgate.base.files.text import MEGABYTE
from evalgate.base.orphans import owner_mark

OUTPUT_LIMIT_MB = 16
_ALWAYS_PASSED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR")


class Finished(NamedTuple):
    """A program's exit code and output."""

    code: int
    stdout: bytes
    stderr: bytes


def variable(name: str, place: str = "") -> str:
    """Return an environment variable's value. Raises UsageError if it is not set."""
    if name not in os.environ:
        raise UsageError(f"the environment variable {name} is not set. Export it.", place)
    return os.environ[name]


def narrow_environment(names: Iterable[str], place: str = "") -> dict[str, str]:
    """Return the few variables that any program needs, and those named, which must be set."""
    basics = {name: os.environ[name] for name in _ALWAYS_PASSED if name in os.environ}
    return basics | {name: variable(name, place) for name in names}


class _Collector(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.output = {1: bytearray(), 2: bytearray()}
        self.ended = asyncio.Event()  # the program exited, or printed too much
        self.closed = asyncio.Event()
        self.flooded = False

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.output[fd]) > OUTPUT_LIMIT_MB * MEGABYTE:
            self.flooded = True
            self.ended.set()
        else:
            self.output[fd] += data

    def process_exited(self) -> None:
        self.ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run_process(
    argv: Sequence[str],
    *,
    stdin: bytes = b"",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Finished:
    """Run a program to its end. However it ends, its whole process group ends with it."""
    marked = {**(os.environ if env is None else env), **owner_mark()}
    transport, collector = await asyncio.get_running_loop().subprocess_exec(
        _Collector, *argv, cwd=cwd, env=marked, start_new_session=True
    )
    try:
        feed = transport.get_pipe_transport(0)
        assert isinstance(feed, asyncio.WriteTransport)
        feed.write(stdin)
        feed.close()
        async with asyncio.timeout(timeout):
            await collector.ended.wait()
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        with contextlib.suppress(TimeoutError), contextlib.closing(transport):
            async with asyncio.timeout(2):  # a child that left the group may hold the pipes open
                await collector.closed.wait()
    if collector.flooded:
        return Finished(-signal.SIGKILL, b"", f"printed over {OUTPUT_LIMIT_MB} MB".encode())
    code = transport.get_returncode()
    assert code is not None
    return Finished(code, bytes(collector.output[1]), bytes(collector.output[2]))
