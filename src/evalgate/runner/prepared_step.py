"""A step made ready to run: its settings resolved, its checks and templates compiled."""

import hashlib
import inspect
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from evalgate.base.errors import UsageError
from evalgate.base.template import Template
from evalgate.base.values import digest
from evalgate.checks import PreparedCheck, build_checkers
from evalgate.models import Model, resolve_model
from evalgate.spec import Check, Config, Step
from evalgate.worker.usercode import load_object, source_digest


@dataclass(frozen=True, eq=False)
class PreparedStep:
    step: Step  # with the workflow's and the variant's settings filled in
    checkers: list[PreparedCheck]
    template: Template | None
    model: Model | None = None
    function: Callable[..., Any] | None = None  # a Python step's function or class
    takes_context: bool = False
    source: str = ""  # digest of the project's files that it runs
    argv: tuple[str, ...] = ()
    body: Any = None  # an HTTP body, with a `Template` for each text

    @property
    def templates(self) -> list[Template]:
        return [*([self.template] if self.template else []), *_leaves(self.body)]

    @property
    def reads(self) -> set[str]:
        """Return the steps whose outputs this one is given."""
        paths = (path.split(".") for template in self.templates for path in template.paths)
        named = {path[1] for path in paths if path[0] == "steps" and len(path) > 1}
        return named | set(self.step.depends_on)

    @property
    def identity(self) -> Any:
        """What decides the step's behaviour, beside its role's prompt."""
        settings = self.step.model_dump(
            mode="json", exclude_defaults=True, exclude={"checks", "name"}
        )
        # Checks that repair or let the run go on shape the output too.
        repairs = [
            c.digest for c in self.checkers if (c.check.on_fail or self.step.on_fail) == "retry"
        ]
        model = self.model.id if self.model else self.step.model
        return [settings | {"model": model}, repairs, self.source]


def prepare_step(
    step: Step, root: Path, config: Config, judge: str, function: Callable[..., Any] | None = None
) -> PreparedStep:
    checks = list(step.checks)
    if step.output_schema is not None:
        checks.insert(0, Check(type="json_schema", schema=step.output_schema, place=step.place))
    for check in checks:
        if check.step not in (None, step.id):
            problem = "a step's check looks at that step. Move it to the workflow's `checks`."
            raise UsageError(problem, check.place)
    checkers = build_checkers(
        checks, root, prefix=f"{step.id}.", judge_model=judge, named_models=config.models
    )
    template = None if step.prompt is None else Template(step.prompt, step.place)
    if step.kind == "model":
        model = resolve_model(step.model or config.model, config, step.place)
        servers = (
            config.mcp_servers.get(t.split(":")[1]) for t in step.tools if t.startswith("mcp:")
        )
        words = [word for server in servers if server for word in server.argv]
        words += [
            t.split(":")[1].replace(".", "/") + ".py" for t in step.tools if t.startswith("python:")
        ]
        return PreparedStep(step, checkers, template, model, source=_files_digest(words, root))
    if step.python:
        function = function or load_object(step.python, root, step.place)
        return PreparedStep(
            step,
            checkers,
            template,
            None,
            function,
            _takes_context(function, step),
            source_digest(function, root),
        )
    if step.command:
        argv = _argv(step.command, root, step.place)
        return PreparedStep(step, checkers, template, argv=argv, source=_files_digest(argv, root))
    body = _templated(step.http.body, step.place) if step.http else None
    return PreparedStep(step, checkers, template, body=body)


def _takes_context(function: Callable[..., Any], step: Step) -> bool:
    own: tuple[None, ...] = ()
    if inspect.isclass(function):
        if not hasattr(function, "run"):
            raise UsageError(f'"{step.python}" needs a method run(input, context).', step.place)
        function, own = cast(Any, function).run, (None,)
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in such as `str`
        return False
    positional = [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    # An optional second argument is the user's own, unless it is named for us.
    second = positional[len(own) + 1 :][:1]
    wanted = any(p.default is p.empty or p.name in ("context", "ctx") for p in second)
    try:
        signature.bind(*own, *[None] * (1 + wanted))
    except TypeError:
        problem = f'"{step.python}" must take the input, and may take a context after it.'
        raise UsageError(problem, step.place) from None
    return wanted


def _argv(command: str | Sequence[str], root: Path, place: str) -> tuple[str, ...]:
    """Split a command with no shell. Files of the project are found from any folder."""
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise UsageError(f"the command cannot be read: {error}.", place) from None
    if isinstance(command, str) and {"|", "||", "&&", ">", "<", ";"} & set(words):
        raise UsageError('a command gets no shell. Write [sh, -c, "..."] to have one.', place)
    argv = tuple(str(root / word) if _names_file(word, root) else word for word in words)
    if not argv or not shutil.which(argv[0]):
        raise UsageError(f'"{words[0] if words else ""}" is not a program. Check its path.', place)
    return argv


def _files_digest(words: Sequence[str], root: Path) -> str:
    """Fingerprint the project's files among some words, such as a command's script."""
    paths = (root / word for word in words if _names_file(word, root))
    own = [path for path in paths if path.is_relative_to(root) and ".venv" not in path.parts]
    return digest([hashlib.sha256(path.read_bytes()).hexdigest() for path in own]) if own else ""


def _names_file(word: str, root: Path) -> bool:
    return (
        len(Path(word).name) < 200
        and len(word) < 2000
        and ("." in word or "/" in word)
        and (root / word).is_file()
    )


def _templated(body: Any, place: str) -> Any:
    if isinstance(body, dict):
        return {key: _templated(value, place) for key, value in body.items()}
    if isinstance(body, list):
        return [_templated(value, place) for value in body]
    return Template(body, place) if isinstance(body, str) else body


def _leaves(body: Any) -> list[Template]:
    if isinstance(body, dict | list):
        values = body.values() if isinstance(body, dict) else body
        return [leaf for value in values for leaf in _leaves(value)]
    return [body] if isinstance(body, Template) else []
