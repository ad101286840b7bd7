"""One worker's part of a run: the one executor, with the client's budget and saved replies."""

import asyncio
import pickle
import traceback
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import Any

from evalgate.base.errors import EvalgateError
from evalgate.base.redaction import redact
from evalgate.models import Caller, Replies, RunStopped
from evalgate.project.folder import Project
from evalgate.runner.cluster.channel import POLL_SECONDS, Message, WorkerChannel
from evalgate.runner.cluster.orders import Share, WorkerSetup
from evalgate.runner.executor import execute
from evalgate.runner.observer import Observer
from evalgate.runner.preparation import pace
from evalgate.runner.services import Services
from evalgate.runner.system import Job
from evalgate.trials import Call, Fault, Trial
from evalgate.trials.writer import trial_line

_UNHEARD_SECONDS = 3 * POLL_SECONDS
_UNHEARD = RunStopped(Fault("provider", "the client is not collecting trials"))


class WorkerSession(Observer):
    """All that it sends is redacted here, as only this machine knows its secrets."""

    def __init__(self, channel: WorkerChannel) -> None:
        self._channel = channel
        self._loop = asyncio.new_event_loop()
        self._shares: asyncio.Queue[Share] = asyncio.Queue()
        self._services: Services | None = None
        self._task: asyncio.Task[Any] | None = None

    def run(self, setup: bytes) -> None:
        """Serve the client in this thread until the session ends. Errors are sent to the client."""
        try:
            with closing(self._loop):
                self._task = self._loop.create_task(self._serve(pickle.loads(setup)))
                self._loop.run_until_complete(self._task)
        except asyncio.CancelledError:
            pass
        except EvalgateError as error:
            self._channel.tell("refused", redact(str(error)))
        except Exception:
            self._channel.tell("refused", redact(traceback.format_exc()))
        finally:
            self._channel.tell("closed")

    def take_order(self, message: Message) -> None:
        """Pass an order to the session's own thread. After its end, orders are dropped."""
        with suppress(RuntimeError):  # the session has ended
            self._loop.call_soon_threadsafe(self._obey, message)

    def _obey(self, message: Message) -> None:
        match message:
            case "share", share:
                self._shares.put_nowait(share)
            case "stop", stop if self._services:
                self._services.stopped = stop
            case ("close",) if self._task:
                self._task.cancel()

    def note(self, text: str) -> None:
        self._channel.tell("note", redact(text))

    async def _serve(self, setup: WorkerSetup) -> None:
        with setup.own_project() as project:
            await self._serve_project(setup, project)

    async def _serve_project(self, setup: WorkerSetup, project: Project) -> None:
        systems = {number: spec.build(project) for number, spec in setup.specs.items()}
        replay = setup.replies == "replay"
        caller = Caller(
            replies=None if setup.replies == "none" else _ClientsReplies(self._channel, replay),
            budget=_ClientsBudget(self._channel) if setup.budgeted else None,
            concurrency=setup.concurrency,
            note=self.note,
        )
        pace(caller, systems.values(), setup.calls_per_minute)
        answers = [project.root / name for name in setup.answers]
        async with Services(caller, self, project, answers) as services:
            self._services = services
            await services.prepare(systems.values())
            for name in setup.judges:
                caller.check(systems[0].judge_model(name))
            while True:
                self._channel.tell("idle")
                share = await self._shares.get()
                systems |= {number: each.build(project) for number, each in share.specs.items()}
                jobs = [Job(systems[number], case, repeat) for number, case, repeat in share.jobs]
                await execute(jobs, services, share.run, self._hand_in, setup.concurrency)
                if services.stopped is _UNHEARD:
                    services.stopped = None

    def _hand_in(self, trial: Trial) -> None:
        services = self._services
        assert services
        if (stop := services.stopped) and stop is not _UNHEARD:
            fault = Fault(stop.fault.kind, redact(stop.fault.message))
            self._channel.tell("stopped", RunStopped(fault, stop.exit_code))
        elif self._channel.silence > _UNHEARD_SECONDS:  # pay for nothing that no one would keep
            services.stopped = _UNHEARD
        self._channel.tell("trial", trial_line(trial))


class _ClientsBudget:
    def __init__(self, channel: WorkerChannel) -> None:
        self._channel = channel

    async def reserve(self, usd: float) -> float:
        asked = self._channel.ask("reserve", usd)
        try:
            granted: float | RunStopped = await asyncio.shield(asyncio.wrap_future(asked))
        except asyncio.CancelledError:
            asked.add_done_callback(self._give_back)
            raise
        if isinstance(granted, RunStopped):
            raise granted
        return granted

    async def settle(self, reserved: float, spent: float) -> None:
        self._channel.tell("settle", reserved, spent)

    def charge(self, usd: float, *, if_room: bool = False) -> None:
        if refusal := self._channel.ask("charge", (usd, if_room)).result():
            raise refusal

    def _give_back(self, asked: Future[Any]) -> None:
        if not asked.cancelled() and not isinstance(asked.result(), RunStopped):
            self._channel.tell("settle", asked.result(), 0.0)


class _ClientsReplies(Replies):
    """The client hands out each reply, so that no two workers take the same one."""

    def __init__(self, channel: WorkerChannel, replay: bool) -> None:
        super().__init__((), replay=replay)
        self._channel = channel

    def take(self, key: str, repeat: int, endpoint: str) -> Call | None:
        call: Call | None = self._channel.ask("take", (key, repeat, endpoint)).result()
        return call
