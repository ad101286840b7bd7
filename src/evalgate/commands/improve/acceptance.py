"""Whether a candidate is accepted: the ordinary comparison and rules, and a test across cases."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

from msgspec import Struct

from evalgate.base.values import pluralize
from evalgate.commands.improve.splits import HELD_OUT, TRAIN, VALIDATION, Splits
from evalgate.gate import stats
from evalgate.gate.comparison import CaseChange, Comparison, Settings, compare, join_names, points
from evalgate.gate.pairing import Results
from evalgate.gate.rules import evaluate_rules, worst
from evalgate.gate.tally import Tally
from evalgate.report.wording import dollars, duration
from evalgate.spec import Rule
from evalgate.spec.improve import ImproveSettings
from evalgate.trials import Trial
from evalgate.trials.verdict import Verdict

FEWEST_HELD_OUT = 6  # with fewer, even a gain on every case is not significant
_ROUNDING = 1e-9
# Worked examples lengthen a prompt by design. The report says by how much, and rules can bound it.
_COMPARING = Settings(unbounded=("tokens", "cost"))
Test = Literal[
    "gain", "min_improvement", "overfitting", "scores", "new_fails", "protected", "rules", "cost",
    "duration",
]  # fmt: skip


class TestResult(Struct):
    """The outcome of one test for accepting a candidate."""

    test: Test
    verdict: Verdict
    message: str


class SplitPassRates(Struct):
    """Pass rates on the cases of one split that both sides ran. An error is no pass."""

    cases: int
    baseline: float
    candidate: float


@dataclass(frozen=True)
class HeldOutTrials:
    """Trials of the prompts in use and of the one finalist."""

    baseline: Sequence[Trial]
    candidate: Sequence[Trial]
    splits: Splits
    held_out: Collection[str]  # the cases that the gate set out to run
    protected: Collection[str]
    repeats: int  # later repeats only check cases that seemed to break

    def tallies(self, ids: Collection[str], *, rechecks: bool = False) -> tuple[Tally, Tally]:
        """A recheck follows a bad result, so counting it in a rate would flatter the candidate."""
        old, new = (
            Tally(
                trial
                for trial in side
                if trial.case.id in ids
                and (trial.repeat < self.repeats or (rechecks and trial.status != "error"))
            )
            for side in (self.baseline, self.candidate)
        )
        return old, new

    @cached_property
    def shared(self) -> set[str]:
        """The ids of the cases that both sides ran, in any split."""
        return {t.case.id for t in self.baseline} & {t.case.id for t in self.candidate}

    def changes(self) -> list[CaseChange]:
        """Return what happened to each shared case, rechecks included."""
        return compare(*self.tallies(self.shared, rechecks=True), _COMPARING).cases

    def broken(self) -> list[str]:
        """A break that rechecks have not cleared still counts."""
        return [change.id for change in self.changes() if has_broken(change)]

    def rates(self) -> dict[str, SplitPassRates]:
        """Return both sides' pass rates for each split that has shared cases."""
        found = {}
        for split in (TRAIN, VALIDATION, HELD_OUT):
            ids = {case for case in self.shared if self.splits.names[case] == split}
            if ids := ids & set(self.held_out) if split == HELD_OUT else ids:
                old, new = (side.pass_rate() for side in self.tallies(ids))
                found[split] = SplitPassRates(len(ids), old, new)
        return found

    def unknown(self, ids: Collection[str]) -> list[str]:
        """Return the cases that lack a result on either side."""
        sides = self.tallies(ids)
        return [c for c in ids if any(sum(_results(t, c)) < self.repeats for t in sides)]

    def gain(self, unknown: float) -> stats.Difference:
        """Test the held-out cases. Unknown results count as `unknown`, the baseline's as 1 less."""
        old, new = self.tallies(self.held_out)
        before, after = self._by_input(old, 1 - unknown), self._by_input(new, unknown)
        return stats.paired_test(before, after)

    def _by_input(self, tally: Tally, unknown: float) -> list[float]:
        """Copies of one input are one piece of evidence."""
        counts = [_results(tally, case) for case in self.held_out]
        known = [sum(each) for each in counts]
        missing = [self.repeats - count for count in known]
        results = Results.of_totals([passed for passed, _ in counts], known, missing)
        copies = defaultdict(list)
        for case, share in zip(self.held_out, results.filled(unknown).means.tolist(), strict=True):
            copies[self.splits.inputs[case]].append(share)
        return [fmean(shares) for shares in copies.values()]


def has_broken(change: CaseChange) -> bool:
    """Tell whether a case broke, or may have and has not been cleared."""
    return change.label == "broke" or (change.suspect and change.label != "error")


def _results(tally: Tally, case_id: str) -> tuple[int, int]:
    case = tally.cases[tally.rows[case_id]] if case_id in tally.rows else None
    return (case.passed, case.failed) if case else (0, 0)


