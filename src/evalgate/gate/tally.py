"""The numbers of one workflow and variant, gathered a trial at a time."""

import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple, TypeVar

from msgspec import Struct

from evalgate.base.values import shorten
from evalgate.trials import Call, Trial
from evalgate.trials.confusion import ConfusionMatrix
from evalgate.trials.pass_rate import pass_rate
from evalgate.trials.record import OWN_CODE_KINDS

REASON_WIDTH = 140
INPUT_WIDTH = 80
ERROR_WIDTH = 400  # an error's message ends with its fix
# `own_tokens` and `own_cost` leave out judges and discounts; `own_seconds`, reused replies.
# `seen_tokens` also leaves out calls that could not be counted, so it is a floor.
# `skipped` holds a 0 for each check not reached.
Kind = Literal[
    "pass",
    "score",
    "skipped",
    "metric",
    "tokens",
    "cost",
    "seconds",
    "own_tokens",
    "seen_tokens",
    "own_cost",
    "own_seconds",
]
Key = tuple[Kind, str]  # with the name of a check, metric or step; "" is the whole trial
RunLabel = Literal["failed", "mixed", "error", "unchecked", "passed"]
T = TypeVar("T")


class CheckInfo(NamedTuple):
    """What identifies a check. Its digest changes when it is edited."""

    name: str
    type: str
    step: str
    digest: str
    required: bool


class FailedChecks(NamedTuple):
    """How a trial failed, so that it can be judged again on some of its checks."""

    crashed: bool
    failed: frozenset[str]
    skipped: frozenset[str]
    fault: str = ""  # its kind, such as crash or timeout


class CaseTally(Struct, gc=False):
    """One case's trials, counted by how they ended."""

    id: str
    digest: str
    tags: tuple[str, ...]
    split: str | None
    checks: tuple[CheckInfo, ...] = ()
    passed: int = 0
    failed: int = 0
    errors: int = 0
    unchecked: int = 0  # ran to the end, but no required check looked at it
    next_repeat: int = 0
    seconds: float = 0.0
    reason: str = ""  # of a failure
    input: str = ""  # its start, kept only once the case has failed
    reached_out: bool = False  # a trial asked a model, a host or a program, or may have

    @property
    def trials(self) -> int:
        """How many have run, errors included."""
        return self.passed + self.failed + self.errors + self.unchecked

    @property
    def status(self) -> Literal["failed", "error", "unchecked", "passed"]:
        """That of its worst trial."""
        if self.failed:
            return "failed"
        return "error" if self.errors else "unchecked" if self.unchecked else "passed"

    @property
    def label(self) -> RunLabel:
        """The word for this case in every report of a run. `mixed` both passed and failed."""
        return "mixed" if self.failed and self.passed else self.status


class Column:
    """One measure's values, each with its case's row. NaN is a value that is not known."""

    def __init__(self) -> None:
        self.rows = array("I")
        self.values = array("d")

    def add(self, row: int, value: float) -> None:
        """Append one trial's value."""
        self.rows.append(row)
        self.values.append(value)


