"""Runs one command for the UI: `python -m evalgate.cli.attached DESCRIPTOR ARGUMENT...`.

The command is the command line's own. Only its two ends differ: progress, questions and the
report go through the descriptor, and not to a terminal.
"""

import asyncio
import io
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import redirect_stderr, redirect_stdout, suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, BinaryIO

import typer
from msgspec.structs import replace

from evalgate.base.errors import UsageError
from evalgate.base.redaction import redact
from evalgate.base.threads import call_off_loop
from evalgate.base.values import shorten
from evalgate.cli import shell
from evalgate.cli.main import build
from evalgate.cli.options import OutputOptions
from evalgate.cli.shell import T
from evalgate.cli.tui.messages import Approval, Ending, Progress, StepProgress, failure
from evalgate.commands.improve import edits_of
from evalgate.report.model import Report
from evalgate.runner.observer import Observer
from evalgate.spec import Step
from evalgate.trials import Call, StepRecord, Trial

if TYPE_CHECKING:
    from evalgate.runner.system import Job

_SECONDS_BETWEEN_UPDATES = 0.1


class UiObserver(Observer):
    """Stands in for the terminal, and sends a command's progress and report to the UI."""

    def __init__(self, connection: Connection) -> None:
        self.ending: Ending | None = None
        self.code = 0  # of the report that was shown
        self._connection = connection
        self._progress = Progress()
        self._lock = threading.RLock()  # over the progress and the connection
        self._answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._asking = asyncio.Lock()

    def drive(self, verb: Callable[[Observer], Coroutine[Any, Any, T]]) -> T:
        """Run a command to its end with this as its observer, and return its result."""
        with redirect_stdout(sys.__stdout__), redirect_stderr(sys.__stdout__):
            return asyncio.run(verb(self))

    def show(self, report: Report, output: OutputOptions) -> None:
        """Keep the masked report and its exit code, to be sent to the UI at the end."""
        shown = replace(report.masked(), data={}, outcomes=[], read_trials=None, read_snapshots=[])
        shown.notes = [*shown.notes, *(f"Wrote {path}." for path in output.reports)]
        self.ending, self.code = Ending(shown, edits_of(report)), report.exit_code

    def send(self, message: Progress | Approval | Ending) -> None:
        """Send a message from any thread. If the UI has gone, it is dropped."""
        with self._lock, suppress(OSError):
            self._connection.send(message)

    def end(self, message: str) -> None:
        """Send the last progress and the report, or `message` if there was no report."""
        self.ending = self.ending or failure(message)
        self.send(self._progress)
        self.send(self.ending)

    def keep_in_touch(self) -> None:
        """A thread does this, as users' code may block the event loop."""
        with suppress(EOFError, OSError):
            while True:
                if self._connection.poll(_SECONDS_BETWEEN_UPDATES):
                    self._answers.put(self._connection.recv())
                self.send(self._progress)
        if not self.ending:  # the UI is gone, so no one could stop the spending
            os.kill(os.getpid(), signal.SIGINT)

    def planned(self, total: int) -> None:
        self._progress.planned = total

    def step_started(self, job: "Job", step_id: str) -> None:
        with self._lock:
            self._step(job, step_id).running += 1

    def step_finished(self, job: "Job", record: StepRecord) -> None:
        with self._lock:
            step = self._step(job, record.id)
            step.running -= bool(record.attempts)
            step.statuses[record.status] += 1
            step.seconds += record.seconds
            for attempt in record.attempts:
                self._count(attempt.calls, step)

    def trial_finished(self, trial: Trial) -> None:
        said = shorten(redact(trial.reason) if trial.status != "passed" else "", 120)
        with self._lock:
            self._progress.statuses[trial.status] += 1
            self._progress.trials.append([trial.status, shorten(trial.case.id, 24), said])
            self._count(trial.calls)

    def note(self, text: str) -> None:
        with self._lock:
            self._progress.notes.append(redact(text))

    def stdout(self) -> BinaryIO:
        raise UsageError("the UI has no standard output for a trace. Name a file.")

    async def approve(self, step: Step, text: str) -> bool:
        async with self._asking:
            self.send(Approval(step.name or step.id, redact(text)))
            return bool(await call_off_loop(self._answers.get))

    def _step(self, job: "Job", step_id: str) -> StepProgress:
        steps = self._progress.steps
        if step_id not in steps:
            for prepared in job.system.prepared_steps:
                steps.setdefault(prepared.step.id, StepProgress())
        return steps[step_id]

    def _count(self, calls: list[Call], step: StepProgress | None = None) -> None:
        for call in calls:
            if call.reused:
                self._progress.reused += 1
                continue
            self._progress.spend.add(call)
            if step:
                step.spend.add(call)


class _Terminal(io.StringIO):
    """A command that asks where its output goes must do what it does for a person."""

    def isatty(self) -> bool:
        return True


def main(descriptor: int, arguments: list[str]) -> None:
    """Run one command, in touch with the UI through this file descriptor."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # it may have been ignored
    os.set_inheritable(descriptor, False)
    attachment = UiObserver(Connection(descriptor))
    threading.Thread(target=attachment.keep_in_touch, daemon=True).start()
    shell.attached.set(attachment)
    with redirect_stdout(_Terminal()), redirect_stderr(io.StringIO()) as message:
        try:
            code = build().main(arguments, prog_name="evalgate", standalone_mode=False)
            if attachment.ending and code != attachment.code:  # its files could not be written
                attachment.ending = None
        except typer.TyperException as error:
            message.write(error.format_message())
    attachment.end(message.getvalue().strip())


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
