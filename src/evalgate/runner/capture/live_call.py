"""One seen call that goes to its provider, under the run's limiter, retries and budget."""

import asyncio
import base64
import os
import re
from collections.abc import Mapping
from time import monotonic
from typing import TYPE_CHECKING, Literal

from evalgate.base.errors import UsageError
from evalgate.base.exit_codes import BAD_USAGE
from evalgate.base.values import as_value
from evalgate.models import CallError, RunStopped
from evalgate.models.backend import CallResult, result_of
from evalgate.models.faults import RetryableError, provider_error, quoted
from evalgate.models.prices import cost_of, estimate_cost, worst_cost
from evalgate.models.protocols import ParsedReply
from evalgate.runner.capture.embeddings import EMBEDDINGS
from evalgate.runner.capture.request import SeenRequest
from evalgate.trials import Call, Fault, Usage, no_usage
from evalgate.trials.calls import Wire
from evalgate.worker.capture.paid import host_of
from evalgate.worker.capture.watch import Message

if TYPE_CHECKING:
    from evalgate.runner.capture.watcher import StepWatcher

BINARY_FRAMES = "application/vnd.amazon.eventstream"
# A provider's own tools whose charges are in no token count
_CHARGED_APART = ("image_generation", "code_interpreter", "file_search")
# In a reply's usage: tokens of sound, or of a picture that was made, which cost more than text
_DEARER_TOKENS = re.compile(
    rb'"(audio_tokens":\s*[1-9]|modality":\s*"AUDIO"|candidatesTokensDetails":[^\]]*"IMAGE")'
)
_START_WINDOW = 16  # as many as the agent's trials would have sent without us
_NOTICEABLE_SECONDS = 0.1
_SENDING_SECONDS = 0.01  # in which the agent has the processor to itself


def _has_other_charges(parsed: ParsedReply, body: bytes) -> bool:
    """Whether a model's listed price for text would leave out part of what a call cost."""
    uses_a_tool = any(tool.name in _CHARGED_APART for tool in parsed.reply.provider_calls)
    return uses_a_tool or bool(_DEARER_TOKENS.search(body))


