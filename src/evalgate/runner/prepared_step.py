"""A step made ready to run: its settings resolved, its checks and templates compiled."""

import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.template import Template, compile_texts, templates_in
from evalgate.checks import CheckBuilder, PreparedCheck
from evalgate.models import Model, resolve_model
from evalgate.project.code import Function
from evalgate.project.code.checkout import installed_sources
from evalgate.project.folder import Project
from evalgate.spec import Check, Step


@dataclass(frozen=True, eq=False)
class PreparedStep:
    """A step that is ready to run, with its model, templates and checks resolved."""

    step: Step  # with the workflow's and the variant's settings filled in
    checkers: list[PreparedCheck]
    template: Template | None
    model: Model | None = None
    function: Function | None = None  # a Python step's function or class
    argv: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # for a command's PYTHONPATH
    body: Any = None  # an HTTP body, with a `Template` for each text

    @property
    def templates(self) -> list[Template]:
        """The templates of the prompt and of an HTTP body."""
        return [*([self.template] if self.template else []), *templates_in(self.body)]

    @property
    def reads(self) -> set[str]:
        """Return the steps whose outputs this one is given."""
        paths = (path.split(".") for template in self.templates for path in template.paths)
        named = {path[1] for path in paths if path[0] == "steps" and len(path) > 1}
        return named | set(self.step.depends_on)

    @property
    def identity(self) -> Any:
        """What decides the step's behaviour, beside its role's prompt and the project's files."""
        settings = self.step.model_dump(
            mode="json", exclude_defaults=True, exclude={"checks", "name"}
        )
        repairing = [checker.digest for checker in self.checkers if repairs(self.step, checker)]
        model = self.model.id if self.model else self.step.model
        # A snapshot from when a function got no earlier turns must not speak for it.
        roles = self.function.description["roles"].values() if self.function else ()
        given = "history" if {"history", "chat"} & {*roles} else ""
        return [settings | {"model": model}, repairing, given]


def step_checks(step: Step, builder: CheckBuilder) -> list[PreparedCheck]:
    """Prepare a step's own checks, among them that of its `output_schema`."""
    checks = list(step.checks)
    if step.output_schema is not None:
        checks.insert(0, Check(type="json_schema", schema=step.output_schema, place=step.place))
    for check in checks:
        if check.step not in (None, step.id):
            problem = "a step's check looks at that step. Move it to the workflow's `checks`."
            raise UsageError(problem, check.place)
    return builder.build(checks, f"{step.id}.")


def repairs(step: Step, checker: PreparedCheck) -> bool:
    """Tell whether a check makes its step try again, which makes it part of the system."""
    return (checker.check.on_fail or step.on_fail) == "retry"


def prepare_step(
    step: Step,
    checkers: list[PreparedCheck],
    project: Project,
    given: Callable[..., Any] | None = None,
) -> PreparedStep:
    """Load what a step runs. `given` is a function from a program. Raises `UsageError`."""
    config = project.config
    template = None if step.prompt is None else Template(step.prompt, step.place)
    if step.kind == "model":
        model = resolve_model(step.model or config.model, config, step.place)
        return PreparedStep(step, checkers, template, model)
    if step.python:
        function = Function("step", given or step.python, project.code, step.place, step.timeout)
        return PreparedStep(step, checkers, template, None, function)
    if step.command:
        argv = _argv(step.command, project, step.place)
        sources = _sources(argv[0], project, step.place)
        return PreparedStep(step, checkers, template, argv=argv, sources=sources)
    body = compile_texts(step.http.body, partial(Template, place=step.place)) if step.http else None
    return PreparedStep(step, checkers, template, body=body)


def _argv(command: str | Sequence[str], project: Project, place: str) -> tuple[str, ...]:
    """Split a command with no shell. Files of the project are found from any folder."""
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise UsageError(f"the command cannot be read: {error}.", place) from None
    if isinstance(command, str) and {"|", "||", "&&", ">", "<", ";"} & set(words):
        raise UsageError('a command gets no shell. Write [sh, -c, "..."] to have one.', place)
    root, path = project.root, project.code.program_path
    words = project.code.guard.command(words, root)
    argv = tuple(str(root / word) if _names_file(word, root) else word for word in words)
    if not argv or not shutil.which(argv[0], path=path):
        raise UsageError(f'"{words[0] if words else ""}" is not a program. Check its path.', place)
    return argv


def _sources(program: str, project: Project, place: str) -> tuple[str, ...]:
    """A command must run today's source, not the copy that `pip install .` made earlier."""
    found = (shutil.which(name, path=project.code.program_path) for name in (program, "python"))
    try:
        folders = [
            str(folder)
            for path in filter(None, found)
            for folder in installed_sources(Path(path).absolute(), project.root, project.checkout)
        ]
    except UsageError as error:
        raise UsageError(str(error), place) from None
    return tuple(dict.fromkeys(folders))


def _names_file(word: str, root: Path) -> bool:
    return (
        len(Path(word).name) < 200
        and len(word) < 2000
        and ("." in word or "/" in word)
        and (root / word).is_file()
    )
