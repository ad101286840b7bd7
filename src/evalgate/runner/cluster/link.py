"""The client's end of the line to one worker, and the account of what that worker holds."""

import asyncio
import pickle
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import msgspec

from evalgate.base.errors import UsageError
from evalgate.models import Replies, RunStopped
from evalgate.models.budget import Budget
from evalgate.runner.cluster import channel
from evalgate.runner.cluster.channel import Message
from evalgate.trials import Call, Trial

Lookup = tuple[str, int, str]  # a request's key, the repeat and the endpoint
_CLOSING_SECONDS = 10
_decode_trial = msgspec.json.Decoder(Trial).decode


@dataclass
class SharedResources:
    """What all workers draw on."""

    budget: Budget | None
    replies: Replies | None
    note: Callable[[str], None]
    stop: Callable[[RunStopped], None]
    handed_back: dict[Lookup, list[Call]] = field(default_factory=dict)  # by lost workers

    def take(self, lookup: Lookup) -> Call | None:
        """Return a recorded reply, first one that a worker handed back. None if there is none."""
        if calls := self.handed_back.get(lookup):
            return calls.pop()
        return self.replies.take(*lookup) if self.replies else None


class WorkerLink:
    """The client's connection to one worker."""

    def __init__(self, client: Any, address: str, shared: SharedResources) -> None:
        self.address = address
        self.lost = False
        self.systems: set[int] = set()  # those that the worker has built
        self._client, self._shared, self._token = client, shared, secrets.token_hex(8)
        self._outgoing: asyncio.Queue[Message] = asyncio.Queue()
        self._results: asyncio.Queue[Trial | UsageError | None] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()
        self._reserved: list[float] = []
        self._lent: dict[str, tuple[Lookup, Call]] = {}
        self._gone = asyncio.Event()

    def open(self, setup: bytes) -> None:
        """Start the worker's session, and listen to it in the background."""
        self._start(self._listen(setup))

    def send(self, *message: Any) -> None:
        """Queue a message for the worker."""
        self._outgoing.put_nowait(message)

    async def next_trial(self) -> Trial | None:
        """Return None once the worker is idle or lost."""
        if self.lost and self._results.empty():
            return None
        result = await self._results.get()
        if isinstance(result, UsageError):
            raise result
        return result

    async def close(self) -> None:
        """Give the worker time to tear down, then hang up."""
        self.send("close")
        try:
            await asyncio.wait_for(self._gone.wait(), _CLOSING_SECONDS)
        except TimeoutError:
            await self.give_up()

    async def give_up(self) -> None:
        """Hear no more from the worker. Its calls in flight may be billed, so count in full."""
        if self.lost:
            return
        self.lost = True
        for task in self._tasks - {asyncio.current_task()}:
            task.cancel()
        while self._reserved and self._shared.budget:
            usd = self._reserved.pop()
            await self._shared.budget.settle(usd, usd)
        for lookup, call in self._lent.values():
            self._shared.handed_back.setdefault(lookup, []).append(call)
        self._results.put_nowait(None)
        self._gone.set()

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _call(self, function: Callable[..., Any], *arguments: bytes) -> Any:
        answers = await self._client.run(function, self._token, *arguments, workers=[self.address])
        return answers[self.address]

    async def _listen(self, setup: bytes) -> None:
        try:
            await self._call(channel.open_line, setup)
            self._start(self._speak())
            while not self.lost:
                for message in pickle.loads(await self._call(channel.collect)):
                    await self._hear(message)
        except Exception as error:
            await self._fail(error)

    async def _speak(self) -> None:
        try:
            while True:
                messages = [await self._outgoing.get()]
                messages += [self._outgoing.get_nowait() for _ in range(self._outgoing.qsize())]
                await self._call(channel.deliver, pickle.dumps(messages))
        except Exception as error:
            await self._fail(error)

    async def _fail(self, error: Exception) -> None:
        if isinstance(error, ImportError):
            self._refuse(f"{error}. Install the same evalgate and packages there.")
        elif not isinstance(error, OSError | KeyError):  # those are a dead or restarted worker
            self._refuse(f"{type(error).__name__}: {error}")
        await self.give_up()

    def _refuse(self, problem: str) -> None:
        self._results.put_nowait(UsageError(problem, f"worker {self.address}"))

    async def _hear(self, message: Message) -> None:
        shared = self._shared
        match message:
            case "trial", line:
                trial = _decode_trial(line)
                for call in trial.all_calls() if self._lent else ():
                    self._lent.pop(call.id, None)
                self._results.put_nowait(trial)
            case "take", number, lookup:
                if taken := shared.take(lookup):
                    self._lent[taken.id] = lookup, taken
                self.send("answer", number, taken)
            case "reserve", number, usd:
                self._start(self._reserve(number, usd))
            case "charge", number, (usd, if_room) if shared.budget:
                try:
                    shared.budget.charge(usd, if_room=if_room)
                    self.send("answer", number, None)
                except RunStopped as refusal:
                    self.send("answer", number, refusal)
            case "settle", reserved, spent if shared.budget:
                self._reserved.remove(reserved)
                await shared.budget.settle(reserved, spent)
            case "stopped", stop:
                shared.stop(stop)
            case "note", text:
                shared.note(f"worker {self.address}: {text}")
            case "refused", problem:
                self._refuse(problem)
            case ("idle",):
                self._results.put_nowait(None)
            case ("closed",):
                await self.give_up()

    async def _reserve(self, number: int, usd: float) -> None:
        assert self._shared.budget
        try:
            granted = await self._shared.budget.reserve(usd)
        except RunStopped as stop:
            self.send("answer", number, stop)
        else:
            self._reserved.append(granted)
            self.send("answer", number, granted)
