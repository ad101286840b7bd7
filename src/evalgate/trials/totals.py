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

    def add(self, trial: Trial) -> None:
        self.trials += 1
        for call in trial.all_calls():
            self.add_call(call)

    def add_call(self, call: Call) -> None:
        if call.reused:
            self.reused += 1
        else:
            self.calls += 1
            self.usage += call.usage
