"""A command in a process of its own, where it can neither freeze the UI nor reach its screen."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe

from evalgate.base.threads import call_off_loop
from evalgate.cli.tui.messages import KEPT_LINES, Approval, Ending, Progress

GRACE_SECONDS = 3
_LONGEST_LINE = 2000


class CommandProcess:
    """Starts a command at once, and gathers its progress, output and questions."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.progress = Progress()
        self.printed: deque[str] = deque(maxlen=KEPT_LINES)
        self.approval: Approval | None = None  # the question that waits for an answer
        self.cancelled = False
        self._connection, theirs = Pipe()
        # -P: a file of the project, such as json.py, must not hide a module.
        python = [sys.executable, "-P", "-u", "-m", "evalgate.cli.attached"]
        with theirs:
            self._process = subprocess.Popen(
                [*python, str(theirs.fileno()), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that not even /dev/tty leads to the screen
            )
        self._printing = threading.Thread(target=self._collect_prints, daemon=True)
        self._printing.start()

    async def ending(self) -> Ending | None:
        """Wait for the report. None means that the process died without one."""
        ending: Ending | None = await call_off_loop(self._listen)
        return ending

    @property
    def exit_code(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def answer(self, approved: bool) -> None:
        """Answer the approval that is waiting."""
        self.approval = None
        with suppress(OSError):
            self._connection.send(approved)

    async def stop(self) -> None:
        """Interrupt it as Ctrl-C would, so that the trace can be resumed. Then insist."""
        if self.exit_code is not None:
            return
        self.cancelled = True
        self._process.send_signal(signal.SIGINT)
        try:
            await asyncio.wait_for(call_off_loop(self._process.wait), GRACE_SECONDS)
        except TimeoutError:
            pass
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _listen(self) -> Ending | None:
        with self._connection, suppress(EOFError, OSError):
            while not isinstance(message := self._connection.recv(), Ending):
                if isinstance(message, Approval):
                    self.approval = message
                else:
                    self.progress = message
            return message
        self._process.wait()
        self._printing.join(1)
        return None

    def _collect_prints(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while line := output.readline(_LONGEST_LINE):
                self.printed.append(line.decode(errors="replace").rstrip())
        self._process.wait()
