"""Runs posted workflows, a bounded number at a time, on a thread of their own."""

import asyncio
import secrets
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path

from evalgate.base.errors import EvalgateError, describe_error
from evalgate.base.redaction import redact
from evalgate.base.threads import call_off_loop
from evalgate.commands.run.command import run_workflow
from evalgate.project.fingerprint import fingerprint
from evalgate.project.folder import Project
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.trace_file import create_trace

MARK = "-api-"  # in the names of the traces that the server made
_REMEMBERED_FAILURES = 10_000


class QueueFullError(Exception):
    """No more runs can wait. The client may try again later."""


class RunQueue:
    """Loading a workflow or an SDK blocks a loop, so runs never share the server's."""

    def __init__(self, project: Project, at_once: int, waiting: int, budget: float | None) -> None:
        self._project, self._budget = project, budget
        self._capacity = at_once + waiting
        self._slots = asyncio.Semaphore(at_once)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._kept: tuple[Project, str] | None = None  # with the fingerprint of its files
        self._keeping = ExitStack()
        self.unfinished: dict[str, Future[None]] = {}
        self.failures: dict[str, str] = {}  # of runs that left no trial

    def submit(self, name: str, path: Path, text: str, model: str | None) -> str:
        """Start a run and return its id, which is its trace's name."""
        if len(self.unfinished) >= self._capacity:
            raise QueueFullError
        trace = create_trace(self._project, name, MARK + secrets.token_hex(8))
        models = [model] if model else []
        options = RunOptions(text, models=models, trace=str(trace), max_budget_usd=self._budget)
        future = asyncio.run_coroutine_threadsafe(self._run(path, options, trace.stem), self._loop)
        self.unfinished[trace.stem] = future
        future.add_done_callback(lambda _: self.unfinished.pop(trace.stem))
        return trace.stem

    def cancel(self, run_id: str) -> bool:
        """Stop a waiting or running run. False if it had already ended."""
        if future := self.unfinished.get(run_id):
            self._fail(run_id, "the run was cancelled.")
        return bool(future and future.cancel())

    def close(self) -> None:
        """Cancel what is unfinished, and wait for its processes and connections to end."""

        async def wind_down() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            if others:
                await asyncio.wait(others, timeout=10)
            self._keeping.close()

        for future in list(self.unfinished.values()):
            future.cancel()
        asyncio.run_coroutine_threadsafe(wind_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _run(self, path: Path, options: RunOptions, run_id: str) -> None:
        try:
            async with self._slots:
                with await self._current_project() as project:
                    await run_workflow(project, str(path), options, Observer())
        except Exception as error:
            self._fail(
                run_id, str(error) if isinstance(error, EvalgateError) else describe_error(error)
            )

    async def _current_project(self) -> Project:
        """Keep one worker, and so the agent's imports, until a file of the project changes."""
        served = self._project
        files = await call_off_loop(fingerprint, served)
        if not (self._kept and files and files == self._kept[1]):
            self._keeping.close()
            project = Project(served.root, served.workflows_dir, served.prompts_dir)
            self._kept = self._keeping.enter_context(project), files
        return self._kept[0]

    def _fail(self, run_id: str, reason: str) -> None:
        self.failures[run_id] = redact(reason)
        if len(self.failures) > _REMEMBERED_FAILURES:
            del self.failures[next(iter(self.failures))]
