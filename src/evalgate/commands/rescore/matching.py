"""Which of today's cases a saved trial answers."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from evalgate.base.values import as_text, digest
from evalgate.project.cases.from_trials import case_fields
from evalgate.spec import Case
from evalgate.spec.case import parse_case
from evalgate.trials import Fault, Trial


class CaseMatcher:
    """What is expected may have changed since a trial ran; what was asked may not."""

    def __init__(self, cases: Sequence[Case], saved_ids: Collection[str]) -> None:
        self._by_id = {case.id: case for case in cases}
        self._by_input: defaultdict[str, list[Case]] = defaultdict(list)
        for case in cases:
            if case.id not in saved_ids:  # those have trials of their own
                self._by_input[_input_key(_input(case))].append(case)
        self._claims: dict[tuple[str, str, str, int], str] = {}

    def match(self, trial: Trial) -> Case | None:
        """Return the case that a trial answers, by id or else by input.

        None unless just one fits.
        """
        record = trial.case
        case = self._by_id.get(record.id)
        if case and (case.digest == record.digest or _asks_the_same(case, trial)):
            return case
        alike = self._by_input.get(_input_key(record.input), ()) if record.input else ()
        found = [case for case in alike if _asks_the_same(case, trial)]
        if len(found) != 1:
            return None
        # Two rows that ask the same must not become one trial twice over.
        key = trial.run.id, trial.variant, found[0].id, trial.repeat
        return found[0] if self._claims.setdefault(key, record.id) == record.id else None


def recorded_case(trial: Trial) -> Case:
    """Rebuild a case from what its trial holds."""
    record = trial.case
    labels = {"id": record.id, "tags": record.tags, "split": record.split}
    return parse_case(case_fields(trial) | labels | {"attachments": record.attachments})


def with_lost_case(trial: Trial, saved: Trial) -> Trial:
    """A case's own checks are not recorded, so one that failed cannot be redone or forgotten."""
    redone = {score.name for score in trial.scores}
    lost = [s.name for s in saved.scores if s.required and not s.passed and s.name not in redone]
    if lost and trial.status == "passed" and not saved.case.ad_hoc:
        fault = Fault("check", f"the case is gone or edited, so {lost[0]} cannot be redone.")
        trial = replace(trial, status="error", fault=fault)
    return replace(trial, case=saved.case)


def _asks_the_same(case: Case, trial: Trial) -> bool:
    record = trial.case
    if _input_key(_input(case)) != _input_key(record.input):
        return False
    if (
        case.history or case.files or case.attachments
    ):  # a trial knows these only through its digest
        return dataclasses.replace(case, expected=record.expected).digest == record.digest
    # Outputs made elsewhere seldom come with every column.
    partial = trial.run.kind == "imported" or record.ad_hoc
    return all(
        record.variables.get(name, value if partial and record.input else None) == value
        for name, value in case.shown_variables.items()
        if value != case.input
    )


def _input(case: Case) -> Any:
    return [turn.input for turn in case.turns] or case.input


def _input_key(value: Any) -> str:
    return digest(as_text(value).strip())
