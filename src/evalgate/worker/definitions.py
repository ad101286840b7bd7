"""The decorators that mark cases and checks in users' modules."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from evalgate.base.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])
CheckLike = Mapping[str, Any] | Callable[..., Any]
_OWN_KEYS = ("id", "expected", "tags", "split", "checks")


@overload
def evaluator(function: F, /) -> F: ...
@overload
def evaluator(
    *, role: Literal["gate", "metric"] = "gate", name: str | None = None
) -> Callable[[F], F]: ...
def evaluator(function: Any = None, /, *, role: str = "gate", name: str | None = None) -> Any:
    """Mark a function of a `Subject` as a check: a gate must pass, a metric is only tracked."""
    if role not in ("gate", "metric"):
        raise UsageError(f'an evaluator\'s role is "gate" or "metric", not "{role}".')

    def mark(function: Any) -> Any:
        function.check_defaults = {"name": name or function.__name__, "required": role == "gate"}
        return function

    return mark(function) if function else mark


def case_fields(function: Callable[[], Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of the case that `@case(**given)` makes of a function."""
    code = function.__code__
    return {
        **{key: given.get(key) for key in _OWN_KEYS},
        "id": given.get("id") or function.__name__,
        "checks": written_checks(given.get("checks") or ()),
        "input": function(),
        "variables": {key: value for key, value in given.items() if key not in _OWN_KEYS},
        "place": f"{Path(code.co_filename).name}:{code.co_firstlineno}",
    }


def written_checks(given: Iterable[CheckLike]) -> list[Mapping[str, Any]]:
    """Return checks as a workflow file has them. A bare function is a `python` check."""
    return [{"type": "python", "function": each} if callable(each) else each for each in given]
