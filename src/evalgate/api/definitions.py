"""Cases, checks and workflows, written in Python."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow
from evalgate.spec import Case, Workflow, parse
from evalgate.spec.case import parse_case
from evalgate.worker.definitions import CheckLike, case_fields, written_checks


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

    def make(function: Callable[[], Any]) -> Case:
        fields = case_fields(function, given)
        return parse_case(fields, fields["place"])

    return make(function) if function else make


def workflow(
    name: str,
    agent: Callable[..., Any],
    *,
    cases: Iterable[Case | Mapping[str, Any]] | str | Path,
    checks: Sequence[CheckLike] = (),
    root: str | Path = ".",
    trusted: Sequence[str] = (),
    **keys: Any,
) -> LoadedWorkflow:
    """Make a workflow whose one step is this function or class. `keys` are a workflow file's."""
    project, place = Project(Path(root)), f'workflow "{name}"'
    step = {"id": "agent", "python": f"{agent.__module__}:{getattr(agent, '__qualname__', '')}"}
    listed = [str(cases)] if isinstance(cases, str | Path) else list(cases)
    written = {
        "name": name,
        "steps": [{**step, "trusted": trusted}],
        "checks": written_checks(checks),
        "cases": listed,
        **keys,
    }
    parsed = parse(Workflow, written | {"place": place}, place)
    return LoadedWorkflow(
        project, project.root / f"{name}.yaml", parsed, functions={"agent": agent}
    )
