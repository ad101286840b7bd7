"""The search for the hunks that broke some cases: what to run next, and what has been shown."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from evalgate.gate.stats.case_rates import Counts, Floats
from evalgate.gate.stats.hunk_causes import OUTSIDE, CausePosterior, Causes
from evalgate.gate.stats.hunk_needs import HunkNeeds, Mix

SURE = 0.99  # of a cause, before it is named
CASES_A_ROUND = 3
STEADY_TRIES = 3  # failures of steady cases that show a mix to be unfit
MOST_TRIALS = 60  # of one case
_NOISE = 0.85  # the probability of no cause at which the search ends
_SURE_OF_CASE = 0.9
_FRESH_RATIO = 200  # what this search's own trials must show, as the earlier ones chose the cases
# Counting more would make any one cause too unlikely to be shown. Fresh trials still rule out luck.
_MOST_OTHER_CASES = 100
_LEAST_GAIN = 0.002
_MOST_CONFIRMING, _MOST_ATTRIBUTING = 12, 2  # trials of one case, on each side

# `either`: each hunk breaks the cases by itself. `inseparable`: no mix that runs parts them.
Relation = Literal["alone", "either", "together", "inseparable"]


class Probe(NamedTuple):
    """One trial of each of these cases, with these hunks applied."""

    mix: Mix
    cases: list[int]


class BreakingSet(NamedTuple):
    """Hunks that were shown to break cases. The counts are of the search's own trials."""

    hunks: list[int]  # or only `OUTSIDE`
    relation: Relation
    cases: list[int]
    applied: Counts
    undone: Counts


