"""Faults outside a step, such as its provider's, and whether they void its result."""

from dataclasses import dataclass, field
from time import monotonic

from evalgate.base.exit_codes import BAD_USAGE
from evalgate.models import CallError, RunStopped
from evalgate.trials import Call, Fault

RECENT_SECONDS = 0.5  # a worker reports its waits several times in this
_SLOWER = 3  # times the step's slowest reply
_LEAST_SHARE = 0.1  # of the step's time


@dataclass(slots=True)
class ExternalFaults:
    """None of these is the step's own doing, so none may be scored against it."""

    stop: CallError | None = None  # every later call is refused
    not_found: RunStopped | None = None  # until any call succeeds, as another route may serve
    by_request: dict[str, Fault] = field(default_factory=dict)  # until that request succeeds
    unreadable: Fault | None = None  # a reply that perhaps only we cannot read
    left_while_held: bool = False
    left_waiting: list[tuple[float, float]] = field(default_factory=list)  # when sent, and left
    _slowest: float = 0.0

    def note_success(self, call: Call) -> None:
        """A whole reply clears the faults of earlier tries at its request."""
        self.by_request.pop(call.key, None)
        self.not_found, self._slowest = None, max(self._slowest, call.seconds)

    def interruption(
        self, own: Fault | None, cause: str, seconds: float
    ) -> CallError | Fault | None:
        """Return an error that stands, a fault that is worth another run, or None for a fair try.

        `own` is the fault that the step would be blamed for, `cause` is what `worker.blame` made
        of that, and `seconds` is how long it worked.
        """
        if found := self.stop or self.not_found or next(iter(self.by_request.values()), None):
            return found
        if self.left_while_held and (not own or cause == "deadline"):
            return Fault("rate_limit", "the agent gave up on a call that had to wait its turn")
        if not own:
            return None
        if (own.kind == "timeout" or cause == "deadline") and self._stalled(seconds):
            return Fault("timeout", "the agent ran out of time while a model had not replied")
        if cause == "auth":
            problem = f"the agent has no key that its provider accepts: {own.message}"
            return RunStopped(Fault("auth", problem), BAD_USAGE)
        if cause not in ("", "deadline"):
            return Fault(cause, f"the agent's provider failed: {own.message}")
        return self.unreadable

    def _stalled(self, seconds: float) -> bool:
        """An agent in an endless loop is always in some call, but not in an unusually long one."""
        least, now = max(_SLOWER * self._slowest, _LEAST_SHARE * seconds), monotonic()
        waits = (left - sent for sent, left in self.left_waiting if now - left < RECENT_SECONDS)
        return max(waits, default=0.0) > least
