"""Makes checks ready to run: validated, named and fingerprinted."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import digest
from evalgate.checks.base import AsyncCheck, SyncCheck
from evalgate.checks.judges import Judge
from evalgate.checks.python import Python
from evalgate.checks.registry import CHECK_TYPES
from evalgate.checks.subject import Subject
from evalgate.checks.templates import OptionTemplates
from evalgate.project.code import ProjectCode
from evalgate.spec import Check, parse
from evalgate.spec.models import NamedModel
from evalgate.trials.record import EVALUATOR_MARK

_REMEMBERED = 4096


@dataclass(frozen=True, eq=False, slots=True)
class PreparedCheck:
    """A check that is ready to score. Take its options for a case from `options_for`."""

    check: Check
    options: SyncCheck | AsyncCheck
    name: str
    digest: str  # of all that decides its result
    needs_expected: bool
    models: tuple[str | None, ...]  # the judges that it asks; None is the default judge
    templates: OptionTemplates[SyncCheck | AsyncCheck] | None = None

    @property
    def is_judge(self) -> bool:
        """Whether it asks a model."""
        return bool(self.models)

    @property
    def output_only(self) -> bool:
        """Whether a stored output and its case are enough to score it again."""
        sees_calls = isinstance(self.options, Judge) and self.options.tool_calls
        return self.options.output_only and not (sees_calls or self.check.all_messages)

    @property
    def column(self) -> str | None:
        """The variable that it needs from each case."""
        return getattr(self.options, "column", None)

    @property
    def knows_answer(self) -> bool:
        """Whether its reasons may give away something that the case hides from the steps."""
        named = self.templates.needed if self.templates else set()
        return bool(self.needs_expected or self.column or named - {"input"})

    def options_for(self, subject: Subject) -> SyncCheck | AsyncCheck:
        """Return the options with their templates filled in. Raises CheckError."""
        return self.templates.filled(subject) if self.templates else self.options


class CheckBuilder:
    """Prepares checks with one revision's code, files and judges."""

    def __init__(
        self,
        code: ProjectCode,
        judge_model: str = "",
        named_models: Mapping[str, NamedModel] | None = None,
    ) -> None:
        """`judge_model` is the id of the judge for checks that name none."""
        self._code, self._judge_model, self._named_models = code, judge_model, named_models or {}
        # A case's own checks are asked for in each trial. An entry keeps its check's id in use.
        self._built: dict[int, tuple[Check, PreparedCheck]] = {}

    def build(
        self, checks: Sequence[Check], prefix: str = "", taken: Collection[str] = ()
    ) -> list[PreparedCheck]:
        """Validate and name checks, as `named` does. Raises `UsageError`."""
        return named(map(self._one, checks), prefix, taken)

    def _one(self, written: Check) -> PreparedCheck:
        if entry := self._built.get(id(written)):
            return entry[1]
        kind = _type_of(written)
        templates = OptionTemplates.of(kind, written.options, self._code.root)
        check, options, fingerprint = _prepare(written, kind, self._code, bool(templates))
        models = options.models if isinstance(options, Judge) else ()
        if None in models:
            fingerprint = digest([fingerprint, self._judge_model])
        if behind := [self._named_models[m].model for m in models if m and m in self._named_models]:
            fingerprint = digest([fingerprint, behind])
        needs_expected = options.needs_expected or bool(
            templates and "expected" in templates.needed
        )
        built = PreparedCheck(check, options, "", fingerprint, needs_expected, models, templates)
        if len(self._built) >= _REMEMBERED:
            self._built.clear()
        self._built[id(written)] = written, built
        return built


def named(
    checkers: Iterable[PreparedCheck], prefix: str = "", taken: Collection[str] = ()
) -> list[PreparedCheck]:
    """Return copies with names of their own. Those `taken`, or used twice, get -2, -3 and so on."""
    found, names = [], set(taken)
    for checker in checkers:
        name = stem = prefix + (checker.check.name or checker.check.type)
        number = 1
        while name in names:
            name = f"{stem}-{(number := number + 1)}"
        names.add(name)
        found.append(replace(checker, name=name))
    return found


def _type_of(check: Check) -> type[SyncCheck | AsyncCheck]:
    """Return the check's type, if it has all the keys that are written."""
    written = check.options
    if (kind := CHECK_TYPES.get(check.type)) is None:
        problem = f'unknown check type "{check.type}". {suggest(check.type, CHECK_TYPES)}'
        raise UsageError(problem, written.place("type"))
    known = kind.model_fields
    for key in written:
        if key not in known:
            advice = suggest(key, {*known, *Check.model_fields} - {"place", "type"})
            raise UsageError(f'{check.type} has no option "{key}". {advice}', written.place(key))
    for key in ("field", "all_messages"):
        if getattr(check, key) and not kind.reads_output:
            problem = f'{check.type} does not look at the output, so "{key}" does nothing.'
            raise UsageError(f"{problem} Remove it.", written.place(key))
    if check.field and check.all_messages:
        raise UsageError('"field" and "all_messages" are both given. Keep one.', check.place)
    return kind


def _prepare(
    check: Check, kind: type[SyncCheck | AsyncCheck], code: ProjectCode, is_templated: bool
) -> tuple[Check, SyncCheck | AsyncCheck, str]:
    try:
        options = parse(kind, check.options, check.place)
        if code.checkout and isinstance(schema := check.options.get("schema"), str):
            code.guard.verify(schema)
        loaded: Any = options.prepare(code.root)
    except (UsageError, ValueError) as error:
        if is_templated and not issubclass(kind, Python):  # they are validated for each case
            return (
                check,
                kind.model_construct(**check.options),
                digest([_shared(check), check.options]),
            )
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{check.type}: {error}", check.place) from None
    if isinstance(options, Python):
        function = options.load(code)
        unset = {k: v for k, v in function["defaults"].items() if k not in check.model_fields_set}
        check, loaded = check.model_copy(update=unset), function["fingerprint"]
    settings = options.model_dump(mode="json", exclude_defaults=True)
    mark = EVALUATOR_MARK if isinstance(options, Python) else ""
    return check, options, mark + digest([_shared(check), settings, loaded])


def _shared(check: Check) -> list[Any]:
    """Return the keys of every check that decide its result. Old digests must stay as they are."""
    keys = [check.type, check.step, check.field, check.negate, check.required]
    return [*keys, "all_messages"] if check.all_messages else keys
