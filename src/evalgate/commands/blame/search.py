"""Finds the broken cases, then runs the mixes that the search for culprits asks for."""

from collections.abc import Sequence

from evalgate.base.errors import UsageError
from evalgate.commands.blame.evidence import Evidence, crash_of
from evalgate.commands.blame.mixes import Mixes, OneTrace
from evalgate.commands.search_trials import SearchStoppedError
from evalgate.gate.stats.broken_cases import MOST_SEARCHED, broken_cases, next_trials
from evalgate.gate.stats.culprits import STEADY_TRIES, CulpritSearch, Probe
from evalgate.gate.stats.hunk_needs import Mix
from evalgate.spec import Case
from evalgate.trials import Trial


class Blame:
    """One search, from the suite to its culprits. What it found survives an early stop."""

    def __init__(self, mixes: Mixes, cases: Sequence[Case], evidence: Evidence) -> None:
        self.mixes, self.evidence = mixes, evidence
        self.broken: list[Case] = []  # those that are searched, the surest first
        self.left_out = 0  # broken cases beyond `MOST_SEARCHED`
        self.search: CulpritSearch | None = None
        self.stopped = ""
        self._cases, self._all = cases, Mix(range(len(mixes.hunks)))

    async def run(self, observer: OneTrace) -> None:
        """Search until all is explained, nothing more can be learnt, or the budget ends."""
        self._observer = observer
        try:
            if not broken_cases(self.evidence.old, self.evidence.new):
                await self._find_broken()
            await self._find_culprits()
        except SearchStoppedError as stop:
            self.stopped = str(stop)

    async def _find_broken(self) -> None:
        evidence = self.evidence
        # A case that only ever ends in an error would be asked for again and again.
        spent: set[int] = set()
        while True:
            sides = [[r for r in rows if r not in spent] for rows in next_trials(*evidence.sides)]
            if not any(sides):
                return
            for rows, mix in zip(sides, (Mix(), self._all), strict=True):
                trials = await self._run(mix, rows) if rows else []
                for row, trial in zip(rows, trials, strict=False):
                    evidence.add(row, trial, today=bool(mix))
                    if trial.status == "error":
                        spent.add(row)

    async def _find_culprits(self) -> None:
        old, new = self.evidence.sides
        suspects = broken_cases(old, new)
        if not (rows := suspects[:MOST_SEARCHED]):
            return
        self.broken, self.left_out = [self._cases[row] for row in rows], len(suspects) - len(rows)
        passing = sum(a[0] > a[1] or b[0] > b[1] for a, b in zip(old, new, strict=True))
        files = [hunk.file for hunk in self.mixes.hunks]
        then, now = [old[row] for row in rows], [new[row] for row in rows]
        self.search = search = CulpritSearch(files, then, now, max(passing - len(suspects), 0))
        for probe in search.probes():
            if results := await self._answer(probe, rows, search.is_known_to_run(probe.mix)):
                search.record(probe._replace(cases=probe.cases[: len(results)]), results)
            else:
                search.reject(probe)

    async def _answer(self, probe: Probe, rows: list[int], sound: bool) -> list[bool | None]:
        """Return each case's result, or nothing for a mix whose hunks do not fit together.

        Such a mix does not load, crashes as today's files do not, or fails even steady cases.
        """
        asked = [rows[case] for case in probe.cases]
        try:
            trials = await self._run(probe.mix, asked)
        except UsageError:
            if sound:
                raise
            if not self.mixes.totals.trials:  # a missing key is no fault of this mix
                await self._run(self._all, asked[:1])
            return []
        results = [self._result(trial, probe.mix) for trial in trials]
        if sound or any(results):
            return results
        if all(result is None for result in results):
            return []
        steady = self.evidence.steady()[:2]
        for row in (steady * STEADY_TRIES)[:STEADY_TRIES]:
            if (await self._run(probe.mix, [row]))[0].status == "passed":
                return results
        return [] if steady else results

    def _result(self, trial: Trial, mix: Mix) -> bool | None:
        crash = crash_of(trial)
        known = self.evidence.crashes.get(trial.case.id, ())
        is_of_the_mix = crash and crash not in known and mix not in (Mix(), self._all)
        if trial.status == "error" or is_of_the_mix:
            return None
        return trial.status == "passed"

    async def _run(self, mix: Mix, rows: Sequence[int]) -> list[Trial]:
        return await self.mixes.run(mix, [self._cases[row] for row in rows], self._observer)
