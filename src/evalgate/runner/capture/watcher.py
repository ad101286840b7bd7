"""Watches one try at a step, and has each of its model calls replayed, sent or refused."""

import asyncio
import base64
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePath
from time import monotonic

from evalgate.models import CallError, RunStopped
from evalgate.runner.capture.embeddings import EMBEDDINGS
from evalgate.runner.capture.external_faults import RECENT_SECONDS, ExternalFaults
from evalgate.runner.capture.live_call import BINARY_FRAMES, LiveCall
from evalgate.runner.capture.request import SeenRequest, asks_a_model, read_request
from evalgate.runner.capture.rewrite import cannot_swap, with_model, without_passages
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import TrialState
from evalgate.trials import Call, Fault
from evalgate.worker.capture.paid import host_of, is_paid
from evalgate.worker.capture.programs import PAYING_CURL
from evalgate.worker.capture.watch import Gap, Message
from evalgate.worker.capture.watched_call import OVER, refusal

_GRACE_SECONDS = 2.0  # for a step to end by itself once its calls are refused
_LONG_WAIT_SECONDS = 0.5  # after a step's answer


class StepWatcher:
    """The `Watcher` of a Python or command step. `finish` it, then read what it found."""

    def __init__(self, state: TrialState, prepared: PreparedStep) -> None:
        self._state, self._prepared = state, prepared
        self._capture, self.caller = state.services.capture, state.caller
        self._answer: Callable[[Message], None] | None = None
        self._live: dict[int, LiveCall] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._is_over = self.blocked_its_loop = False
        self._answered_at: float | None = None  # if its background work is then waited for
        self._awaited: list[str] = []  # the functions that were busy at that moment
        self._late: StepWatcher | None = None  # has the calls that come after the step's end
        self.clock, self.faults = StepClock(), ExternalFaults()
        self.recorded: dict[int, Call] = {}  # numbered as they were asked for
        self.embeddings: list[Call] = []  # counted, and never replayed or changed
        self.unseen: dict[str, bool] = {}  # whether each place is known to be a model's
        self.unwatched: set[tuple[Gap, str]] = set()  # what could have called a model unseen
        self.discarded: list[Call] = []  # paid for in a worker that was lost
        self.limit: asyncio.Timeout | None = None  # ends a step that can no longer count
        self.on_call: Callable[[], None] | None = None
        self.cause = ""  # of the step's crash, if that lies outside it: see `worker.blame`

    @property
    def calls(self) -> list[Call]:
        """The calls so far, in the order in which they were asked for."""
        return [self.recorded[number] for number in sorted(self.recorded)]

    def begin(self, answer: Callable[[Message], None]) -> None:
        """Start, and set aside what an earlier start in a lost worker had done."""
        if self._answer:
            self._drop_open_calls()
            self.discarded += self._capture.discard(self._state.job, self.calls + self.embeddings)
            self.recorded, self.embeddings, self.unseen, self.unwatched = {}, [], {}, set()
            self.clock, self.faults = StepClock(), ExternalFaults()
            self._answered_at = self._late = None
        self._answer = answer

    def receive(self, message: Message) -> None:
        """Take a message from `worker.capture`."""
        if message["event"] == "unseen":
            self.note_unseen(message["place"], is_model=message["is_model"])
        elif message["event"] == "unwatched":
            self.note_unwatched(message["name"], gap=message["gap"])
        elif message["event"] == "answered":
            self._answered_at, self._awaited = monotonic(), message["busy"]
            # Only whole names count here: under "*", late calls must still be noticed.
            trusted = self._prepared.step.trusted
            self.answer(0, {"watch": message["watch"], "trusted": list(trusted)})
        elif message.get("is_late"):
            self._pass_on_late(message)
        elif message["event"] == "request":
            try:
                self._request(message)
            except CallError as error:
                self.refuse(message["call"], error)
        elif call := self._live.get(message["call"]):
            call.receive(message)
            if self.clock.waiting:
                call.give_up_place()
        elif self._late:
            self._late.receive(message)

    def _pass_on_late(self, request: Message) -> None:
        """Nothing that becomes of such a call may touch the trial, so it has a watcher of its own.

        It is sent at once, like a blocking call: its process may end before it gives back a place.
        """
        if self._is_over and not any(gap in ("late", "running") for gap, _ in self.unwatched):
            self._capture.note("A model call came after its trial had ended. It is in no trial.")
            self._capture.calls_late.add(self._prepared)
        replay = self._state.job.replay
        if self._must_replay() or (replay and not replay.miss):  # the trial has not gone live
            self.answer(request["call"], OVER)
            return
        if not self._late:
            self._late = StepWatcher(self._state, self._prepared)
            self._late._answer, self._late._is_over = self._answer, True
        self._late.receive(request | {"is_late": False, "blocking": True})

    def held(self) -> float:
        """Return the seconds for which `StepClock` stood still, and those since it answered."""
        return self.clock.held() + (monotonic() - self._answered_at if self._answered_at else 0.0)

    def note_timeout(self) -> None:
        """The step ran out of time: note the replies that it was still waiting for."""
        now = monotonic()
        for call in self._live.values():
            waited = not call.is_open or now - call.last_wait < RECENT_SECONDS
            if call.sent_at and waited and not (call.task and self.blocked_its_loop):
                self.faults.left_waiting.append((call.sent_at, now))

    async def finish(self) -> None:
        """End the calls that are open. Any that the step's leftovers make later is only charged."""
        self._drop_open_calls()
        self._is_over = True
        waited = monotonic() - self._answered_at if self._answered_at else 0.0
        if waited > _LONG_WAIT_SECONDS and not self.unwatched:
            step = self._prepared.step
            for name in set(self._awaited) - {"", *step.trusted}:
                self._capture.note(
                    f'Step "{step.id}" was waited for after its answer, as {name} was busy. '
                    f'If that calls no model, `trusted: ["{name}"]` saves the wait.'
                )
        if running := [task for task in self._tasks if not task.done()]:
            await asyncio.wait(running)

    def _drop_open_calls(self) -> None:
        for call in list(self._live.values()):
            call.drop()
            self.answer(call.number, OVER)

    def _request(self, message: Message) -> None:
        number, url, body = message["call"], message["url"], message["body"]
        state = self._state
        asked = read_request(url, message["headers"], body, state.job.system.config)
        if not asked or (self._reads_before_sending() and not asked.is_readable):
            if self.note_unread(url, message["headers"], body):
                self._allow_unread(host_of(url), message["reads_model"])
            self.answer(number, {"do": "pass"})
            return
        if self.faults.stop:
            raise self.faults.stop
        if asked.protocol is EMBEDDINGS:
            self.note_unseen(host_of(url), is_model=False)
            self._send(message, asked, swapped=False)
            return
        if self.on_call:
            self.on_call()
        self.caller.before_call()
        request = asked if message["reads_model"] else self._with_asked_model(asked)
        if left_out := state.job.system.left_out.get(self._prepared.step.id):
            request = without_passages(request, left_out, state.job.system.config)
        if not self._is_over and (recorded := self._capture.recorded_reply(state, request)):
            self._replay(number, request, recorded)
            return
        if state.has_replayed and request.parsed.continues and not self._is_over:
            state.run_again = "live"  # the provider may have forgotten a replayed turn
            raise CallError(Fault("replay_miss", "a replayed conversation cannot go on live."))
        self._send(message, request, swapped=request is not asked)

    def _send(self, message: Message, request: SeenRequest, *, swapped: bool) -> None:
        call = LiveCall(self, message["call"], request, swapped=swapped)
        call.start(message["at"], blocking=message["blocking"])
        self._live[call.number] = call
        self._tasks += filter(None, [call.task])

    def _reads_before_sending(self) -> bool:
        """Only a budget, a replay or a change to the request depends on what it says."""
        job, step = self._state.job, self._prepared.step.id
        is_changed = step in job.system.swapped or step in job.system.left_out
        return bool(self.caller.budget or self.caller.replies or job.replay or is_changed)

    def _must_replay(self) -> bool:
        replay, replies = self._state.job.replay, self.caller.replies
        return bool((replies and replies.replay) or (replay and not replay.live))

    def _allow_unread(self, host: str, reads_model: bool) -> None:
        """Refuse a call in a protocol that we cannot read, if it must be replayed or changed."""
        job, step = self._state.job, self._prepared.step
        problem = f"it calls {host} through an API that evalgate does not read"
        if self._must_replay():
            raise CallError(Fault("replay_miss", f"the agent cannot be replayed: {problem}."))
        if step.id in job.system.swapped and not (reads_model or self._may_read_model()):
            raise cannot_swap(step.model or "", problem)

    def _may_read_model(self) -> bool:
        system, prepared = self._state.job.system, self._prepared
        return bool(prepared.argv) and self._capture.mentions(system, prepared, "EVALGATE_MODEL")

    def _with_asked_model(self, request: SeenRequest) -> SeenRequest:
        system, prepared, capture = self._state.job.system, self._prepared, self._capture
        if prepared.step.id not in system.swapped:
            return request
        self._state.services.settings_read.setdefault(system.variant, set()).add("model")
        if self._may_read_model():
            if request.model.id == prepared.step.model:
                capture.takes_model.add(prepared)
            if prepared in capture.takes_model:
                return request
        return with_model(request, prepared.step.model or "", system.config)

    def _replay(self, number: int, request: SeenRequest, recorded: Call) -> None:
        assert recorded.wire
        recorded.request, recorded.fields = request.parsed.request, request.fields
        self._state.has_replayed, self.recorded[number] = True, recorded
        self.faults.note_success(recorded)
        kind, text = recorded.wire.content_type, recorded.wire.body
        body = base64.b64decode(text) if kind == BINARY_FRAMES else text.encode()
        self.answer(number, {"do": "reply", "status": 200, "content_type": kind, "body": body})

    # What follows is for the step's live calls.

    def answer(self, number: int, message: Message) -> None:
        """Tell the step's side what to do about a call."""
        assert self._answer
        self._answer({"call": number, **message})

    def refuse(self, number: int, error: CallError) -> None:
        """Give a call an error in place of a reply, and stop the step."""
        self.stop(error)
        self.answer(number, refusal(error.fault.message))

    def stop(self, error: CallError) -> None:
        """Refuse every later call. Whatever the step makes of that, the trial ends in an error."""
        if isinstance(error, RunStopped):  # at once, as the step may take its time
            self._state.services.stopped = self._state.services.stopped or error
        if not self.faults.stop and self.limit and not self.limit.expired():
            self.limit.reschedule(asyncio.get_running_loop().time() + _GRACE_SECONDS)
        self.faults.stop = self.faults.stop or error

    def hold(self, call: LiveCall, since: float | None = None) -> None:
        """Stop the step's clock while a call waits, and see that it does not wait for its own."""
        self.clock.hold(call.number, since)
        for other in self._live.values():
            other.give_up_place()

    def forget(self, call: LiveCall) -> None:
        """Take no more messages about a call."""
        self.clock.release(call.number)
        self._live.pop(call.number, None)

    def note_unseen(self, place: str, *, is_model: bool) -> None:
        """Note a host or program that the step used, and that was not read."""
        self.unseen[place] = is_model or self.unseen.get(place, False)

    def note_unread(self, url: str, headers: Mapping[str, str], body: bytes) -> bool:
        """Note a request that no parser reads. Return whether it asks a model for a reply."""
        self.note_unseen(host_of(url), is_model=(is_model := asks_a_model(url, body)))
        if is_paid(url, headers.get("user-agent", "")):
            self.note_unwatched(host_of(url), gap="paid")
        return is_model

    def note_unwatched(self, *names: str, gap: Gap = "program") -> None:
        """Note what could hide model calls. The step may trust a program, function or host."""
        for name in names:
            if gap == "paid" and self._trusts_host(name):
                continue
            found = "paid" if name == PAYING_CURL else gap
            if found in ("paid", "late") or not self._trusts_program(name):
                self.unwatched.add((found, name))

    @property
    def trusts_unseen(self) -> bool:
        """Whether the step vouches for each place that was not read, and none is a model's."""
        for place, is_model in self.unseen.items():
            name = place.removeprefix("the program ")
            trusts = self._trusts_host if name == place else self._trusts_program
            if is_model or not trusts(name):
                return False
        return True

    def _trusts_program(self, name: str) -> bool:
        return any(fnmatchcase(name, PurePath(t).name) for t in self._prepared.step.trusted)

    def _trusts_host(self, place: str) -> bool:
        """A lone "*" is about programs."""
        patterns = (t for t in self._prepared.step.trusted if t != "*")
        return any(fnmatchcase(place, t) or fnmatchcase(place, f"{t}:*") for t in patterns)


class StepClock:
    """Stands still while any call of the step waits for the limiter, the budget or a retry."""

    def __init__(self) -> None:
        self._began = self._since = monotonic()
        self._held = 0.0
        self.waiting: set[int] = set()  # the calls' numbers

    def hold(self, number: int, since: float | None = None) -> None:
        """Start a call's wait, now or at an earlier moment of the monotonic clock."""
        if not self.waiting:
            self._since = max(self._since, since or monotonic())
        self.waiting.add(number)

    def release(self, number: int) -> None:
        """End a call's wait, if it has one."""
        if number in self.waiting:
            self._held, self._since = self.held(), monotonic()
            self.waiting.remove(number)

    def held(self) -> float:
        """Return the seconds for which it has stood still."""
        return self._held + (monotonic() - self._since if self.waiting else 0.0)

    def worked(self, until: float) -> float:
        """Return the step's own seconds, up to a recent moment of the monotonic clock."""
        return max(0.0, until - self._began - self.held())
