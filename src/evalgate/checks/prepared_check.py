"""Makes checks ready to run: validated, named and fingerprinted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import digest
from evalgate.checks.base import AsyncCheck, SyncCheck
from evalgate.checks.judges import Judge
from evalgate.checks.python import Python
from evalgate.checks.registry import CHECK_TYPES
from evalgate.spec import Check, parse
from evalgate.spec.models import NamedModel

_REMEMBERED = 4096
# A case's own checks are built for each of its trials. An entry holds its check, so the id is safe.
_prepared: dict[tuple[int, Path], tuple[Check, Check, SyncCheck | AsyncCheck, str]] = {}


@dataclass(frozen=True, eq=False, slots=True)
class PreparedCheck:
    check: Check
    options: SyncCheck | AsyncCheck
    name: str
    digest: str  # of all that decides its result
    needs_expected: bool
    models: tuple[str | None, ...]  # the judges that it asks; None is the default judge

    @property
    def is_judge(self) -> bool:
        return bool(self.models)

    @property
    def output_only(self) -> bool:
        """Whether a stored output and its case are enough to score it again."""
        return self.options.output_only

    @property
    def column(self) -> str | None:
        """The variable that it needs from each case."""
        return getattr(self.options, "column", None)


def build_checkers(
    checks: Sequence[Check],
    root: Path,
    *,
    prefix: str = "",
    judge_model: str = "",
    named_models: Mapping[str, NamedModel] | None = None,
    taken: Collection[str] = (),
) -> list[PreparedCheck]:
    """Raises UsageError. Names that are `taken`, or used twice, get -2, -3 and so on."""
    checkers, names = [], set(taken)
    for written in checks:
        if (entry := _prepared.get((id(written), root))) is None:
            if len(_prepared) >= _REMEMBERED:
                _prepared.clear()
            entry = _prepared[id(written), root] = written, *_prepare(written, root)
        _, check, options, fingerprint = entry
        models = options.models if isinstance(options, Judge) else ()
        if None in models:
            fingerprint = digest([fingerprint, judge_model])
        if behind := [
            named_models[m].model for m in models if m and named_models and m in named_models
        ]:
            fingerprint = digest([fingerprint, behind])
        name = stem = prefix + (check.name or check.type)
        number = 1
        while name in names:
            name = f"{stem}-{(number := number + 1)}"
        names.add(name)
        checkers.append(
            PreparedCheck(check, options, name, fingerprint, options.needs_expected, models)
        )
    return checkers


def _prepare(check: Check, root: Path) -> tuple[Check, SyncCheck | AsyncCheck, str]:
    written = check.options
    if (kind := CHECK_TYPES.get(check.type)) is None:
        problem = f'unknown check type "{check.type}". {suggest(check.type, CHECK_TYPES)}'
        raise UsageError(problem, written.place("type"))
    known = kind.model_fields
    for key in written:
        if key not in known:
            advice = suggest(key, {*known, *Check.model_fields} - {"place", "type"})
            raise UsageError(f'{check.type} has no option "{key}". {advice}', written.place(key))
    if check.field is not None and not kind.reads_output:
        problem = f'{check.type} does not look at the output, so "field" does nothing. Remove it.'
        raise UsageError(problem, written.place("field"))
    options = parse(kind, written, check.place)
    try:
        loaded: Any = options.prepare(root)
    except ValueError as error:
        raise UsageError(f"{check.type}: {error}", check.place) from None
    if isinstance(options, Python):
        unset = {k: v for k, v in options.check_defaults.items() if k not in check.model_fields_set}
        check = check.model_copy(update=unset)
    settings = options.model_dump(mode="json", exclude_defaults=True)
    shared = [check.type, check.step, check.field, check.negate, check.required]
    return check, options, digest([shared, settings, loaded])
