"""Which arm's answers a pairwise judge prefers."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import numpy as np

from evalgate.base.pool import for_each
from evalgate.base.spool import Spool
from evalgate.checks import PairVerdict, compare_pair
from evalgate.commands.ab_test.contrasts import Contrast, contrast
from evalgate.gate import stats
from evalgate.models import CallError
from evalgate.runner.active import ActiveRun
from evalgate.runner.inputs import with_files
from evalgate.spec import Case
from evalgate.trials import Reply, Request, Trial
from evalgate.trials.attached import label, swap_files

_ARM = {"first": "a", "second": "b", "tie": "tie", None: "unknown"}


class _Answer(msgspec.Struct):
    output: Any
    crashed: bool
    unknown: bool


@dataclass
class Preference:
    """The pairwise judge's verdicts, counted."""

    a: int = 0  # pairs won
    b: int = 0
    tie: int = 0
    unknown: int = 0
    judged: int = 0  # pairs with a verdict in both orders
    earlier: int = 0  # of those, how often the answer shown first won in both
    later: int = 0
    problem: str = ""  # why a pair has no verdict


class PairwiseJudge:
    """Keeps the answers on disk until both arms have run."""

    def __init__(self, run: ActiveRun, rubric: str | None) -> None:
        self._run, self._rubric, self._spool = run, rubric, Spool(_Answer)
        self._offsets: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        self._cases = {case.id: case for case in run.plan.cases}
        self._results: defaultdict[object, Counter[str]] = defaultdict(Counter)
        self.preference = Preference()
        run.check_model(run.plan.systems[0].judge)

    def add(self, trial: Trial) -> None:
        """Keep a trial's answer on disk until the pairs are judged."""
        crashed = trial.fault is not None or trial.blocked
        answer = _Answer(trial.output, crashed, trial.status == "error")
        self._offsets[trial.case.id, trial.repeat][trial.variant] = self._spool.add(answer)

    async def judge(self) -> Contrast | None:
        """Test across cases; or, for one input, across its pairs of answers."""
        pairs = sorted(key for key, offsets in self._offsets.items() if len(offsets) == 2)
        await for_each(pairs, self._judge_pair, self._run.plan.options.concurrency)
        if not pairs:
            return None
        a, b, unknown = (
            np.array([counts[arm] / counts.total() for counts in self._results.values()])
            for arm in ("a", "b", "unknown")
        )
        return contrast((a, a + unknown), (b, b + unknown), stats.paired_test)

    async def _judge_pair(self, key: tuple[str, int]) -> None:
        verdict, found = await self._verdict(*key), self.preference
        arm = _ARM[verdict.winner]
        self._results[key[0] if len(self._cases) > 1 else key][arm] += 1
        for count in filter(None, (arm, verdict.position, "judged" if verdict.picks else None)):
            setattr(found, count, getattr(found, count) + 1)
        if verdict.winner is None:
            found.problem = found.problem or verdict.reason

    async def _verdict(self, case_id: str, repeat: int) -> PairVerdict:
        offsets = self._offsets[case_id, repeat]
        a, b = (self._spool.get(offsets[system.variant]) for system in self._run.plan.systems)
        if a.unknown or b.unknown or self._run.stopped:
            return PairVerdict(None, self._run.stopped or "a trial ended in an error")
        if a.crashed != b.crashed:
            return PairVerdict("second" if a.crashed else "first")
        if a.crashed or a.output == b.output:
            return PairVerdict("tie")
        case = self._cases[case_id]
        ask, question = partial(self._ask, case, repeat), _question(case)
        try:
            return await compare_pair(ask, None, question, a.output, b.output, self._rubric)
        except CallError as error:
            return PairVerdict(None, error.fault.message)

    async def _ask(self, case: Case, repeat: int, model: str | None, request: Request) -> Reply:
        judge = model or self._run.plan.systems[0].judge
        return await self._run.ask(
            judge, with_files(request, [*(case.attachments or {}).values()]), "judge", repeat
        )


def _question(case: Case) -> Any:
    asked = [turn.input for turn in case.turns] or case.input
    context = {name: value for name, value in case.shown_variables.items() if value != asked}
    context |= {"earlier messages": case.history} if case.history else {}
    question = {**context, "input": asked} if context else asked
    return swap_files(question, case.attachments, label) if case.attachments else question
