"""A check that is the user's own function."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field, PrivateAttr
from pydantic.json_schema import SkipJsonSchema

from evalgate.base.errors import suggest
from evalgate.base.values import shorten
from evalgate.checks.base import DEFAULT_THRESHOLD, AsyncCheck, Share
from evalgate.checks.finding import CheckError, Finding, quoted
from evalgate.checks.subject import Ask, Subject
from evalgate.project.code import CodeFailure, Function, ProjectCode
from evalgate.worker.types import Result

_KEYS = ("pass", "passed", "score", "reason", "message", "detail", "metrics")
_NO_VERDICT = "Return a bool, a score from 0 to 1, or a Result."


class Python(AsyncCheck):
    """The user's function, called with the Subject, says so."""

    output_only = False
    accepts_nothing = True

    function: str | SkipJsonSchema[Callable[..., Any]] = Field(exclude=True)
    threshold: Share = DEFAULT_THRESHOLD
    timeout: float = Field(120.0, gt=0, exclude=True)
    _function: Any = PrivateAttr(None)

    def load(self, code: ProjectCode) -> Mapping[str, Any]:
        """Load the function. Return its `fingerprint`, and its name and role as `defaults`."""
        self._function = Function("check", self.function, code, self.place, self.timeout)
        description: Mapping[str, Any] = self._function.description
        return description

    async def examine(self, output: Any, subject: Subject, ask: Ask) -> Finding:
        try:
            reply = await self._function.check(replace(subject, output=output))
        except CodeFailure as failure:
            if failure.kind == "timeout":
                raise CheckError(f"the evaluator took over {self.timeout:g} s.") from None
            raise CheckError(f"the evaluator raised {shorten(str(failure), 300)}") from None
        subject.metrics.update(_metrics(reply["metrics"]))
        return self._finding(_result(reply["value"]))

    def _finding(self, result: Result) -> Finding:
        passed, score = result.passed, result.score
        metrics = _metrics(result.metrics)
        if passed is None and score is None:
            if metrics:
                raise OnlyMetrics(metrics)
            raise CheckError(f"the evaluator gave no verdict. {_NO_VERDICT}")
        if passed is not None and not isinstance(passed, bool):
            raise CheckError(f'the evaluator\'s "pass" is {quoted(passed)}. Return a bool.')
        if score is not None and not (isinstance(score, int | float) and 0 <= score <= 1):
            raise CheckError(f"the evaluator's score is {quoted(score)}. Keep it from 0 to 1.")
        said = shorten(result.reason, 1000)
        if passed is None and score is not None:
            wanted = f"a score of {self.threshold:g} or more"
            return Finding(score >= self.threshold, wanted, f"{score:.3g}", score, said, metrics)
        wanted = "true from the evaluator"
        return Finding(bool(passed), wanted, quoted(passed), score, said, metrics)


class OnlyMetrics(CheckError):
    """Measurements with no verdict: all that a tracked check needs, too little for a gate."""

    def __init__(self, metrics: Mapping[str, float]) -> None:
        super().__init__('the evaluator gave only metrics. Add "pass", or set required: false.')
        self.metrics = metrics


def _result(returned: Any) -> Result:
    if isinstance(returned, bool):
        return Result(passed=returned)
    if isinstance(returned, int | float):
        return Result(score=float(returned))
    if not isinstance(returned, Mapping):
        raise CheckError(f"the evaluator returned {quoted(returned)}. {_NO_VERDICT}")
    others = {key: value for key, value in returned.items() if key not in _KEYS}
    for key, value in others.items():
        # A misspelt "pass" must not become a metric.
        if isinstance(value, bool) or not isinstance(value, int | float):
            advice = suggest(str(key), _KEYS)
            raise CheckError(f'the evaluator returned the unknown key "{key}". {advice}')
    return Result(
        returned.get("pass", returned.get("passed")),
        returned.get("score"),
        returned.get("reason") or returned.get("message") or returned.get("detail") or "",
        {**others, **_metrics(returned.get("metrics") or {})},
    )


def _metrics(given: Any) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise CheckError(f"the evaluator's metrics are {quoted(given)}. Return a dict of numbers.")
    for name, value in given.items():
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise CheckError(f'the evaluator\'s metric "{name}" is {quoted(value)}, not a number.')
    return {str(name): float(value) for name, value in given.items()}
