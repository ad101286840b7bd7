"""Asks a judge once about each distinct output and context, while it agrees with itself."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from evalgate.base.values import digest
from evalgate.checks import Ask, PreparedCheck
from evalgate.checks.finding import Finding
from evalgate.checks.judges import Judge
from evalgate.runner.system import Job
from evalgate.trials import Call

_MOST_KEPT = 50_000  # verdicts of one check; further outputs are judged every time
_MOST_FAILED = 1000
_PASSES_CONFIRMED = 3  # the lowest scores that pass, where scores differ


@dataclass(slots=True)
class _Verdict:
    case_id: str
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # identical requests wait here
    finding: Finding | None = None
    calls: Sequence[Call] = ()
    doubted: bool = False  # it is not shared until a second opinion agrees
    confirmed: bool = False


class SharedVerdicts:
    """The verdicts of one run.

    The gate reads repeats as independent evidence, so a noisy judge's verdict must not be copied
    to them. A failing verdict is therefore asked for a second time before it is shared. Once a
    judge has given one output two different scores, none of its verdicts are shared any more.
    """

    def __init__(self) -> None:
        self.enabled = False
        self.across_repeats = False  # off where repeats are run in order to confirm something
        self.failed: dict[str, str] = {}  # material that a judge failed, by its digest
        self._verdicts: defaultdict[str, dict[tuple[str, float, int | None], _Verdict]] = (
            defaultdict(dict)
        )
        self._first_scores: defaultdict[str, dict[str, float | None]] = defaultdict(dict)
        self.noisy: set[str] = set()  # the digests of checks that gave one output two scores

    async def grade(
        self,
        job: Job,
        calls: list[Call],
        asker: Callable[[list[Call]], Ask],
        checker: PreparedCheck,
        judge: Judge,
        material: str,
    ) -> Finding:
        """Return the judge's verdict on the material: a shared one where that is safe.

        The calls behind it join `calls`, marked as reused if another trial paid for them.
        """
        seen = digest(material)

        async def ask() -> tuple[Finding, list[Call]]:
            made: list[Call] = []
            try:
                finding = await judge.grade(material, asker(made))
            finally:
                calls.extend(made)
            if finding.holds == checker.check.negate and len(self.failed) < _MOST_FAILED:
                self.failed[seen] = material
            scores = self._first_scores[checker.digest]
            is_kept = seen in scores or len(scores) < _MOST_KEPT
            if is_kept and scores.setdefault(seen, finding.score) != finding.score:
                self.noisy.add(checker.digest)
            return finding, made

        known = self._verdicts[checker.digest]
        key = seen, judge.threshold, None if self.across_repeats else job.repeat
        if self.enabled and not job.replay and (len(known) < _MOST_KEPT or key in known):
            verdict = known.setdefault(key, _Verdict(job.case.id))
            async with verdict.turn:
                if checker.digest not in self.noisy:
                    if verdict.finding and (verdict.confirmed or not verdict.doubted):
                        # With ids of their own, so that a replay finds a reply for every trial.
                        calls += [replace(call, id=os.urandom(8).hex()) for call in verdict.calls]
                        return verdict.finding._replace(copy_of=seen)
                    return self._note(checker, verdict, *await ask())
        return (await ask())[0]

    def _note(
        self, checker: PreparedCheck, verdict: _Verdict, finding: Finding, calls: list[Call]
    ) -> Finding:
        if verdict.finding is None:
            verdict.finding, verdict.doubted = finding, finding.holds == checker.check.negate
            verdict.calls = [replace(call, request=None, reused=True) for call in calls]
        else:
            verdict.confirmed = finding.score == verdict.finding.score
        return finding

    def in_stages(self, jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
        """Split jobs so that a noisy judge is found out before any of its verdicts is shared.

        Run each stage before taking the next: every case once, then a repeat of those with a
        doubted verdict, then the rest.
        """
        first, rest = _one_of_each_case(jobs)
        yield first
        doubted = set(self._doubted_cases())
        second, _ = _one_of_each_case([job for job in rest if job.case.id in doubted])
        yield second
        taken = set(map(id, second))
        yield [job for job in rest if id(job) not in taken]

    def _doubted_cases(self) -> Iterator[str]:
        for known in self._verdicts.values():
            passes = [
                (v.finding.score or 0, v) for v in known.values() if v.finding and not v.doubted
            ]
            if len({score for score, _ in passes}) > 1 and not any(
                verdict.confirmed for verdict in known.values()
            ):
                for _, verdict in sorted(passes, key=lambda pair: pair[0])[:_PASSES_CONFIRMED]:
                    verdict.doubted = True
            yield from (v.case_id for v in known.values() if v.doubted and not v.confirmed)


def _one_of_each_case(jobs: Sequence[Job]) -> tuple[list[Job], list[Job]]:
    seen = set()
    first: list[Job] = []
    rest: list[Job] = []
    for job in jobs:
        (rest if (job.system, job.case.id) in seen else first).append(job)
        seen.add((job.system, job.case.id))
    return first, rest
