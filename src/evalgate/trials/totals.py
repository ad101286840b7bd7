"""What a run took: trials, calls, tokens and time."""

import msgspec
from msgspec import Struct

from evalgate.trials.calls import Call, Usage, no_usage
from evalgate.trials.record import Trial


class Totals(Struct):
    """What a run took. Usage counts only the calls that were really made."""

    cases: int = 0
    trials: int = 0
    calls: int = 0
    reused: int = 0
    usage: Usage = msgspec.field(default_factory=no_usage)
    seconds: float = 0.0

    def __add__(self, later: "Totals") -> "Totals":
        """Add a later run on the same cases, or on some of them."""
        return Totals(
            max(self.cases, later.cases),
            self.trials + later.trials,
            self.calls + later.calls,
            self.reused + later.reused,
            self.usage + later.usage,
            self.seconds + later.seconds,
        )

    def budget_left(self, budget: float | None) -> float | None:
        """Return what remains of a budget in dollars. None is no budget."""
        return None if budget is None else max(0.0, budget - (self.usage.cost_usd or 0.0))

    def add(self, trial: Trial) -> None:
        """Count a trial and its calls."""
        self.trials += 1
        for call in trial.all_calls():
            self.add_call(call)

    def add_call(self, call: Call) -> None:
        """Count a call. A reused one adds no usage."""
        if call.reused:
            self.reused += 1
        else:
            self.calls += call.backend != "unseen"  # which stands for any number, or none
            self.usage += call.usage
