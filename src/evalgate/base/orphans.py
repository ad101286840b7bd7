"""Sees that no process which evalgate started, nor any child of one, outlives it.

Each is given a variable in its environment, which its children inherit even if they leave its
process group. A small watcher ends them all if evalgate is killed outright.
"""

import atexit
import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_unswept: set[str] = set()  # the labels that may still have a process


def owner_mark(label: str = "1") -> dict[str, str]:
    """Return the variable to give a new process. `end_marked` can single out a label."""
    _unswept.add(label)
    return {_watched_name(os.getpid()): label}


def end_marked(label: str) -> None:
    """Kill the processes that were started with this label, and all that they started."""
    _end_all(_watched_name(os.getpid()), label)
    _unswept.discard(label)


def is_own(process: "psutil.Process") -> bool:
    """Whether evalgate started this process, or it has ended."""
    import psutil

    try:
        name = _watched_name(os.getpid())
        return name in process.environ() or name in process.cmdline()
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@cache
def _watched_name(process: int) -> str:
    name = f"EVALGATE_OWNER_{secrets.token_hex(6).upper()}"
    # The shell costs nothing while it waits. Its input ends when this process does.
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", 'read line; exec "$@"', "sh", sys.executable, "-P", __file__, name],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )

    @atexit.register
    def finish() -> None:
        if os.getpid() == process:
            if _unswept:
                _end_all(name)
            watcher.kill()
            watcher.communicate()

    return name


def _end_all(name: str, label: str | None = None) -> None:
    import psutil

    ended: set[int] = set()
    while True:  # again, as one may have started another meanwhile
        before = len(ended)
        for number in set(psutil.pids()) - ended:
            with suppress(psutil.Error, OSError):
                found = psutil.Process(number).environ().get(name)
                if found is not None and label in (None, found):
                    ended.add(number)
                    (os.killpg if os.getpgid(number) == number else os.kill)(number, signal.SIGKILL)
        if len(ended) == before:
            return


if __name__ == "__main__":
    _end_all(sys.argv[1])
