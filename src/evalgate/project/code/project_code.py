"""A project's code: the worker that runs it, and another when that one dies or hangs."""

import asyncio
import os
import sys
import threading
import weakref
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.text import repository_of
from evalgate.base.threads import call_off_loop
from evalgate.project.code.checkout import Checkout
from evalgate.project.code.environment import env_variables
from evalgate.project.code.failure import CodeFailure
from evalgate.project.code.interpreter import Interpreter, find_interpreter
from evalgate.project.code.scratchpad import TrialScratchpad
from evalgate.project.code.watcher import Watcher
from evalgate.project.code.worker import Worker, WorkerLost
from evalgate.project.code.working_tree import WorkingTreeGuard

_LEAST_LOAD_SECONDS = 30.0  # a short limit for each call says nothing about imports
_TEARDOWN_SECONDS = 5.0  # in a worker where something has hung


@dataclass
class _Reruns:
    """The calls that were open when a worker died. They run again one at a time."""

    waiting: set[int]
    turn: asyncio.Condition = field(default_factory=asyncio.Condition)
    worker: Worker | None = None
    cause_found: bool = False


class ProjectCode:
    """Starts a worker when it is first needed. After `close`, the next use starts a fresh one."""

    def __init__(
        self, root: Path, python: str | None = None, checkout: Checkout | None = None
    ) -> None:
        """`python` is the setting in evalgate.yaml."""
        self.root, self.checkout, self._python = root, checkout, python
        self.guard = WorkingTreeGuard(checkout)
        self._workers: list[Worker] = []
        self._current: Worker | None = None
        self._starting = threading.Lock()
        self._described: dict[tuple[str, str], Any] = {}
        self._reruns: weakref.WeakKeyDictionary[WorkerLost, _Reruns]
        self._reruns = weakref.WeakKeyDictionary()
        self._adapters: dict[int, str] = {}  # the class steps in use, with their references
        self._ending: dict[Worker, asyncio.Task[None]] = {}
        self.runs_steps_alone = False  # since a worker could not tell their model calls apart
        self._renews_workers = False  # since a step left something running that made one
        weakref.finalize(self, _close_all, self._workers)

    def interpreter(self) -> Interpreter:
        """Return the Python that the code runs under. Raises `UsageError`."""
        return find_interpreter(self._root_today, self._python, "evalgate.yaml")

    @property
    def _root_today(self) -> Path:
        if self.checkout and self.root.is_relative_to(self.checkout.folder):
            return self.checkout.working_tree / self.root.relative_to(self.checkout.folder)
        return self.root

    def close(self) -> None:
        """End the workers, and forget what they loaded."""
        _close_all(self._workers)
        self._described.clear()
        for name in ("variables", "program_path"):
            vars(self).pop(name, None)

    def start_early(self) -> None:
        """Start the worker now, without waiting for it."""
        self._worker()

    def load(self, role: str, reference: str, place: str, seconds: float) -> Any:
        """Import a step, check, tool or module of cases, and describe it. Raises `UsageError`."""
        if (role, reference) not in self._described:
            worker = self._worker()
            try:
                try:
                    found = worker.load(role, reference, max(seconds, _LEAST_LOAD_SECONDS))
                finally:
                    self.guard.verify()
            except UsageError as error:
                raise UsageError(str(error), place) from None
            self._described[role, reference], worker.ready[reference] = found, None
        return self._described[role, reference]

    async def call(
        self,
        request: dict[str, Any],
        seconds: float,
        scratchpad: TrialScratchpad | None = None,
        watcher: Watcher | None = None,
    ) -> dict[str, Any]:
        """Return a call's reply. Raises `CodeFailure` only for the call that is to blame."""
        while True:
            home = scratchpad.home if scratchpad is not None and scratchpad.is_bound else None
            alone = bool(watcher) and self.runs_steps_alone
            if renews := alone and self._renews_workers:
                request["only_trial"] = True
            if home in self._workers and not home.ended:
                worker = home
            elif renews:
                worker = self._start()
            else:
                worker = self._free_worker() if alone else self._worker()
            call_in = partial(self._call_in, request, seconds, scratchpad, watcher)
            worker.steps += alone
            try:
                return await call_in(worker)
            except WorkerLost as lost:
                self.runs_steps_alone |= worker.ambiguous
                self._renews_workers |= worker.had_leftover
                if lost.failure and request.get("id") in lost.candidates:
                    return await self._call_alone(lost, request["id"], call_in)
            finally:
                worker.steps -= alone
                if renews:
                    worker.retired = True
                    worker.on_idle()

    def stop_watching(self) -> None:
        """Let go of a run that has ended. It refers to this object, which could then never go."""
        for worker in self._workers:
            worker.last_watcher = None

    async def start_adapter(self, reference: str, number: int, seconds: float) -> None:
        """Build a class step, now and in each worker that takes over. Raises `CodeFailure`."""
        self._adapters[number] = reference
        await self._prepare(self._worker(), "step", reference, number, seconds)

    async def end_adapter(self, number: int, seconds: float) -> None:
        """Tear a class step down in every worker that has it. Raises `CodeFailure`."""
        for worker in list(self._workers):
            await self._tear_down(worker, number, _TEARDOWN_SECONDS if worker.retired else seconds)
        await asyncio.gather(*self._ending.values())
        del self._adapters[number]

    async def _call_in(
        self,
        request: dict[str, Any],
        seconds: float,
        scratchpad: TrialScratchpad | None,
        watcher: Watcher | None,
        worker: Worker,
    ) -> dict[str, Any]:
        adapter = request.get("adapter")
        if worker.ready.get(adapter or request["function"], False) is not None:
            await self._prepare(worker, request["role"], request["function"], adapter, seconds)
        if scratchpad is not None:
            request.pop("scratchpad", None)
            request |= scratchpad.for_request(worker)
        try:
            reply = await worker.call(request, seconds, watcher)
        except CodeFailure:  # the change's file may be what it crashed on
            self._verify_reads()
            raise
        self._verify_reads()
        if scratchpad is not None and "scratchpad" in reply:
            scratchpad.update_from(worker, reply["scratchpad"])
        return reply

    def _verify_reads(self) -> None:
        try:
            self.guard.verify()
        except UsageError as error:
            raise CodeFailure("refused", str(error)) from None

    async def _call_alone(
        self, lost: WorkerLost, number: int, call_in: Callable[[Worker], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        """Find the call that killed a worker. One is always blamed, or a crash would vanish."""
        assert lost.failure
        reruns = self._reruns.setdefault(lost, _Reruns(set(lost.candidates)))
        is_last = number == lost.candidates[-1]
        async with reruns.turn:
            try:
                await reruns.turn.wait_for(lambda: not is_last or len(reruns.waiting) == 1)
                if is_last and not reruns.cause_found:
                    raise _unproven(lost.failure, len(lost.candidates) - 1)
                if not reruns.worker or reruns.worker.retired:
                    reruns.worker = self._start()
                return await call_in(reruns.worker)
            except WorkerLost as again:
                reruns.cause_found = True
                raise again.failure or lost.failure from None
            except CodeFailure as failure:
                reruns.cause_found |= failure.kind == lost.failure.kind == "timeout"
                raise
            finally:
                reruns.waiting.discard(number)
                reruns.turn.notify_all()
                if is_last and reruns.worker:
                    reruns.worker.retired = True
                    reruns.worker.on_idle()

    async def _prepare(
        self, worker: Worker, role: str, reference: str, adapter: int | None, seconds: float
    ) -> None:
        """Load a function in a worker that took over, before any trial's clock runs."""
        seconds = max(seconds, _LEAST_LOAD_SECONDS)

        async def set_up() -> None:
            request = {"role": "setup", "function": reference, "adapter": adapter}
            try:
                await worker.call(request, seconds)
            except CodeFailure:
                if not (earlier := [w for w in self._workers if w.retired and w is not worker]):
                    raise
                while not all(other.ended for other in earlier):  # one may hold a port or a lock
                    await asyncio.sleep(0.05)
                await worker.call(request, seconds)

        try:
            await _once(
                worker, reference, partial(call_off_loop, worker.load, role, reference, seconds)
            )
            if adapter:
                await _once(worker, adapter, set_up)
        except UsageError as error:
            raise CodeFailure("refused", str(error)) from None
        except (CodeFailure, WorkerLost) as error:
            cause = error.failure if isinstance(error, WorkerLost) else error
            if cause is None:
                raise
            why = str(cause) or f"it had not finished after {seconds:g} s"
            raise CodeFailure("refused", f'"{reference}" could not be set up: {why}') from None

    async def _tear_down(self, worker: Worker, number: int, seconds: float) -> None:
        if worker.ready.pop(number, False) is None:
            request = {"role": "teardown", "function": self._adapters[number], "adapter": number}
            with suppress(WorkerLost):
                await worker.call(request, seconds)

    def _worker(self) -> Worker:
        with self._starting:
            if not self._current or self._current.retired or self._current.ended:
                self._current = self._start()
            return self._current

    def _free_worker(self) -> Worker:
        """Return one that runs no step. Checks and tools keep to the current worker."""
        for worker in self._workers:
            busy = worker.steps or worker.scratchpads or worker is self._current
            if not (busy or worker.retired or worker.ended):
                return worker
        return self._start()

    def _start(self) -> Worker:
        python, top = self.interpreter().path, repository_of(self.root) or self.root
        checkout = self.checkout or Checkout(top, top)
        settings = {
            "folders": [str(self.root), str(checkout.folder), str(checkout.working_tree)],
            "shared": [str(path) for path in checkout.shared],
            # A program or a conftest.py may have put its own folders there.
            "path": [str(Path(entry).absolute()) for entry in sys.path]
            * (python == sys.executable),
        }
        cwd = checkout.path(Path.cwd())
        environment = self.child_environment(os.environ)
        try:
            worker = Worker(python, settings, cwd if cwd.is_dir() else self.root, environment)
        except OSError as error:
            raise UsageError(f"it cannot be started: {error.strerror}.", python) from None
        worker.on_idle = partial(_end_if_idle, weakref.ref(self), worker)
        self._workers[:] = [*(other for other in self._workers if not other.ended), worker]
        return worker

    @cached_property
    def variables(self) -> dict[str, str]:
        """Those of the project's .env file."""
        return env_variables(self.root, self.checkout.folder if self.checkout else None)

    def child_environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return what a worker or command gets: `inherited`, .env, and the project's own Python."""
        # A prompt that is built from a set must come out the same in every run.
        seed = os.environ.get("PYTHONHASHSEED") or "0"
        environment = {"PYTHONHASHSEED": seed, **self.variables, **inherited}
        environment.pop("PYTHONOPTIMIZE", None)  # it would switch off the asserts in checks
        environment["PATH"] = self.program_path
        if checkout := self.checkout:
            given = environment.get("PYTHONPATH", "").split(os.pathsep)
            entries = [
                *(checkout.path(Path(p).absolute()) for p in given if p),
                *checkout.sources(self.root),
            ]
            environment["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(map(str, entries)))
        return self.guard.environment(environment)

    @cached_property
    def program_path(self) -> str:
        """PATH, with the project's virtual environment first if it has one."""
        python = Path(self.interpreter().path)
        is_own = str(python) != sys.executable and (python.parents[1] / "pyvenv.cfg").is_file()
        return os.pathsep.join([str(python.parent)] * is_own + os.get_exec_path())

    async def _end(self, worker: Worker) -> None:
        try:
            for number in list(self._adapters):
                with suppress(CodeFailure):
                    await self._tear_down(worker, number, _TEARDOWN_SECONDS)
        finally:
            if worker.is_idle:
                worker.close()
            del self._ending[worker]


def _end_if_idle(reference: "weakref.ref[ProjectCode]", worker: Worker) -> None:
    """A retired worker goes once its other calls have ended, and what hung in it with it."""
    if (code := reference()) and worker.is_idle and not worker.ended and worker not in code._ending:
        code._ending[worker] = asyncio.ensure_future(code._end(worker))


async def _once(worker: Worker, key: object, work: Callable[[], Awaitable[Any]]) -> None:
    if key not in worker.ready:
        worker.ready[key] = asyncio.ensure_future(work())
    if pending := worker.ready[key]:
        await asyncio.shield(pending)
        worker.ready[key] = None


def _unproven(failure: CodeFailure, others: int) -> CodeFailure:
    if not others or failure.kind == "timeout":
        return failure
    doubt = f"The {others:,} other calls that were running then ended well when run again alone."
    return CodeFailure(failure.kind, f"{failure}. {doubt}")


def _close_all(workers: list[Worker]) -> None:
    while workers:
        workers.pop().close()
