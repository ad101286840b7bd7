"""The one retry loop for model calls: back-off, rate limits, and when to give up on a server."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from evalgate.models.backend import CallResult
from evalgate.models.faults import CallError, RetryableError, RunStopped
from evalgate.models.limiter import Limiter
from evalgate.models.model import Model
from evalgate.trials.record import Fault

FIRST_WAIT = 0.25  # seconds; it doubles with each retry
LONGEST_WAIT = 180.0  # of being refused, with no call getting through
_TRIES = {"server": 6, "unreachable": 6, "damaged": 3, "timeout": 2, "rate_limit": 30}
_TRIES_IF_NEVER_REACHED = 3
_MOST_PAUSES = 9  # in a row; together they outlast a limit counted by the minute
_MOST_LOST_CALLS, _MOST_TIMED_OUT_CALLS = 20, 4  # in a row
_QUEUED = 3  # times slower than the model at its best
# Headers that state a limit for each minute and what is left of it, by what they count.
_LIMIT_HEADERS = {
    "requests": ("anthropic-ratelimit-requests-{}", "x-ratelimit-{}-requests"),
    "tokens": ("anthropic-ratelimit-tokens-{}", "x-ratelimit-{}-tokens"),
    "input": ("anthropic-ratelimit-input-tokens-{}",),
    "output": ("anthropic-ratelimit-output-tokens-{}",),
}

T = TypeVar("T")


class Endpoint:
    """Admits and retries the calls to one server. Once it gives up, every call is stopped."""

    def __init__(self, start: int, ceiling: int, note: Callable[[str], None]) -> None:
        self._limiter = Limiter(start, ceiling)
        self._note = note
        self._stop: RunStopped | None = None
        self._stopped = asyncio.Event()
        self._successes = 0
        self._pauses: list[float] = []  # since the last success
        self._lost_calls = 0  # since the last success
        self._best_speed: dict[str, float] = {}  # seconds for a token, by model
        self._gaps: dict[str, float] = {}  # that the user asked for, by model
        self._next_starts: dict[str, float] = {}

    def pace(self, model: Model, gap: float) -> None:
        """Start this model's calls at least `gap` seconds apart."""
        self._gaps[model.id] = max(gap, self._gaps.get(model.id, 0.0))

    async def call(
        self, model: Model, attempt: Callable[[], Awaitable[T]], *, urgent: bool = False
    ) -> T:
        """Make `attempt` until it succeeds or the retries run out. Raises `CallError`."""
        failures: Counter[str] = Counter()
        successes_before = self._successes
        while True:
            if gap := self._gaps.get(model.id):
                start = max(time.monotonic(), self._next_starts.get(model.id, 0.0))
                self._next_starts[model.id] = start + gap
                await self._sleep(start - time.monotonic())
            self._raise_if_stopped()
            number = await self._limiter.acquire(urgent=urgent or bool(failures))
            in_flight = self._limiter.in_flight
            try:
                self._raise_if_stopped()
                try:
                    result = await attempt()
                except RetryableError as failure:
                    failures[failure.cause] += 1
                    tries = failures[failure.cause]
                    self._give_up_if_due(model, failure, tries, self._successes > successes_before)
                    wait = self._slow_down(model, failure, tries, number)
                else:
                    self._succeeded(model, result, in_flight)
                    return result
            except RunStopped as stop:
                if stop.fault.kind != "budget":  # a cheaper call may still fit
                    self._stop = self._stop or stop
                    self._stopped.set()
                    self._limiter.let_all_in()
                raise
            finally:
                self._limiter.release()
            await self._sleep(wait)

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopped.wait()

    def _raise_if_stopped(self) -> None:
        if self._stop:
            raise RunStopped(self._stop.fault, self._stop.exit_code)

    def _give_up_if_due(
        self, model: Model, failure: RetryableError, tries: int, alive: bool
    ) -> None:
        kind = failure.cause if failure.cause in ("rate_limit", "timeout") else "provider"
        if (asked := failure.retry_after or 0) > LONGEST_WAIT:
            message = f"{model.address} asks for a wait of {asked:,.0f} s ({failure}). Try later."
            raise RunStopped(Fault(kind, message))
        unreachable = failure.cause == "unreachable"
        never_reached = unreachable and not self._successes
        if tries < (_TRIES_IF_NEVER_REACHED if never_reached else _TRIES[failure.cause]):
            return
        if unreachable and not alive:
            message = f"cannot reach {model.address} ({failure}). Check that the server is up."
            raise RunStopped(Fault(kind, message))
        self._lost_calls += 1
        if self._lost_calls >= (_MOST_TIMED_OUT_CALLS if kind == "timeout" else _MOST_LOST_CALLS):
            message = f"{model.address} failed {self._lost_calls} calls in a row ({failure})."
            raise RunStopped(Fault(kind, f"{message} Try later."))
        raise CallError(Fault(kind, f'"{model.name}" gave no reply in {tries} tries ({failure})'))

    def _slow_down(self, model: Model, failure: RetryableError, tries: int, number: int) -> float:
        """Tell the limiter, and return how long this call should wait."""
        asked = failure.retry_after
        if failure.cause == "timeout":
            self._limiter.timed_out()
        elif failure.cause == "rate_limit":
            is_overload = self._limiter.refused(number)
            if is_overload and self._limiter.in_flight == 1:
                return self._pause(model, failure)
        return retry_wait(tries) if asked is None else asked

    def _pause(self, model: Model, failure: RetryableError) -> float:
        seconds = max(failure.retry_after or 0, FIRST_WAIT * 2.0 ** len(self._pauses))
        if len(self._pauses) >= _MOST_PAUSES or sum(self._pauses) + seconds > LONGEST_WAIT:
            message = f"{model.address} keeps refusing calls for its rate limit ({failure})."
            raise RunStopped(Fault("rate_limit", f"{message} Try later."))
        self._pauses.append(seconds)
        self._limiter.pause(seconds)
        if seconds >= 10:
            self._note(f"Rate limit at {model.address}: waiting {seconds:.0f} s.")
        return seconds

    def _succeeded(self, model: Model, result: object, in_flight: int) -> None:
        self._successes += 1
        self._lost_calls = 0
        self._pauses.clear()
        if isinstance(result, CallResult):
            self._limiter.stated_gap = _stated_gap(result, self._limiter.window)
            if not model.is_first_party and self._was_queued(model, result, in_flight):
                self._limiter.queued()
                return
            if not model.is_first_party and _near_timeout(model, result):
                return
        self._limiter.succeeded()

    def _was_queued(self, model: Model, outcome: CallResult, in_flight: int) -> bool:
        """Small servers refuse nothing: their calls just take longer, until they time out."""
        usage = outcome.usage
        written = usage.output_tokens or len(outcome.reply.text) // 4
        speed = outcome.seconds / (10 + written + (usage.input_tokens or 0) / 50)
        best = self._best_speed[model.id] = min(speed, self._best_speed.get(model.id, speed))
        # A queue slows calls in step with their number, which mere noise does not.
        slowdown = _QUEUED if _near_timeout(model, outcome) else max(_QUEUED, in_flight / 4)
        if speed < best * slowdown or outcome.seconds < model.timeout / 300:
            return False
        if in_flight == 1:  # slow with nothing ahead of it: the server itself has slowed
            self._best_speed[model.id] = speed
        return in_flight > 1


def retry_wait(tries: int) -> float:
    """Return the seconds to wait after so many tries, where the server asked for no wait."""
    return FIRST_WAIT * 2.0 ** min(tries - 1, 5) * random.uniform(0.75, 1)


def _near_timeout(model: Model, outcome: CallResult) -> bool:
    return outcome.seconds > model.timeout / 4


def _stated_gap(outcome: CallResult, window: int) -> float:
    """Once a stated allowance would not cover another round, go no faster than it refills."""
    if not outcome.limits:
        return 0.0
    usage = outcome.usage
    read, written = (usage.input_tokens or 0) - usage.cache_read_tokens, usage.output_tokens or 0
    used = {"requests": 1, "tokens": read + written, "input": read, "output": written}
    gap = 0.0
    for counted, names in _LIMIT_HEADERS.items():
        for name in names:
            with suppress(KeyError, ValueError, ZeroDivisionError):
                limit, left = (int(outcome.limits[name.format(n)]) for n in ("limit", "remaining"))
                if left < used[counted] * window:
                    gap = max(gap, 60 * used[counted] / limit)
    return min(gap, 60.0)
