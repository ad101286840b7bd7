"""evalgate's handle on a trial's scratchpad, whose values live where users' code last ran."""

from itertools import count
from typing import TYPE_CHECKING, Any

from evalgate.worker.scratchpad import Saved, Scratchpad

if TYPE_CHECKING:
    from evalgate.project.code.worker import Worker

_numbers = count(1)


class TrialScratchpad(Scratchpad):
    """Empty here, unless a function that was handed to the API has used it."""

    home: "Worker | None" = None  # holds the newest values; None is this process
    _saved: Saved = {}  # what `home` last sent
    _number = 0
    _holders: tuple["Worker", ...] = ()

    @property
    def is_bound(self) -> bool:
        """Whether it holds a value that cannot leave its worker."""
        return None in self._saved.values()

    @property
    def newest_keys(self) -> list[str]:
        """Its keys, wherever the newest values are."""
        return sorted(map(str, self._saved if self.home else self))

    def for_request(self, worker: "Worker") -> dict[str, Any]:
        """Return the fields that give a call in this worker the newest values."""
        self._number = self._number or next(_numbers)
        if self.home is worker or not (self.home or self):
            return {"trial": self._number}
        return {"trial": self._number, "scratchpad": self._saved if self.home else self.save()}

    def update_from(self, worker: "Worker", saved: Saved) -> None:
        """Note what a call left in it."""
        self.home, self._saved = worker, saved
        if worker not in self._holders:
            self._holders += (worker,)
            worker.scratchpads.add(self._number)

    def here(self) -> Scratchpad:
        """Return the newest values, for a function in this process."""
        if self.home:
            self.restore(self._saved)
            self.home = None
        return self

    def close(self) -> None:
        """Let the workers drop it."""
        for worker in self._holders:
            worker.forget(self._number)
