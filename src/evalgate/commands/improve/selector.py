"""Keeps the best candidate on the validation cases, and drops the others as early as it can."""

from collections.abc import Sequence
from statistics import fmean

from evalgate.commands.improve.candidate import Candidate, Entry
from evalgate.commands.improve.candidate_runner import CandidateRunner
from evalgate.spec import Case
from evalgate.trials import Trial

MIN_BATCH = 8  # the fewest cases worth running at once
NEAR_MISS = 0.25  # the most that a failed trial is worth
_ROUNDING = 1e-9


def search_score(trial: Trial | None) -> float:
    """A pass is worth 1, a near miss a little, and an error or a case not run nothing."""
    if trial is None or trial.status == "error":
        return 0.0
    if trial.status == "passed":
        return 1.0
    return NEAR_MISS * fmean([s.score or 0.0 for s in trial.scores if s.required] or [0.0])


class CandidateSelector:
    """Compares candidates on `cases`. `leader` is the best so far, at first the baseline."""

    def __init__(self, runner: CandidateRunner, cases: Sequence[Case]) -> None:
        self.cases = cases
        self.leader = runner.baseline
        self.entries: list[Entry] = []
        self._runner = runner

    async def start(self) -> None:
        """Run the baseline on every case. Call this before `consider`."""
        await self._runner.run(self.leader, self.cases)

    def scores(self, candidate: Candidate, cases: Sequence[Case]) -> list[float]:
        """Return the `search_score` of each case. It runs nothing."""
        return [search_score(self._runner.trial(candidate, case)) for case in cases]

    def passes(self, candidate: Candidate) -> int:
        """Count the cases that a candidate has passed so far."""
        return self.scores(candidate, self.cases).count(1.0)

    def reached(self, pass_rate: float) -> bool:
        """Tell whether the leader has at least this pass rate."""
        return self.passes(self.leader) >= pass_rate * len(self.cases) - _ROUNDING

    async def consider(self, candidate: Candidate) -> bool:
        """Run a candidate only for as long as it can still overtake the leader.

        The leader's failures come first: they are the only place to gain, so a candidate that
        fixes none of them is dropped at once, and any other once it has lost its gain.
        """
        if candidate.name in (self.leader.name, *(entry.name for entry in self.entries)):
            return False
        waiting = sorted(
            self.cases, key=lambda case: search_score(self._runner.trial(self.leader, case))
        )
        # How far ahead the candidate would end if it passed every case that is still waiting.
        reach = len(waiting) - sum(self.scores(self.leader, waiting))
        while waiting and reach > _ROUNDING:
            size = max(MIN_BATCH, int(reach))
            batch, waiting = waiting[:size], waiting[size:]
            reach -= sum(
                1 - search_score(trial) for trial in await self._runner.run(candidate, batch)
            )
        leads = reach > _ROUNDING
        ran = len(self.cases) - len(waiting)
        entry = Entry(candidate.name, candidate.origin, self.passes(candidate), ran, leads)
        self.entries.append(entry)
        outcome = "leads" if leads else "is dropped"
        self._runner.note(f"{entry.name} ({entry.origin}) {outcome}: {entry.passed}/{ran} passed")
        if leads:
            self.leader = candidate
        return leads