class CulpritSearch:
    """Halves the probable causes with each probe, then confirms the last by undoing just that.

    Iterate over `probes`, and answer each with `record` or `reject`. Once a cause is confirmed,
    the cases that it does not explain are searched again.
    """

    def __init__(
        self, files: Sequence[str], old: Sequence[Counts], new: Sequence[Counts], rest: int
    ) -> None:
        """`files` names each hunk's file. `old` and `new` are each broken case's results so far.

        `rest` is the number of other cases that could have broken, and did not.
        """
        self._rest = min(rest, _MOST_OTHER_CASES)
        self.found: list[BreakingSet] = []
        self.open = list(range(len(old)))  # the cases that nothing explains yet
        self.is_noise = False  # whether those look as if they never broke
        self._all = frozenset(range(len(files)))
        self._needs, self._causes = HunkNeeds(files), Causes(len(files))
        self._earlier = {Mix(): np.array(old, float), self._all | {OUTSIDE}: np.array(new, float)}
        self._fresh: dict[Mix, Floats] = {}
        self._tries = np.zeros(len(old), int)
        self._rng = np.random.default_rng(0)

    def record(self, probe: Probe, passed: Sequence[bool | None]) -> None:
        """Take a probe's results. None is a trial that says nothing."""
        self._needs.learn(probe.mix, runs=True)
        counts = self._fresh.setdefault(probe.mix | {OUTSIDE}, np.zeros((len(self._tries), 2)))
        for case, result in zip(probe.cases, passed, strict=True):
            self._tries[case] += 1
            if result is not None:
                counts[case, 0 if result else 1] += 1

    def reject(self, probe: Probe) -> None:
        """Take in that a probe's mix cannot run."""
        self._needs.learn(probe.mix, runs=False)

    def is_known_to_run(self, mix: Mix) -> bool:
        """Tell whether a mix is one end of the change, or has given results before."""
        return mix in (Mix(), self._all) or mix | {OUTSIDE} in self._fresh

    def suspects(self) -> list[tuple[int, float]]:
        """Return the hunks that may explain the open cases, likeliest first, with probabilities."""
        if not self.open or self.is_noise:
            return []
        posterior = self._posterior()
        chances = np.zeros(len(self._all) + 1)
        for cause, chance in zip(self._causes.all, posterior.causes, strict=True):
            chances[list(cause.hunks)] += chance * (1 - posterior.no_cause)
        return sorted(enumerate(chances[:OUTSIDE].tolist()), key=lambda pair: -pair[1])

    def probes(self) -> Iterator[Probe]:
        """Yield what to run, until every case is explained or nothing more can be learnt."""
        while self.open and len(self._needs.rejected) < 40 + 2 * len(self._all):
            posterior = self._posterior()
            if posterior.no_cause > _NOISE:
                self.is_noise = True
                return
            if self._causes.widen(self._causes.all[posterior.causes.argmax()]):
                continue
            unexplained = len(self.open)
            if probe := self._halving(posterior) or self._confirming(posterior):
                if self._tries[probe.cases].min() >= MOST_TRIALS:
                    return
                yield probe
            elif len(self.open) == unexplained:
                return

    def _posterior(self) -> CausePosterior:
        mixes = self._earlier | self._fresh
        both = {mix: self._earlier.get(mix, 0) + self._fresh.get(mix, 0) for mix in mixes}
        results = {mix: np.asarray(counts)[self.open] for mix, counts in both.items()}
        return self._causes.posterior(results, self._rest, 0.2 if self.found else 0.8)

    def _halving(self, posterior: CausePosterior) -> Probe | None:
        """Choose the mix on which the probable causes disagree most evenly."""
        chances = posterior.causes
        if chances.max() >= SURE:
            return None
        rows = np.flatnonzero(chances)
        mixes = list(dict.fromkeys(self._candidates(chances)))
        breaks = self._causes.breaks([mix | {OUTSIDE} for mix in mixes], rows.tolist())
        broken = chances[rows] @ breaks
        gains = np.minimum(broken, 1 - broken) * self._needs.chances(mixes)
        if gains.max() < _LEAST_GAIN:
            return None
        # Of mixes that are about as good, the first also serve to confirm the likeliest cause.
        mix = mixes[int(np.argmax(gains >= 0.9 * gains.max()))]
        shares = chances @ posterior.shares
        order = np.argsort(-shares / (1 + 0.02 * self._tries[self.open]), kind="stable")
        useful = [row for row in order[:CASES_A_ROUND] if shares[row] >= shares.max() / 2]
        return Probe(mix, [self.open[row] for row in useful or order[:1]])

    def _candidates(self, chances: Floats) -> Iterator[Mix]:
        likeliest = [self._causes.all[row].hunks & self._all for row in np.argsort(-chances)[:6]]
        singles = [frozenset([hunk]) for hunk in sorted(Mix().union(*likeliest))]
        size = len(self._all)
        starts = [frozenset(range(end)) for end in range(size)]
        halves = self._rng.random((12, size)) < 0.5
        drawn = [frozenset(np.flatnonzero(row).tolist()) for row in halves]
        for mix in (*likeliest, *singles, *starts, *drawn):
            yield from (self._all - mix, mix)
        for mix in (*singles, *drawn) if self._needs.rejected else ():
            yield self._needs.mended(self._all - mix, adding=False)
            yield self._needs.mended(mix, adding=True)

    def _named(self, chances: Floats) -> tuple[Mix, Relation]:
        """Name the likeliest cause or, where no mix tells it from its rivals, all their hunks."""
        best = self._causes.all[chances.argmax()]
        rivals = [self._causes.all[r].hunks for r in np.flatnonzero(chances > chances.max() / 20)]
        if not all(best.hunks <= hunks for hunks in rivals):
            return Mix().union(*rivals), "inseparable"
        if len(best.hunks) == 1:
            return best.hunks, "alone"
        return best.hunks, "together" if best.together else "either"

    def _confirming(self, posterior: CausePosterior) -> Probe | None:
        """Run today's files less the named hunks, and those hunks alone, until that settles it."""
        best = int(posterior.causes.argmax())
        hunks, relation = self._named(posterior.causes)
        undone = Mix() if OUTSIDE in hunks else self._needs.mended(self._all - hunks, adding=False)
        alone = self._needs.mended(hunks & self._all, adding=True)
        shares = dict(zip(self.open, posterior.shares[best], strict=True))
        likely = sorted((c for c in self.open if shares[c] > 0.2), key=lambda c: -shares[c])
        sure = [case for case in likely if shares[case] >= _SURE_OF_CASE]
        likely = likely or [max(self.open, key=shares.__getitem__)]
        nothing = np.zeros((len(self._tries), 2))
        runs = {m: self._fresh.get(m | {OUTSIDE}, nothing).sum(axis=1) for m in (undone, alone)}
        if untried := [case for case in likely if not runs[undone][case]]:
            return Probe(undone, untried)
        if not runs[alone][likely].any():
            return Probe(alone, likely[:CASES_A_ROUND])
        ratio = np.log(self._causes.ratios(self._fresh, [best])[0, sure]).sum()
        shown = bool(sure) and posterior.no_cause < 1 - SURE
        shown &= OUTSIDE in hunks or ratio >= np.log(_FRESH_RATIO)
        doubtful = [c for c in likely if c not in sure] if shown else likely
        most = _MOST_ATTRIBUTING if shown else _MOST_CONFIRMING
        for times in range(most):
            for mix in (undone, alone):
                if cases := [case for case in doubtful if runs[mix][case] == times]:
                    # Each probe starts the agent anew, and a cause that is shown needs them all.
                    return Probe(mix, cases if shown else cases[:CASES_A_ROUND])
        if shown:
            self._confirm(best, hunks, relation, sorted(sure))
        return None

    def _confirm(self, cause: int, hunks: Mix, relation: Relation, cases: list[int]) -> None:
        counts = np.array([each[cases].sum(axis=0) for each in self._fresh.values()], int)
        broken = self._causes.breaks(list(self._fresh), [cause])[0]
        applied, undone = (tuple(counts[side].sum(axis=0).tolist()) for side in (broken, ~broken))
        self.found.append(BreakingSet(sorted(hunks), relation, cases, applied, undone))
        self.open = [case for case in self.open if case not in cases]
