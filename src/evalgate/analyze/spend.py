"""Sums of calls, in which what is unknown stays unknown without hiding what is known."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from typing import Any

from evalgate.trials import Call, Trial

AT_THE_END = "(final checks)"


@dataclass(slots=True)
class Spend:
    """Calls, tokens and cost. The sums hold only what is known; the rest is counted apart."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float = 0.0
    uncounted: int = 0  # calls whose tokens are unknown
    unpriced: int = 0  # calls whose cost is unknown

    @property
    def tokens(self) -> int:
        """The known input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def add(self, call: Call) -> None:
        """Count a call, reused or not."""
        usage = call.usage
        self.calls += 1
        self.input_tokens += usage.input_tokens or 0
        self.output_tokens += usage.output_tokens or 0
        self.cached_tokens += usage.cache_read_tokens
        self.uncounted += usage.input_tokens is None or usage.output_tokens is None
        if usage.cost_usd is None:
            self.unpriced += 1
        else:
            self.cost_usd += usage.cost_usd

    def as_data(self) -> dict[str, Any]:
        """Return the keys of a JSON report. A sum that lacks a part is null."""
        return {
            "calls": self.calls,
            "input_tokens": None if self.uncounted else self.input_tokens,
            "output_tokens": None if self.uncounted else self.output_tokens,
            "cached_tokens": self.cached_tokens,
            "cost_usd": None if self.unpriced else round(self.cost_usd, 8),
            "known_tokens": self.tokens,
            "known_cost_usd": round(self.cost_usd, 8),
            "unpriced_calls": self.unpriced,
        }


def total(spends: Iterable[Spend]) -> Spend:
    """Return the sum of these spends."""
    return Spend(*map(sum, zip(*map(astuple, spends), strict=True)))


def calls_by_step(trial: Trial) -> Iterator[tuple[str, Call]]:
    """Yield each call with its step's id, or with `AT_THE_END` for the final checks."""
    for step in trial.steps:
        for attempt in step.attempts:
            for call in attempt.calls:
                yield step.id, call
    for call in trial.calls:
        yield AT_THE_END, call
