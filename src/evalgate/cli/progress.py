"""A run's progress on stderr: a bar over many trials, or each step of a single one."""

import asyncio
import sys
from typing import TYPE_CHECKING, BinaryIO, Self

from evalgate.base.threads import call_off_loop
from evalgate.cli.streams import stdout_for_trials
from evalgate.report.safe_text import for_terminal
from evalgate.runner.observer import Observer
from evalgate.spec import Step
from evalgate.trials import StepRecord, Trial

if TYPE_CHECKING:
    from rich.progress import Progress

    from evalgate.runner.system import Job


class TerminalObserver(Observer):
    """Shows progress and asks for approvals on stderr. Use it in a `with` block."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._bar: Progress | None = None
        self._shows_steps = False
        self._counts = {"passed": 0, "failed": 0, "error": 0}
        self._asking = asyncio.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def planned(self, total: int) -> None:
        self._shows_steps = total == 1
        if total > 1 and not self._quiet and sys.stderr.isatty():
            self._bar = self._bar or _start_bar()
            self._bar.update(self._bar.task_ids[0], total=total)

    def step_started(self, job: "Job", step_id: str) -> None:
        if self._shows_steps and len(job.system.prepared_steps) > 1:
            self.note(f"  {'running':8}{step_id}")

    def step_finished(self, job: "Job", record: StepRecord) -> None:
        if self._shows_steps:
            tries = f", {len(record.attempts)} tries" if len(record.attempts) > 1 else ""
            self.note(f"  {record.status:8}{record.id} ({record.seconds:.1f} s{tries})")

    def trial_finished(self, trial: Trial) -> None:
        if self._bar:
            self._counts[trial.status] += 1
            said = ", ".join(f"{n} {status}" for status, n in self._counts.items() if n)
            self._bar.update(self._bar.task_ids[0], advance=1, description=said)

    def note(self, text: str) -> None:
        if not self._quiet:
            print(for_terminal(text), file=sys.stderr)

    def stdout(self) -> BinaryIO:
        return stdout_for_trials()

    async def approve(self, step: Step, text: str) -> bool | None:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return None
        async with self._asking:
            if self._bar:
                self._bar.stop()
            question = f'\n{text}\n\nApprove step "{step.name or step.id}"? [y/N] '
            print(for_terminal(question), end="", file=sys.stderr, flush=True)
            answer: str = await call_off_loop(sys.stdin.readline)
            if self._bar:
                self._bar.start()
            return answer.strip().lower() in ("y", "yes")


def _start_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(24),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("")
    bar.start()
    return bar
