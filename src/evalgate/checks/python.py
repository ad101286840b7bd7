"""A check that is the user's own function."""

import asyncio
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr
from pydantic.json_schema import SkipJsonSchema

from evalgate.base.errors import describe_error, suggest
from evalgate.base.threads import call_off_loop
from evalgate.base.values import shorten
from evalgate.checks.base import DEFAULT_THRESHOLD, AsyncCheck, Share
from evalgate.checks.finding import CheckError, Finding, quoted
from evalgate.checks.subject import Ask, Subject
from evalgate.worker.types import Result
from evalgate.worker.usercode import load_object

_KEYS = ("pass", "passed", "score", "reason", "message", "detail", "metrics")
_NO_VERDICT = "Return a bool, a score from 0 to 1, or a Result."


class Python(AsyncCheck):
    """The user's function, called with the Subject, says so."""

    output_only = False

    function: str | SkipJsonSchema[Callable[..., Any]] = Field(exclude=True)
    threshold: Share = DEFAULT_THRESHOLD
    timeout: float = Field(120.0, gt=0, exclude=True)
    _function: Any = PrivateAttr(None)

    @property
    def check_defaults(self) -> dict[str, Any]:
        """The function's name, or the name and role that `@evaluator` gave it."""
        name = getattr(self._function, "__name__", "")
        return getattr(
            self._function, "check_defaults", {"name": name} if name.isidentifier() else {}
        )

    def prepare(self, root: Path) -> Any:
        from evalgate.checks.source import evaluator_digest

        given = self.function
        self._function = load_object(given, root, self.place) if isinstance(given, str) else given
        try:
            inspect.signature(self._function).bind(None)
        except TypeError:
            raise ValueError("an evaluator takes one argument, the Subject. Change it.") from None
        return evaluator_digest(self._function, root)

    async def examine(self, output: Any, subject: Subject, ask: Ask) -> Finding:
        try:
            async with asyncio.timeout(self.timeout) as limit:
                returned = await call_off_loop(self._function, replace(subject, output=output))
        except (Exception, SystemExit) as error:
            if limit.expired():
                raise CheckError(f"the evaluator took over {self.timeout:g} s.") from None
            raise CheckError(
                f"the evaluator raised {shorten(describe_error(error), 300)}"
            ) from None
        return self._finding(_result(returned))

    def _finding(self, result: Result) -> Finding:
        passed, score = _plain(result.passed), _plain(result.score)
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


def _plain(value: Any) -> Any:
    """Unwrap numpy's scalars."""
    return value.item() if getattr(value, "shape", None) == () else value


def _result(returned: Any) -> Result:
    returned = _plain(returned)
    if isinstance(returned, Result):
        return returned
    if isinstance(returned, bool):
        return Result(passed=returned)
    if isinstance(returned, Real):
        return Result(score=float(returned))
    if not isinstance(returned, Mapping):
        raise CheckError(f"the evaluator returned {quoted(returned)}. {_NO_VERDICT}")
    others = {key: value for key, value in returned.items() if key not in _KEYS}
    for key, value in others.items():
        # A misspelt "pass" must not become a metric.
        if isinstance(_plain(value), bool) or not isinstance(_plain(value), Real):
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
        if not isinstance(_plain(value), Real) or not math.isfinite(value):
            raise CheckError(f'the evaluator\'s metric "{name}" is {quoted(value)}, not a number.')
    return {str(name): float(value) for name, value in given.items()}
