"""Masks a report's text. Ids, names and tags stay, also where a sentence or a cell holds them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from evalgate.base.errors import EvalgateError
from evalgate.base.redaction import may_hold_secret, names_in, redact_record, redactor

if TYPE_CHECKING:
    from evalgate.report.model import Report


def masked_record(encoded: bytes, report: "Report") -> bytes:
    """Mask the report's own JSON. Without a secret, the same bytes come back."""
    if not may_hold_secret(encoded):
        return encoded
    record = msgspec.json.decode(encoded)
    if redact_record(record) == record:
        return encoded
    mask = redactor([*names_in(record), *_names_in_trials(report)])
    return msgspec.json.encode(redact_record(record, mask))


def _names_in_trials(report: "Report") -> Iterator[str]:
    with suppress(EvalgateError, OSError):  # without them, more is masked, never less
        for trial in report.trials():
            yield from (trial.workflow, trial.variant, trial.case.id, *trial.case.tags)
            yield from (score.name for score in trial.scores)
            yield from (step.id for step in trial.steps)
