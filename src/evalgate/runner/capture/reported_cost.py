"""Holds a budget to the cost that a step reports for itself, which is known only afterwards."""

import asyncio

from evalgate.models import Budget

_MOST_TRIES_ALONE = 3


class ReportedCost:
    """One step's highest report so far, which each later try must find room for.

    Tries run one at a time until one has answered, or shown a call that is paid for as it goes.
    """

    def __init__(self) -> None:
        self.highest = 0.0
        self.tries_alone = _MOST_TRIES_ALONE
        self.turn = asyncio.Lock()


class StepReservation:
    """What one try at a step has set aside. `close` it however the try ends."""

    def __init__(self, known: ReportedCost, budget: Budget) -> None:
        self._known, self._budget = known, budget
        self._is_alone = False
        self._reserved: float | None = None
        self._returning: asyncio.Future[None] | None = None

    async def open(self) -> None:
        """Wait for room. Raises `RunStopped` if there will be none."""
        known = self._known
        if known.tries_alone or known.turn.locked():
            await known.turn.acquire()
            self._is_alone = True
            if known.tries_alone:
                known.tries_alone -= 1
                return
            self._let_others_start()
        if known.highest:
            self._reserved = await self._budget.reserve(known.highest)

    def call_seen(self) -> None:
        """Give everything back: seen calls make their own reservations, and would wait for this."""
        self._known.tries_alone = 0
        self._let_others_start()
        if self._reserved is not None:
            self._returning = asyncio.ensure_future(self._budget.settle(self._reserved, 0.0))
            self._reserved = None

    async def close(self, usd: float, *, answered: bool) -> None:
        """Charge what the step reported beyond its seen calls."""
        self._known.highest = max(self._known.highest, usd)
        if answered:
            self._known.tries_alone = 0
        if self._reserved is not None:
            await self._budget.settle(self._reserved, usd)
        elif usd:
            self._budget.charge(usd)
        self._let_others_start()
        if self._returning:
            await self._returning

    def _let_others_start(self) -> None:
        if self._is_alone:
            self._is_alone = False
            self._known.turn.release()