@dataclass
class CandidateTests:
    """The tests that a candidate went through, and their results."""

    gain: stats.Difference  # with every unknown result against the candidate
    comparison: Comparison  # of the held-out cases
    findings: list[TestResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """The worst result: only a candidate that passes every test is accepted."""
        return worst(finding.verdict for finding in self.findings)

    @property
    def overfitting(self) -> bool:
        """Whether it gained on the cases that it was tuned on, and lost on the others."""
        return any(finding.test == "overfitting" for finding in self.findings)

    def add(self, test: Test, holds: bool | None, message: str) -> None:
        """Record a test. `holds` is None where missing results leave it open."""
        verdict: Verdict = "inconclusive" if holds is None else "pass" if holds else "fail"
        self.findings.append(TestResult(test, verdict, message))


def decide(
    evidence: HeldOutTrials,
    settings: ImproveSettings,
    rules: Sequence[Rule],
    cost: float | None,
    seconds: float,
) -> CandidateTests:
    """Accept only what would pass however the unknown results had gone."""
    old, new = evidence.tallies(evidence.held_out)
    decision = CandidateTests(evidence.gain(unknown=0), compare(old, new, _COMPARING))
    _test_gain(decision, evidence, settings.min_improvement)
    _test_cases(decision, evidence, allow_new_fails=settings.allow_new_fails)
    _test_rules(decision, rules, old, new)
    _test_spending(decision, settings, cost, seconds)
    return decision


def check_rules(rules: Sequence[Rule], trials: Sequence[Trial]) -> None:
    """Refuse a rule with an unknown metric now, not after the search has been paid for."""
    if rules and trials:
        tally = Tally(trials)
        evaluate_rules(rules, tally, compare(tally, tally, _COMPARING))


def is_gain(difference: stats.Difference) -> bool:
    """Tell whether a difference is a rise beyond chance."""
    return difference.significant and difference.change > 0


def _test_gain(decision: CandidateTests, evidence: HeldOutTrials, least: float) -> None:
    gain, best_case = decision.gain, evidence.gain(unknown=1)
    lacking = pluralize(len(evidence.unknown(evidence.held_out)), "held-out case")
    depends = f"It hangs on {lacking} without a result."
    if is_gain(gain):
        decision.add("gain", True, f"The gain is beyond chance (p = {gain.p_value:.2g}).")
    elif is_gain(best_case):
        decision.add("gain", None, f"A gain can be neither shown nor ruled out. {depends}")
    elif gain.change > 0:
        more = f" About {gain.size_needed:,} held-out cases would tell." if gain.size_needed else ""
        decision.add("gain", False, f"The gain could be chance (p = {gain.p_value:.2g}).{more}")
    else:
        decision.add("gain", False, "The held-out cases show no gain.")
    if least and gain.change >= least - _ROUNDING:
        decision.add("min_improvement", True, f"The gain reaches {points(least)}.")
    elif least and best_case.change >= least - _ROUNDING:
        decision.add("min_improvement", None, f"The gain may reach {points(least)}. {depends}")
    elif least:
        decision.add("min_improvement", False, f"The gain is below {points(least)}.")
    seen = (rates for split, rates in evidence.rates().items() if split != HELD_OUT)
    if best_case.change < 0 and any(rates.candidate > rates.baseline for rates in seen):
        problem = "Overfitting: it does better on the cases it was tuned on, and worse on others."
        decision.add("overfitting", False, problem)
    if is_gain(gain):
        for failure in decision.comparison.failures:
            if failure.kind != "protected":  # these are judged after their rechecks
                decision.add("scores", False, failure.text)


def _test_cases(
    decision: CandidateTests, evidence: HeldOutTrials, *, allow_new_fails: bool
) -> None:
    broken = evidence.broken()
    guarded: list[tuple[Test, str, Collection[str]]] = [
        ("protected", "protected case", evidence.protected),
        ("new_fails", "held-out case", () if allow_new_fails else evidence.held_out),
    ]
    for test, noun, ids in guarded:
        if lost := [case for case in broken if case in ids]:
            decision.add(test, False, f"{pluralize(len(lost), noun)} broke: {join_names(lost)}.")
        elif unknown := evidence.unknown(ids):
            decision.add(
                test, None, f"No result for {pluralize(len(unknown), noun)}: {join_names(unknown)}."
            )
        elif ids:
            decision.add(test, True, f"No {noun} broke.")


def _test_rules(decision: CandidateTests, rules: Sequence[Rule], old: Tally, new: Tally) -> None:
    """A candidate must keep the rules that hold today. It need not mend the others."""
    if not (old.trials and new.trials):
        return
    before = evaluate_rules(rules, old, compare(old, old, _COMPARING))
    for was, now in zip(before, evaluate_rules(rules, new, decision.comparison), strict=True):
        if now.verdict == "pass":
            decision.add("rules", True, f"{now.rule} holds.")
        elif was.verdict == "fail" or (was.value is None and now.value is None):
            decision.notes.append(f"Neither prompt meets the rule {now.rule} on held-out cases.")
        elif now.verdict == "fail":
            decision.add("rules", False, f"{now.rule} no longer holds. {now.message}".strip())
        else:
            decision.add("rules", None, f"{now.rule} cannot be told: {now.gap}.")


def _test_spending(
    decision: CandidateTests, settings: ImproveSettings, cost: float | None, seconds: float
) -> None:
    if (most := settings.max_cost_usd) is not None:
        holds = None if cost is None else cost <= most
        decision.add(
            "cost", holds, f"The run's cost is {dollars(cost)}; the limit is {dollars(most)}."
        )
    if (most := settings.max_duration_seconds) is not None:
        took = f"The run took {duration(seconds)}; the limit is {duration(most)}."
        decision.add("duration", seconds <= most, took)
