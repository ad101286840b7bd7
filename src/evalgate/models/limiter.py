"""Finds how many calls an endpoint takes at once, and how often."""

import asyncio
import time
from collections import deque

_PROBE_ROUNDS = 4  # full rounds of successes between a refusal and the next try at more
_LONGEST_LEARNED_GAP = 2.0
_USELESS_CUTS = 3  # before the load is raised again, to see whether it is the cause at all
_RECENT_CALLS, _MOST_REFUSED = 32, 24
_BY_CHANCE = 6  # more of the recent calls may be refused than their usual share


class Limiter:
    """A window of calls in flight, and a least gap between their starts.

    The window doubles each round until the first refusal. A refusal cuts it to the calls that the
    server did accept, which is its capacity; from there it probes upwards, slowly at first.

    Some servers refuse a share of calls at any load, and slowing down for those has no end. So if
    cuts do not stop the refusals, it speeds up again, until that makes their share grow.
    """

    def __init__(self, start: int, ceiling: int) -> None:
        self.window = start
        self.in_flight = 0
        self.stated_gap = 0.0  # what rate-limit headers ask for
        self._ceiling = ceiling
        self._learned_gap = 0.0  # from how many calls fitted between two pauses
        self._successes_needed = 1  # successes for each step up
        self._streak = 0
        self._backlog = 0  # calls waiting when the streak began
        self._next_start = 0.0
        self._resumed: float | None = None
        self._since_pause = 0
        self._cut_to = self._cut_at = 0  # the window after the last cut, and the calls before it
        self._has_succeeded = False  # since the last refusal
        self._useless_cuts, self._most_useless_cuts = 0, _USELESS_CUTS
        self._started = self._successes = self._refusals = 0  # refusals in a row count once
        self._tolerated: list[int] | None = None  # `_started` at each recent refusal
        self._most_tolerated = 0.0
        self._waiting: deque[asyncio.Future[int]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self, *, urgent: bool) -> int:
        """Wait for a place, and return the call's number. Urgent calls go first."""
        turn: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        (self._waiting.appendleft if urgent else self._waiting.append)(turn)
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        """Give back a place that `acquire` granted."""
        self.in_flight -= 1
        self._admit()

    def let_all_in(self) -> None:
        """Wake every waiting call, so that it can see that the run has stopped."""
        self.window += len(self._waiting)
        self._next_start = self.stated_gap = self._learned_gap = 0.0
        self._admit()

    # What follows is told how a call went, before that call releases its place.

    def succeeded(self) -> None:
        """A call got its reply, so a full window may widen."""
        self._since_pause += 1
        self._successes += 1
        self._has_succeeded = True
        self._learned_gap *= max(0.0, 1 - self._since_pause / 200)
        if self.in_flight < self.window:
            return  # a window that is not full proves nothing
        if not self._streak:
            self._backlog = len(self._waiting)
        self._streak += 1
        if self._streak < self._successes_needed:
            return
        self._streak = 0
        # Near the end of the work, a refused probe's wait would cost more than a place gains.
        draining = len(self._waiting) + self.window < self._backlog <= self._ceiling
        if self.window < self._ceiling and not draining:
            self.window += 1
            self._successes_needed = max(1, self._successes_needed // 2)

    def refused(self, number: int) -> bool:
        """A call met the rate limit. Return whether the load is taken to be the cause.

        If so, the others in flight are as many as fit.
        """
        self._refusals += self._has_succeeded
        if self._tolerated is None:
            should_fit = number > self._cut_at and self.in_flight <= self._cut_to
            self._useless_cuts += should_fit and self._has_succeeded
            if self._useless_cuts >= self._most_useless_cuts:
                self._stop_cutting()
        self._has_succeeded = False
        if self._tolerated is not None:
            oldest = self._started - _RECENT_CALLS
            self._tolerated = [*(at for at in self._tolerated if at > oldest), self._started]
            if len(self._tolerated) <= self._most_tolerated:
                return False
            self._tolerated = None
        self._shrink(self.in_flight - 1)
        self._cut_to, self._cut_at = self.window, self._started
        return True

    def queued(self) -> None:
        """The server is making calls wait rather than refusing them."""
        self.window = max(1, self.window - 1)

    def timed_out(self) -> None:
        """A call got no reply in time, so the window halves."""
        self._shrink(self.window // 2)

    def pause(self, seconds: float) -> None:
        """A call was refused with no other in flight, so the limit is a rate."""
        resumes = time.monotonic() + seconds
        if self._resumed is not None and self._since_pause:
            fitted = (resumes - self._resumed) / self._since_pause
            self._learned_gap = min(fitted, _LONGEST_LEARNED_GAP)
        self._resumed = self._next_start = resumes
        self._since_pause = 0
        self._successes_needed = 1

    def _stop_cutting(self) -> None:
        self._useless_cuts, self._tolerated = 0, []
        usual = _RECENT_CALLS * self._refusals / self._successes
        self._most_tolerated = min(2 * usual + _BY_CHANCE, _MOST_REFUSED)
        self._most_useless_cuts *= 4  # under a real limit, each such test costs refusals
        self._successes_needed = 1
        self._learned_gap, self._resumed = 0.0, None

    def _shrink(self, window: int) -> None:
        self.window = max(1, min(self.window, window))
        self._successes_needed = max(16, _PROBE_ROUNDS * self.window)
        self._streak = 0

    def _admit(self) -> None:
        while self._waiting and self.in_flight < self.window:
            now = time.monotonic()
            if now < self._next_start:
                call_later = asyncio.get_running_loop().call_later
                self._timer = self._timer or call_later(self._next_start - now, self._wake)
                return
            turn = self._waiting.popleft()
            if not turn.cancelled():
                self.in_flight += 1
                self._started += 1
                self._next_start = now + max(self.stated_gap, self._learned_gap)
                turn.set_result(self._started)

    def _wake(self) -> None:
        self._timer = None
        self._admit()
