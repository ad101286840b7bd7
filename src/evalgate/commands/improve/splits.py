"""Training, validation and held-out cases."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from evalgate.base.errors import UsageError, suggest
from evalgate.base.template import Template
from evalgate.base.values import as_text, digest
from evalgate.spec import Case, Workflow

TRAIN, VALIDATION, HELD_OUT = "train", "validation", "held-out"
_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "val", "valid", "dev"), VALIDATION),
    **dict.fromkeys(("held-out", "heldout", "holdout", "hold-out", "test"), HELD_OUT),
}


@dataclass(frozen=True)
class Splits:
    """Each list is in the order of its hashes, so its first cases are a fair sample of it."""

    train: list[Case]
    validation: list[Case]
    held_out: list[Case]
    names: dict[str, str]  # the split of each case id
    inputs: dict[str, str]  # the fingerprint of each case id; copies share one

    def only(self, ids: Collection[str]) -> "Splits":
        """Return the splits with only these cases, each in the split that it had."""
        train, validation, held_out = (
            [case for case in cases if case.id in ids]
            for cases in (self.train, self.validation, self.held_out)
        )
        return Splits(train, validation, held_out, self.names, self.inputs)


def plain(text: str) -> str:
    """Inputs that differ only in case or spacing are the same input."""
    return " ".join(text.casefold().split())


def hashed_split(asked: str) -> str:
    """Deal out 50%, 20% and 30%. No seed enters, so a held-out case stays held out for good."""
    percentile = int(digest(plain(asked)), 16) % 100
    return TRAIN if percentile < 50 else VALIDATION if percentile < 70 else HELD_OUT


def split_cases(cases: Sequence[Case], workflow: Workflow) -> Splits:
    """Honour the splits that the user gave, and deal out the other cases by their inputs."""
    shown = _template_variables(workflow)
    asked = {case.id: _asked(case, shown) for case in cases}
    given = _given_splits(cases, asked)
    names = {case_id: given.get(text) or hashed_split(text) for case_id, text in asked.items()}
    if HELD_OUT not in names.values() and VALIDATION in given.values():
        names = {key: HELD_OUT if name == VALIDATION else name for key, name in names.items()}
    if VALIDATION not in names.values():
        for case_id, name in names.items():
            if name == TRAIN and hashed_split(asked[case_id]) == HELD_OUT:
                names[case_id] = VALIDATION
    inputs = {case_id: digest(text) for case_id, text in asked.items()}
    ordered = sorted(cases, key=lambda case: (inputs[case.id], case.id))
    train, validation, held_out = (
        [case for case in ordered if names[case.id] == name]
        for name in (TRAIN, VALIDATION, HELD_OUT)
    )
    return Splits(train, validation, held_out, names, inputs)


def _template_variables(workflow: Workflow) -> set[str]:
    templates = (Template(step.prompt, step.place) for step in workflow.steps if step.prompt)
    return {path.partition(".")[0] for template in templates for path in template.paths}


def _asked(case: Case, shown: set[str]) -> str:
    """All that the system is given. A column that it never sees does not make an input new."""
    variables = {
        name: value
        for name, value in sorted(case.other_variables.items())
        if name in shown or case.input is None
    }
    attached = [file.digest or file.url for file in (case.attachments or {}).values()]
    rest = (variables, [turn.input for turn in case.turns], case.history, case.files, attached)
    return plain(" ".join(map(as_text, (case.input, *filter(None, rest)))))


def _given_splits(cases: Sequence[Case], asked: dict[str, str]) -> dict[str, str]:
    first: dict[str, tuple[str, Case]] = {}
    for case in cases:
        if not case.split:
            continue
        name = _SPELLINGS.get("-".join(plain(case.split.replace("_", " ")).split()))
        if name is None:
            advice = suggest(case.split, (TRAIN, VALIDATION, HELD_OUT))
            raise UsageError(
                f'"{case.id}" has the unknown split "{case.split}". {advice}', case.place
            )
        earlier_name, earlier = first.setdefault(asked[case.id], (name, case))
        if earlier_name != name:
            raise UsageError(
                f'"{case.id}" ({case.split}) has the same input as "{earlier.id}" '
                f"({earlier.split}), so a gain on it would prove nothing. Keep it in one split.",
                case.place,
            )
    return {text: name for text, (name, _) in first.items()}
