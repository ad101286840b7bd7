"""eddgate's eval-results.json, as trials."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, read_text
from evalgate.trials import FORMAT, CaseRecord, Run, Score, SystemRecord, Trial

_SHAPE = 'Write a list of {"stepId", "evalType", "score", "passed"}, with scores from 0 to 1.'


class _Result(msgspec.Struct, rename="camel"):
    step_id: str
    eval_type: str
    score: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    passed: bool | None = None
    reasoning: str | None = None


def read_results(path: Path) -> Iterator[Trial]:
    """Yield each result as a case of its own. One with no score or verdict is an error."""
    try:
        results = msgspec.convert(json.loads(read_text(path)), list[_Result])
    except json.JSONDecodeError as error:
        place = f"{display_path(path)}:{error.lineno}"
        raise UsageError(f"not valid JSON: {error.msg}. {_SHAPE}", place) from None
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"{error}. {_SHAPE}", display_path(path)) from None
    run = Run("results", len(results), "imported")
    for number, result in enumerate(results, 1):
        name = f"{result.step_id}.{result.eval_type}"
        whole = result.score is not None and result.passed is not None
        reason = (result.reasoning or f"scored {result.score}") if whole else "a value is missing"
        passed = whole and bool(result.passed)
        yield Trial(
            FORMAT,
            run,
            path.name,
            "default",
            CaseRecord(f"{name} #{number}", ""),
            0,
            "passed" if passed else "failed" if whole else "error",
            SystemRecord(""),
            scores=[Score(name, result.eval_type, result.score, passed, reason, result.step_id)],
        )