class Tally:
    """Keeps twelve bytes for each number of a trial, and never the trial itself."""

    def __init__(
        self, trials: Iterable[Trial] = (), *, for_rules: bool = True, beside: "Tally | None" = None
    ) -> None:
        """Without `for_rules`, it keeps only what a comparison reads: a third as much.

        Ids and digests that the tally `beside` it holds are not stored a second time.
        """
        self._for_rules, self._beside = for_rules, beside
        self.workflow = self.variant = self.model = ""
        self.cases: list[CaseTally] = []
        self.rows: dict[str, int] = {}  # by case id
        self.ad_hoc: set[str] = set()  # the ids of single inputs, which no cases file holds
        self.columns: defaultdict[Key, Column] = defaultdict(Column)
        self.failures: list[tuple[int, FailedChecks]] = []  # with the case's row
        self.errors: dict[tuple[str, int, int], str] = {}  # by run, row and repeat: the reason
        self.metrics_only: set[str] = set()  # checks that gave metrics in place of a score
        self.confusions: defaultdict[str, ConfusionMatrix] = defaultdict(
            ConfusionMatrix
        )  # by check
        self._shared: dict[Any, Any] = {}
        for trial in trials:
            self.add(trial)

    def declare(
        self,
        case_id: str,
        digest: str,
        tags: Sequence[str] = (),
        split: str | None = None,
        checks: Iterable[CheckInfo] = (),
    ) -> int:
        """Make a case known before it has run, and return its row."""
        if case_id not in self.rows:
            if self._beside and case_id in self._beside.rows:
                twin = self._beside.cases[self._beside.rows[case_id]]
                case_id, digest = twin.id, twin.digest if twin.digest == digest else digest
            self.rows[case_id] = len(self.cases)
            shared = self._share(tuple(tags)), self._share(split), self._share(tuple(checks))
            self.cases.append(CaseTally(case_id, digest, *shared))
        return self.rows[case_id]

    def add(self, trial: Trial) -> None:
        """Count a trial. It supersedes an earlier error of the same run, case and repeat."""
        self.workflow, self.variant = trial.workflow, trial.variant
        self.model = self.model or trial.system.model
        row = self.declare(trial.case.id, trial.case.digest, trial.case.tags, trial.case.split)
        case = self.cases[row]
        if trial.case.ad_hoc:
            self.ad_hoc.add(case.id)
        case.next_repeat = max(case.next_repeat, trial.repeat + 1)
        if case.errors and self.errors.pop((trial.run.id, row, trial.repeat), None) is not None:
            case.errors -= 1
        if trial.status == "error":
            key = sys.intern(trial.run.id), row, trial.repeat
            case.errors += key not in self.errors
            self.errors[key] = sys.intern(shorten(trial.reason, ERROR_WIDTH))
            return
        case.seconds += trial.seconds
        self._add_checks(row, trial)
        self._add_outcome(row, trial)
        if trial.earlier:
            return
        own = [call for call in trial.all_calls() if call.purpose == "step"]
        case.reached_out = case.reached_out or bool(own) or not _is_offline(trial)
        if own:
            self.columns["own_tokens", ""].add(row, _total([call.usage.tokens for call in own]))
            costs = [call.list_cost_usd or call.usage.cost_usd for call in own]
            self.columns["own_cost", ""].add(row, _total(costs))
        if seen := [call.usage.tokens for call in own if call.backend != "unseen"]:
            self.columns["seen_tokens", ""].add(row, _total(seen))
        if not any(call.reused for call in own):
            self.columns["own_seconds", ""].add(row, trial.seconds)
        if self._for_rules:
            self._add_details(row, trial)

    @property
    def trials(self) -> int:
        """How many trials were counted, errors included."""
        return sum(case.trials for case in self.cases)

    @property
    def checks(self) -> set[CheckInfo]:
        """The checks that any case has."""
        return {check for checks in {case.checks for case in self.cases} for check in checks}

    def pass_rate(self, chosen: Iterable[bool] | None = None, unknown: float = 0.0) -> float:
        """Return the pass rate of all cases, or of those that `chosen` marks, row by row.

        Cases weigh the same. An error, or a trial that nothing checked, counts as `unknown`.
        """
        cases = self.cases if chosen is None else compress(self.cases, chosen)
        return pass_rate((c.passed + unknown * (c.errors + c.unchecked), c.trials) for c in cases)

    def pass_rates(self) -> dict[str, float]:
        """Return each case's share of passes. Errors stay in the denominator."""
        return {case.id: case.passed / trials for case in self.cases if (trials := case.trials)}

    def cases_with_calls(self) -> set[str]:
        """Return the ids of the cases whose steps are known to have asked a model."""
        rows = self.columns.get(("own_tokens", ""), Column()).rows
        return {self.cases[row].id for row in set(rows)}

    def error_reasons(self) -> dict[str, str]:
        """Return one reason for each case that has an error."""
        return {self.cases[row].id: reason for (_, row, _), reason in self.errors.items()}

    def commonest_error(self) -> str:
        """Return the reason that most errors share, or nothing."""
        return Counter(self.errors.values()).most_common(1)[0][0] if self.errors else ""

    def _share(self, value: T) -> T:
        shared: T = self._shared.setdefault(value, value)
        return shared

    def _add_checks(self, row: int, trial: Trial) -> None:
        case = self.cases[row]
        checks = tuple(
            CheckInfo(s.name, s.type, s.step, s.digest, s.required) for s in trial.scores
        )
        if checks != case.checks:
            # A trial that stopped early may not list every check.
            ran = case.passed or case.failed or case.unchecked or trial.status != "passed"
            known = {check.name: check for check in (*(case.checks if ran else ()), *checks)}
            case.checks = self._share(tuple(known.values()))
        for score in trial.scores:
            if score.labels and score.type == "choice":
                self.confusions[score.name].add(case.id, *score.labels)
            if score.skipped:
                self.columns["skipped", score.name].add(row, 0.0)
            elif score.score is None and score.passed:
                self.metrics_only.add(score.name)
            else:
                value = math.nan if score.score is None else score.score
                self.columns["score", score.name].add(row, value)

    def _add_outcome(self, row: int, trial: Trial) -> None:
        case = self.cases[row]
        required = [score for score in trial.scores if score.required]
        if trial.status == "passed" and not required:
            case.unchecked += 1
            return
        self.columns["pass", ""].add(row, trial.status == "passed")
        if trial.status == "passed":
            case.passed += 1
            return
        case.failed += 1
        case.reason = case.reason or sys.intern(shorten(trial.reason, REASON_WIDTH))
        case.input = case.input or shorten(trial.case.input, INPUT_WIDTH)
        unmet = [score for score in required if not score.passed]
        failure = FailedChecks(
            crashed=trial.fault is not None or not unmet,
            failed=frozenset(score.name for score in unmet if not score.skipped),
            skipped=frozenset(score.name for score in unmet if score.skipped),
            fault=trial.fault.kind if trial.fault else "",
        )
        self.failures.append((row, self._share(failure)))

    def _add_details(self, row: int, trial: Trial) -> None:
        for name, value in trial.metrics.items():
            self.columns["metric", name].add(row, value if math.isfinite(value) else math.nan)
        self.columns["seconds", ""].add(row, trial.seconds)
        is_known = any(call.purpose == "step" for call in trial.all_calls())
        if not is_known and any(step.kind in OWN_CODE_KINDS for step in trial.steps):
            self.columns["tokens", ""].add(row, math.nan)  # unreported, which is not none
            self.columns["cost", ""].add(row, math.nan)
        else:
            self._add_calls(row, ("tokens", ""), ("cost", ""), list(trial.all_calls()))
        calls: defaultdict[str, list[Call]] = defaultdict(list)
        for step in trial.steps:
            if step.status != "skipped":
                self.columns["seconds", step.id].add(row, step.working_seconds)
                calls[step.id] += [call for attempt in step.attempts for call in attempt.calls]
        for step_id, made in calls.items():
            self._add_calls(row, ("tokens", step_id), ("cost", step_id), made)
        required = [score for score in trial.scores if score.required]
        if required or trial.status != "passed":
            results = [(step.id, step.status == "passed") for step in trial.steps]
            results += [(score.step, score.passed) for score in required if score.step]
            failed = {step_id for step_id, passed in results if not passed}
            for step_id in dict(results):
                self.columns["pass", step_id].add(row, step_id not in failed)

    def _add_calls(self, row: int, tokens: Key, cost: Key, calls: list[Call]) -> None:
        if calls := [call for call in calls if call.purpose != "discarded"]:
            self.columns[tokens].add(row, _total([call.usage.tokens for call in calls]))
            self.columns[cost].add(row, _total([call.usage.cost_usd for call in calls]))


def _is_offline(trial: Trial) -> bool:
    attempts = [attempt for step in trial.steps for attempt in step.attempts]
    watched = any(attempt.capture for attempt in attempts)
    return watched and not any(attempt.unseen for attempt in attempts)


def _total(values: Sequence[float | None]) -> float:
    return sum(math.nan if value is None else value for value in values)


def tally_trials(trials: Iterable[Trial]) -> dict[tuple[str, str], Tally]:
    """Return a tally for each workflow and variant."""
    tallies: defaultdict[tuple[str, str], Tally] = defaultdict(Tally)
    for trial in trials:
        tallies[trial.workflow, trial.variant].add(trial)
    return dict(sorted(tallies.items()))
