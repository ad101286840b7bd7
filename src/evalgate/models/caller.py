"""The one way to a model: recorded replies, then the budget, the limiter and a back end."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from msgspec.structs import replace

from evalgate.base.errors import UsageError
from evalgate.base.values import pluralize
from evalgate.models.backend import Backend, CallResult, open_backend
from evalgate.models.budget import Budget, LocalBudget
from evalgate.models.faults import CallError, RetryableError
from evalgate.models.model import Model
from evalgate.models.prices import cost_of, estimate_cost, worst_cost
from evalgate.models.prompt_cache import PromptCache
from evalgate.models.rejections import Rejections
from evalgate.models.replay import Replay, fields_of, obstacle_to
from evalgate.models.replies import Replies
from evalgate.models.retries import Endpoint
from evalgate.models.support import attachment_problem, require_access, require_settings
from evalgate.trials.calls import Call, Message, Reply, Request, ToolCall, Usage
from evalgate.trials.record import Fault

if TYPE_CHECKING:
    from evalgate.models.batches import Batches

Purpose = Literal["step", "judge", "proposer"]
_CEILING = 128
_CEILING_WITH_BUDGET = 32  # so that few trials are half done when the money runs out
_CEILING_WITH_BATCHES = 10_000
_CLI_PROCESSES = 4
_START, _START_FIRST_PARTY = 4, 16


class Caller:
    """Makes the calls of one run. Use it as an async context manager."""

    def __init__(
        self,
        *,
        replies: Replies | None = None,
        max_budget_usd: float | None = None,
        concurrency: int | None = None,
        batch_dir: Path | None = None,
        note: Callable[[str], None] = lambda text: None,
        budget: Budget | None = None,
    ) -> None:
        if budget is None and max_budget_usd is not None:
            budget = LocalBudget(max_budget_usd)
        self.replies, self.budget, self._note = replies, budget, note
        self._concurrency, self._batch_dir = concurrency, batch_dir
        self._prompt_cache = PromptCache(batched=batch_dir is not None)
        self.before_call: Callable[[], None] = lambda: None  # may refuse it with a CallError
        self._endpoints: dict[str, Endpoint] = {}
        self._backends: dict[tuple[str, str | None], Backend] = {}
        self._batches: dict[tuple[str, str | None], Batches] = {}
        self._rejections = Rejections()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, raised: object, *_: object) -> None:
        async with AsyncExitStack() as closing:
            for backend in self._backends.values():
                closing.push_async_callback(backend.close)
            for batches in self._batches.values():
                closing.push_async_callback(batches.close, finished=raised is None)

    @property
    def max_in_flight(self) -> int:
        """How many trials the executor should keep in flight."""
        if self._batch_dir:
            return _CEILING_WITH_BATCHES
        return self._concurrency or (_CEILING_WITH_BUDGET if self.budget else _CEILING)

    def check(self, model: Model, request: Request | None = None) -> None:
        """Raise `UsageError` for whatever would stop this call, without making it."""
        if self.replies and self.replies.replay:
            return
        require_access(model)
        if request:
            require_settings(model, request)
        if self._batch_dir and model.backend != "anthropic":
            message = f'--batch needs the Anthropic API, but "{model.name}" uses {model.backend}.'
            raise UsageError(f"{message} Leave out --batch, or change the model.", model.place)
        self.require_price(model)

    def require_price(self, model: Model) -> None:
        """Raise `UsageError` if there is a budget, and the model has no known price."""
        if self.budget and estimate_cost(model, 1, 1) is None:
            message = f'"{model.name}" has no known price, so a budget cannot hold.'
            raise UsageError(f'{message} Add one under "prices" in evalgate.yaml.', model.place)

    def warm_up(self, model: Model) -> None:
        """Load the back end before a step's clock runs, unless saved replies may spare it."""
        if not self.replies:
            self._backend(model)

    def pace(self, model: Model, calls_per_minute: float) -> None:
        """Space this model's calls evenly. Of several paces, the slowest holds."""
        self.endpoint(model).pace(model, 60 / calls_per_minute)

    async def converse(
        self,
        model: Model,
        request: Request,
        *,
        repeat: int,
        calls: list[Call],
        purpose: Purpose = "step",
        run_tool: Callable[[ToolCall], Awaitable[None]] | None = None,
        max_turns: int = 10,
        replay: Replay | None = None,
    ) -> Reply:
        """Call the model, and the tools that it asks for, until it has answered.

        Each call joins `calls` as it finishes, so those that were paid for survive an exception.
        """
        said_before_pause = ""
        for turn in range(1, max_turns + 1):
            call = await self._call(model, request, repeat, purpose, replay)
            calls.append(call)
            reply = call.reply or Reply()
            paused = reply.stop_reason == "pause_turn"
            if not (paused or (run_tool and reply.tool_calls and reply.stop_reason == "tool_use")):
                return replace(reply, text=said_before_pause + reply.text)
            if turn == max_turns:
                break
            said_before_pause = said_before_pause + reply.text if paused else ""
            added = [Message("assistant", reply.text, reply.tool_calls, blocks=reply.blocks)]
            if run_tool:
                added += [await _tool_result(asked, run_tool) for asked in reply.tool_calls]
            request = replace(request, messages=[*request.messages, *added])
        message = f"the model was still calling tools after {pluralize(max_turns, 'turn')}."
        raise CallError(
            Fault("tool_loop", f"{message} Raise max_turns if it needs more."), "failed"
        )

    async def _call(
        self, model: Model, request: Request, repeat: int, purpose: Purpose, replay: Replay | None
    ) -> Call:
        self.before_call()
        key = model.request_key(request)
        if replay:
            fields, obstacle = partial(fields_of, model.id, request), obstacle_to(model, request)
            judges = purpose == "judge"
            if found := replay.take(
                key, model.endpoint, fields, obstacle=obstacle, is_judge=judges
            ):
                found.request = request
                return found
            if not replay.live:
                raise CallError(Fault("replay_miss", "no recorded reply fits this request."))
        if self.replies:
            if recorded := self.replies.take(key, repeat, model.endpoint):
                recorded.request, recorded.purpose = request, purpose
                return recorded
            if self.replies.replay:
                raise CallError(Fault("replay_miss", _replay_miss(model, repeat)))
        if problem := attachment_problem(model, request):
            raise CallError(Fault("provider", f'model "{model.name}" {problem}'))
        send = partial(self._send, model, request, f"{key}-{repeat}", purpose)
        outcome = await self._prompt_cache.send(model, request, send)
        return Call(
            id=outcome.id or os.urandom(8).hex(),
            backend=model.backend,
            model=model.id,
            usage=outcome.usage,
            purpose=purpose,
            key=key,
            endpoint=model.endpoint,
            request=request,
            reply=outcome.reply,
            seconds=round(outcome.seconds, 4),
            list_cost_usd=self._list_cost(model, outcome),
        )

    def _list_cost(self, model: Model, outcome: CallResult) -> float | None:
        usage = outcome.usage
        if not (self._batch_dir or usage.cache_read_tokens or usage.cache_write_tokens):
            return None
        uncached = Usage(usage.input_tokens, usage.output_tokens)
        return cost_of(model, uncached, searches=outcome.searches, batch=False)

    async def _send(
        self, model: Model, request: Request, name: str, purpose: Purpose, cache_prefix: bool
    ) -> CallResult:
        backend, endpoint = self._backend(model), self.endpoint(model)
        if self._batch_dir:
            batches = self._batches_of(model, self._batch_dir)
            send = partial(batches.send, model, request, name, cache_prefix)
            started = time.monotonic()
            outcome = await self._paying(model, request, send)
            outcome.seconds = time.monotonic() - started
            return outcome

        async def timed(sent: Request) -> CallResult:
            started = time.monotonic()
            try:
                async with asyncio.timeout(model.timeout):
                    outcome = await backend.send(model, sent, cache_prefix=cache_prefix)
            except TimeoutError:
                raise RetryableError("timeout", f"timed out after {model.timeout:g} s") from None
            outcome.seconds = time.monotonic() - started
            return outcome

        def paying(sent: Request) -> Awaitable[CallResult]:
            return self._paying(model, sent, partial(timed, sent))

        urgent = purpose == "judge" or len(request.messages) > 1
        attempt = partial(self._rejections.watch, model, request, paying)
        return await endpoint.call(model, attempt, urgent=urgent)

    async def _paying(
        self, model: Model, request: Request, send: Callable[[], Awaitable[CallResult]]
    ) -> CallResult:
        """Price one try. Under a budget, a try of unknown cost counts as its worst case."""
        batch = self._batch_dir is not None
        spent = reserved = 0.0
        if self.budget:
            self.check(model)
            worst = worst_cost(model, request, batch=batch) or 0.0
            spent = reserved = await self.budget.reserve(worst)
        try:
            outcome = await send()
            usage = outcome.usage
            if usage.cost_usd is None or model.price:
                usage.cost_usd = cost_of(model, usage, searches=outcome.searches, batch=batch)
            spent = reserved if usage.cost_usd is None else usage.cost_usd
            return outcome
        except (RetryableError, CallError) as problem:
            spent = (
                reserved if isinstance(problem, RetryableError) and problem.may_be_billed else 0.0
            )
            raise
        finally:
            if self.budget:
                await self.budget.settle(reserved, spent)

    def _backend(self, model: Model) -> Backend:
        name = (model.endpoint, model.key_env)
        if name not in self._backends:
            self.check(model)
            self._backends[name] = open_backend(model)
            estimate_cost(model, 1, 1)  # loading prices later would stall the calls in flight
        return self._backends[name]

    def endpoint(self, model: Model, start: int = _START) -> Endpoint:
        """Return a model's server. One that is not a maker's own takes `start` calls at first."""
        if model.endpoint not in self._endpoints:
            start, ceiling = _START_FIRST_PARTY if model.is_first_party else start, _CEILING
            if model.backend == "claude-cli":
                start = ceiling = _CLI_PROCESSES
            if self._concurrency:
                start = ceiling = self._concurrency
            self._endpoints[model.endpoint] = Endpoint(start, ceiling, self._note)
        return self._endpoints[model.endpoint]

    def _batches_of(self, model: Model, folder: Path) -> "Batches":
        from evalgate.models.batches import Batches

        name = (model.endpoint, model.key_env)
        if name not in self._batches:
            self._batches[name] = Batches(model, self.endpoint(model), folder, self._note)
        return self._batches[name]


async def _tool_result(asked: ToolCall, run_tool: Callable[[ToolCall], Awaitable[None]]) -> Message:
    ran = replace(asked)  # the recorded reply stays as the model gave it
    await run_tool(ran)
    return Message("tool", ran.result or "", tool_call_id=asked.id, is_error=ran.is_error)


def _replay_miss(model: Model, repeat: int) -> str:
    return (
        f'the recording has no reply from "{model.id}" to this request (repeat {repeat}). '
        "A prompt, case or setting has changed: use --reuse to call for what is new."
    )