class LiveCall:
    """Answers the messages about one call, and gives the watcher its record and its faults.

    A provider's refusal is tried again without the agent knowing. A fault in a reply that has
    begun cannot be, as the agent has read part of it.
    """

    def __init__(
        self, watcher: "StepWatcher", number: int, request: SeenRequest, *, swapped: bool
    ) -> None:
        self._watcher, self.number, self._request = watcher, number, request
        self._caller, self._model = watcher.caller, request.model
        self._go: Message = {"do": "send"}
        if swapped:
            self._go |= {"url": request.url, "body": request.body}
        self.task: asyncio.Task[None] | None = None  # none for a call that blocks an event loop
        self.is_open = False
        self.sent_at: float | None = None  # of the try under way
        self.last_wait = 0.0  # when the agent was last known to wait for more of the reply
        self._asked_at, self._has_failed = monotonic(), False
        self._outcome: asyncio.Future[CallResult | RetryableError | None] | None = None
        self._worst = self._prepaid = self._spent = 0.0
        self._status, self._headers = 200, dict[str, str]()

    def start(self, asked_at: float, *, blocking: bool) -> None:
        """Send it when its turn comes, or now if it blocks an event loop. Raises `RunStopped`."""
        estimate_cost(self._model, 1, 1)  # prices are slow to load, so it is done off the clock
        if budget := self._caller.budget:
            try:
                self._caller.require_price(self._model)
            except UsageError as error:
                raise RunStopped(Fault("budget", str(error)), BAD_USAGE) from None
            self._worst = worst_cost(self._model, self._request.parsed.request, batch=False) or 0.0
            if blocking:
                budget.charge(self._worst, if_room=True)
                self._prepaid = self._worst
        self._watcher.hold(self, since=asked_at)
        if blocking:
            self._send()
        else:
            self.task = asyncio.create_task(self._call_in_turn())

    def give_up_place(self) -> None:
        """Count as paid in full for now. The agent may not read on until another call has gone."""
        if self.is_open and self._outcome and not self._outcome.done():
            self._prepaid = self._spent
            self._outcome.set_result(None)

    def receive(self, message: Message) -> None:
        """Take the next message about this call."""
        match message["event"]:
            case "opened":
                self.is_open = True
                self._status, self._headers = message["status"], message["headers"]
            case "waiting":
                self.last_wait = monotonic()
            case "failed":
                problem = quoted(self._model, message["problem"])
                self._try_failed(RetryableError(message["cause"], problem))
            case "refused":
                said = message["body"].decode(errors="replace")
                self._refused(message["status"], message["headers"], said)
            case "end":
                self._end(message)

    def drop(self) -> None:
        """End a call whose step has gone without a word. If it was sent, it is charged."""
        self._end({"how": "left", "body": b"", "was_sent": True, "was_waiting": False})

    async def _call_in_turn(self) -> None:
        endpoint = self._caller.endpoint(self._model, _START_WINDOW)
        try:
            await endpoint.call(self._model, self._try, urgent=bool(self._watcher.recorded))
        except CallError as error:
            self._watcher.forget(self)
            self._watcher.refuse(self.number, error)

    async def _try(self) -> CallResult | None:
        budget = self._caller.budget
        reserved = self._spent = await budget.reserve(self._worst) if budget else 0.0
        self._outcome = asyncio.get_running_loop().create_future()
        self._send()
        try:
            outcome = await self._outcome
        finally:
            if budget:
                await budget.settle(reserved, self._spent)
        if isinstance(outcome, RetryableError):
            raise outcome
        return outcome

    def _send(self) -> None:
        self._watcher.clock.release(self.number)
        self.sent_at = monotonic()
        self._watcher.answer(self.number, self._go)
        # Read the request while the provider works, and not when the agent's next call is due.
        asyncio.get_running_loop().call_later(_SENDING_SECONDS, lambda: self._request.key)

    def _settle(self, usd: float | None, outcome: CallResult | RetryableError | None) -> None:
        """End the try under way. One of unknown cost counts as its worst case."""
        spent, self.sent_at = self._worst if usd is None else usd, None
        if self._outcome and not self._outcome.done():
            self._spent = spent
            self._outcome.set_result(outcome)
        elif self._caller.budget:
            self._caller.budget.charge(spent - self._prepaid)

    def _try_failed(self, error: RetryableError) -> None:
        self._has_failed = True
        if self.task:
            self._watcher.hold(self, since=self.sent_at)
        self._settle(None if error.may_be_billed else 0.0, error)
        if not self.task:
            self._watcher.faults.by_request[self._request.key] = self._fault(error)
            self._deliver()

    def _fault(self, error: RetryableError) -> Fault:
        kind = error.cause if error.cause in ("rate_limit", "timeout") else "provider"
        return Fault(kind, f'the agent\'s call to "{self._model.id}" failed ({error})')

    def _refused(self, status: int, headers: Mapping[str, str], body: str) -> None:
        error = provider_error(self._model, status, body, headers)
        if isinstance(error, RetryableError):
            self._try_failed(error)
            return
        if isinstance(error, RunStopped) and error.fault.kind == "auth":
            said = f"HTTP {status}: {quoted(self._model, body)}"
            problem = f"{self._model.address} denied the agent access ({said})."
            error = RunStopped(Fault("auth", f"{problem} Check the key that it uses."), BAD_USAGE)
        self._note_rejection(error, status)
        self._record(ParsedReply(usage=no_usage()), "error")
        self._settle(0.0, None)
        self._deliver()

    def _note_rejection(self, error: CallError, status: int) -> None:
        """Any other rejection is of the agent's own request, and the agent's to deal with."""
        if isinstance(error, RunStopped) and status in (404, 405):
            self._watcher.faults.not_found = error
        elif isinstance(error, RunStopped):
            self._watcher.stop(error)
        elif status in (408, 409) or status >= 500:
            self._watcher.faults.by_request[self._request.key] = error.fault

    def _deliver(self) -> None:
        self._watcher.forget(self)
        self._watcher.answer(self.number, {"do": "deliver"})

    def _end(self, message: Message) -> None:
        faults, request = self._watcher.faults, self._request
        self._watcher.forget(self)
        if self.sent_at is None:
            assert self.task
            self.task.cancel()
            delayed = self._has_failed or monotonic() - self._asked_at > _NOTICEABLE_SECONDS
            faults.left_while_held |= delayed and message.get("was_cancelled", False)
            return
        if not message["was_sent"] or 300 <= self._status < 400:  # a redirect is another call
            self._settle(0.0, None)
            return
        body = message["body"]
        parsed = request.protocol.read_reply(body, turn=len(request.parsed.request.messages))
        usage, result = parsed.usage, None
        if self._model.price or (usage.cost_usd is None and not _has_other_charges(parsed, body)):
            usage.cost_usd = cost_of(self._model, usage, searches=parsed.searches)
        if parsed.whole:
            call = self._record(parsed, "whole", body)
            faults.note_success(call)
            result = CallResult(parsed.reply, usage, parsed.searches, self._headers, call.seconds)
        else:
            call = self._record(parsed, "error" if parsed.error else "partial")
            if parsed.error or message["how"] != "left":
                self._note_bad_reply(call, parsed, message)
            elif message["was_waiting"]:
                faults.left_waiting.append((self.sent_at, monotonic()))
        self._settle(usage.cost_usd, result)

    def _note_bad_reply(self, call: Call, parsed: ParsedReply, end: Message) -> None:
        watcher, said = self._watcher, end["body"].decode(errors="replace")
        try:
            result_of(self._model, parsed, end["problem"] or said)
        except CallError as error:
            self._note_rejection(error, self._status)
        except RetryableError as error:
            if not parsed.error and isinstance(as_value(said), dict):
                watcher.faults.unreadable = self._fault(error)
                watcher.note_unseen(host_of(self._request.url), is_model=True)
            else:
                call.purpose = "discarded"
                watcher.faults.by_request[call.key] = self._fault(error)

    def _record(
        self, parsed: ParsedReply, status: Literal["whole", "partial", "error"], body: bytes = b""
    ) -> Call:
        assert self.sent_at is not None
        request, model, usage = self._request, self._model, parsed.usage
        kind = self._headers.get("content-type", "application/json") if body else ""
        text = (base64.b64encode(body) if kind == BINARY_FRAMES else body).decode(errors="replace")
        asked, offset = request.parsed, round(self._watcher.clock.worked(self.sent_at), 4)
        call = Call(
            os.urandom(8).hex(),
            model.backend,
            model.id or parsed.model,
            usage,
            key=request.key,
            endpoint=model.endpoint,
            request=asked.request,
            reply=None if status == "error" else parsed.reply,
            seconds=round(monotonic() - self.sent_at, 4),
            fields=request.fields,
            wire=Wire(
                host_of(request.url), text, kind, status, asked.stored, asked.continues, offset
            ),
        )
        if usage.cost_usd is not None and (usage.cache_read_tokens or usage.cache_write_tokens):
            uncached = Usage(usage.input_tokens, usage.output_tokens)
            call.list_cost_usd = cost_of(model, uncached, searches=parsed.searches)
        if request.protocol is EMBEDDINGS:
            call.request = call.reply = call.wire = None
            self._watcher.embeddings.append(call)
        elif request.is_readable:
            self._watcher.recorded[self.number] = call
        else:
            self._watcher.note_unread(request.url, request.headers, request.body)
        return call
