"""Whole simulated diffs: trials with tags, tokens and latency, through the shipped comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gate_scenarios import Odds
from numpy.random import Generator

from evalgate.gate.assessment import Settings, assess_pairs
from evalgate.gate.comparison import Comparison, compare
from evalgate.gate.pairing import pair
from evalgate.gate.readings import samples_of
from evalgate.gate.rules import RuleResult, evaluate_rules, wanted_repeats, worst
from evalgate.gate.stats import snapshot_batch
from evalgate.gate.tally import CheckInfo, Tally
from evalgate.spec import Rule
from evalgate.trials import FORMAT, Call, CaseRecord, Run, Score, SystemRecord, Trial, Usage

CHECK = CheckInfo("equals", "equals", "", "digest", True)
SCORES = {
    passed: [Score("equals", "equals", float(passed), passed, digest="digest")]
    for passed in (True, False)
}


@dataclass(frozen=True)
class System:
    """Each case's odds of passing and, if they matter, its usual tokens and seconds."""

    odds: Odds
    tokens: Odds | None = None
    seconds: Odds | None = None
    spread: float = 0.0
    """The deviation of the logarithm of tokens and seconds, from one run to the next."""


@dataclass(frozen=True)
class Diff:
    """What a simulated diff found."""

    comparison: Comparison
    rules: list[RuleResult]

    @property
    def verdict(self) -> str:
        """The comparison's and the rules' together."""
        return worst([self.comparison.verdict, *(rule.verdict for rule in self.rules)])

    @property
    def kinds(self) -> list[str]:
        """Those of the comparison's reasons. The first leads the headline."""
        return [reason.kind for reason in (*self.comparison.failures, *self.comparison.doubts)]

    @property
    def calls(self) -> float:
        """For one case."""
        new = self.comparison.pairing.new
        return new.trials / len(new.cases)


def diff(
    before: System,
    after: System,
    rng: Generator,
    tags: Sequence[str] = (),
    rules: Sequence[Rule] = (),
) -> Diff:
    """Snapshot `before` and diff `after`, in the commands' own loops. `tags` has one a case."""
    old, new = (Tally(for_rules=bool(rules)) for _ in range(2))
    for row in range(len(before.odds)):
        for tally in (old, new):
            tally.declare(f"c{row}", "digest", tags[row : row + 1], checks=[CHECK])
    while (batch := snapshot_batch([samples_of(old, ("pass", ""))])).any():
        _run(before, dict(enumerate(batch.tolist())), old, rng)
    pairing = pair(old, new)
    while (batch := assess_pairs(pairing, Settings()).batch).any():
        _run(after, dict(enumerate(batch.tolist())), new, rng)
    while more := wanted_repeats(rules, comparison := compare(old, new)):
        _run(after, more, new, rng)
    return Diff(comparison, evaluate_rules(rules, new, comparison))


def _run(system: System, batch: dict[int, int], tally: Tally, rng: Generator) -> None:
    rows = np.repeat(list(batch), list(batch.values()))
    passes = (rng.random(len(rows)) < system.odds[rows]).tolist()
    tokens, seconds = (
        (0 * rows if usual is None else usual[rows] * rng.lognormal(0, system.spread, len(rows)))
        for usual in (system.tokens, system.seconds)
    )
    run, record = Run("run", 0), SystemRecord("system")
    for row, passed, used, took in zip(rows.tolist(), passes, tokens, seconds, strict=True):
        case, status = CaseRecord(f"c{row}", "digest"), "passed" if passed else "failed"
        trial = Trial(FORMAT, run, "w", "default", case, 0, status, record, scores=SCORES[passed])
        trial.calls = [Call("", "", "", Usage(int(used) + 1, 0))] if used else []
        trial.seconds = float(took)
        tally.add(trial)
