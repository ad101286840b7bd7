"""A cap on spending that holds however many calls are in flight."""

import asyncio
from typing import Protocol

from evalgate.models.faults import RunStopped
from evalgate.trials.record import Fault


class Budget(Protocol):
    """Every `reserve` that returns is followed by one `settle`."""

    async def reserve(self, usd: float) -> float:
        """Wait until at least `usd` is set aside, and return how much. Raises `RunStopped`."""

    async def settle(self, reserved: float, spent: float) -> None:
        """Give back a reservation, less what the call cost."""

    def charge(self, usd: float, *, if_room: bool = False) -> None:
        """Count a cost that could not wait for a reservation, or with `usd` below 0 correct one.

        With `if_room`, raises `RunStopped` and counts nothing if it would pass the cap.
        """


class LocalBudget:
    """The budget of one event loop. Reservations are granted in the order asked."""

    def __init__(self, cap_usd: float) -> None:
        self.cap_usd = cap_usd
        self.spent_usd = 0.0
        self._reserved = 0.0
        self._open = 0
        self._dearest_surprise = 0.0
        self._turn = asyncio.Lock()
        self._settled = asyncio.Event()

    async def reserve(self, usd: float) -> float:
        """Wait until at least `usd` is set aside, and return how much. Raises `RunStopped`."""
        async with self._turn:
            while True:
                wanted = max(usd, self._dearest_surprise)
                if self.spent_usd + self._reserved + wanted <= self.cap_usd:
                    self._reserved += wanted
                    self._open += 1
                    return wanted
                if not self._open or self.spent_usd + wanted > self.cap_usd:
                    raise RunStopped(Fault("budget", self._why(wanted)))
                # Most calls cost far less than they reserve, so room is likely to come.
                self._settled.clear()
                await self._settled.wait()

    async def settle(self, reserved: float, spent: float) -> None:
        """Give back a reservation, less what the call cost."""
        self._open -= 1
        self._reserved = self._reserved - reserved if self._open else 0.0
        self.spent_usd += spent
        if spent > reserved:  # this server bills past the output cap, and may again
            self._dearest_surprise = max(self._dearest_surprise, spent)
        self._settled.set()

    def charge(self, usd: float, *, if_room: bool = False) -> None:
        """As `Budget.charge`."""
        if if_room and self.spent_usd + usd > self.cap_usd:
            raise RunStopped(Fault("budget", self._why(usd)))
        self.spent_usd += usd
        self._settled.set()

    def _why(self, wanted: float) -> str:
        return (
            f"the budget of ${self.cap_usd:g} has no room for another call: "
            f"${self.spent_usd:.4f} is spent and the next could cost ${wanted:.4f}. "
            "Raise --max-budget-usd, or lower max_tokens."
        )
