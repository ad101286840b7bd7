"""Cases, checks and workflows, written in Python."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from evalgate.base.errors import UsageError
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow
from evalgate.spec import Case, Workflow, parse
from evalgate.spec.case import parse_case

F = TypeVar("F", bound=Callable[..., Any])
CheckLike = Mapping[str, Any] | Callable[..., Any]


@overload
def case(function: Callable[[], Any], /) -> Case: ...
@overload
def case(
    *,
    id: str | None = None,
    expected: Any = None,
    tags: Sequence[str] = (),
    split: str | None = None,
    checks: Sequence[CheckLike] = (),
    **variables: Any,
) -> Callable[[Callable[[], Any]], Case]: ...
def case(function: Callable[[], Any] | None = None, /, **given: Any) -> Any:
    """Make a case. The function returns its input; other keywords are template variables."""
    own = {key: given.pop(key, None) for key in ("id", "expected", "tags", "split", "checks")}

    def make(function: Callable[[], Any]) -> Case:
        code = function.__code__
        place = f"{Path(code.co_filename).name}:{code.co_firstlineno}"
        derived = {"id": own["id"] or function.__name__, "checks": _checks(own["checks"] or ())}
        fields = own | derived | {"input": function(), "variables": given, "place": place}
        return parse_case(fields, place)

    return make(function) if function else make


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


def workflow(
    name: str,
    agent: Callable[..., Any],
    *,
    cases: Iterable[Case | Mapping[str, Any]] | str | Path,
    checks: Sequence[CheckLike] = (),
    root: str | Path = ".",
    **keys: Any,
) -> LoadedWorkflow:
    """Make a workflow whose one step is this function or class. `keys` are a workflow file's."""
    project, place = Project(Path(root)), f'workflow "{name}"'
    step = {"id": "agent", "python": f"{agent.__module__}:{getattr(agent, '__qualname__', '')}"}
    listed = [str(cases)] if isinstance(cases, str | Path) else list(cases)
    written = {"name": name, "steps": [step], "checks": _checks(checks), "cases": listed, **keys}
    parsed = parse(Workflow, written | {"place": place}, place)
    return LoadedWorkflow(
        project, project.root / f"{name}.yaml", parsed, functions={"agent": agent}
    )


def _checks(given: Iterable[CheckLike]) -> list[Mapping[str, Any]]:
    return [{"type": "python", "function": each} if callable(each) else each for each in given]
