"""How fast calls went through just before a rate limit stopped one."""

from collections import Counter, defaultdict

from evalgate.trials import Trial

_FEWEST_CALLS = 10  # with fewer, the limit was a spent quota or someone else's traffic
_MARGIN = 0.8


class Pace:
    """Counts answered calls by the second, to find a rate that stays under a provider's limit."""

    def __init__(self) -> None:
        self._answered: defaultdict[str, Counter[int]] = defaultdict(Counter)  # by the second
        self._limited: defaultdict[tuple[str, str], set[int]] = defaultdict(set)

    def add(self, trial: Trial) -> None:
        """Count a trial's fresh calls, and note when a step met a rate limit."""
        for step in trial.steps:
            second = int(trial.started + step.offset + step.seconds)
            for attempt in step.attempts:
                if fresh := sum(not call.reused for call in attempt.calls):
                    self._answered[trial.workflow][second] += fresh
                if attempt.fault and attempt.fault.kind == "rate_limit":
                    self._limited[trial.workflow, step.id].add(second)

    def safe_rate(self, workflow: str, step: str) -> int | None:
        """Return calls a minute, a little under the most that were answered before a limit."""
        answered = self._answered[workflow]
        minutes = (range(end - 59, end + 1) for end in self._limited[workflow, step])
        most = max((sum(answered[second] for second in minute) for minute in minutes), default=0)
        return int(most * _MARGIN) if most >= _FEWEST_CALLS else None
