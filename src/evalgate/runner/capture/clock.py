"""A watched step's own time: what passed, less what its calls spent waiting."""

from time import monotonic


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
