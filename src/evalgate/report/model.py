"""The report that every command returns and every renderer takes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalgate.base.errors import EvalgateError
from evalgate.base.exit_codes import BAD_USAGE, BY_VERDICT
from evalgate.base.redaction import may_hold_secret, names_in, redact_record, redactor
from evalgate.base.values import to_json
from evalgate.trials import Trial
from evalgate.trials.totals import Totals
from evalgate.trials.verdict import Verdict

if TYPE_CHECKING:
    from evalgate.gate.stats import Change
    from evalgate.report.cases import CaseResult

FORMAT = 1
TrialSource = Callable[[], Iterable[Trial]]
NOT_IN_JSON = (
    *("sections", "misconfigured", "read_trials", "read_snapshots"),
    *("next_when", "alternatives", "properties", "can_resume"),
)


class Section(Struct, omit_defaults=True):
    """What a person reads: a table, or text. Cells are plain text, never markup."""

    title: str = ""
    columns: list[str] = []  # may be empty for a table with no header
    rows: list[list[str]] = []
    text: str = ""
    syntax: Literal["prose", "verbatim", "diff"] = "prose"  # only prose is wrapped
    brief: int = 0  # if set, a terminal shows only this many columns, and no header
    rest: list[list[str]] = []  # the rows that the last one counts, for a format with room for them
    workflow: str = ""  # this and the next two are set where each row is about a case
    variant: str = ""
    case: list[str] = []  # each row's id in full, or whatever stands in its place


class Outcome(Struct, omit_defaults=True):
    """One case or rule, as JUnit, annotations and pytest show it."""

    group: str
    name: str
    status: Literal["passed", "failed", "error", "skipped"]
    message: str = ""
    seconds: float = 0.0


class PromptChange(Struct):
    """One run of changed lines."""

    step: str
    place: str  # such as prompts/router.md:4, by today's lines
    removed: list[str]
    added: list[str]


class NextStep(Struct, omit_defaults=True):
    """A command that works when pasted into a shell."""

    command: str
    when: str = ""  # such as "if this is intended"

    @property
    def line(self) -> str:
        """The command, with its condition as a shell comment."""
        return f"{self.command}  # {self.when}" if self.when else self.command


class Report(Struct):
    """What a command found, in the words and counts that every format shows."""

    kind: str  # the command: run, snapshot, diff, gate, analyze...
    headline: str  # one sentence, without the verdict
    verdict: Verdict | None = None  # None where a command only measures or lists
    workflow: str = ""
    sections: list[Section] = []
    notes: list[str] = []
    next: str = ""  # the command to run next
    totals: Totals | None = None
    traces: list[str] = []  # the trials behind it
    outcomes: list[Outcome] = []
    data: dict[str, Any] = {}  # results for programs; its keys join the top level of the JSON
    answer: str | None = None  # a single input's output, which alone goes to stdout
    misconfigured: bool = False  # it lists problems with the project, so it exits 2
    read_trials: TrialSource | None = None  # where `traces` hold more than the trials behind it
    read_snapshots: list[TrialSource] = []  # what those trials were compared with
    next_when: str = ""  # the condition on `next`; `suggest` sets this and `alternatives`
    alternatives: list[NextStep] = []
    can_resume: bool = True  # false if its errors need an edit, after which it is another run
    properties: list[tuple[str, str, str]] = []  # for JUnit: an outcome group, a name and a value

    @property
    def next_steps(self) -> list[NextStep]:
        """Every command on offer, starting with `next`."""
        return [NextStep(self.next, self.next_when), *self.alternatives] if self.next else []

    def suggest(self, command: str, when: str = "", *, first: bool = False) -> None:
        """Offer a command after the others, or before them. The first one is `next`."""
        steps = self.next_steps
        steps.insert(0 if first else len(steps), NextStep(command, when))
        self.next, self.next_when, self.alternatives = steps[0].command, steps[0].when, steps[1:]

    @property
    def exit_code(self) -> int:
        """0 for a pass or no verdict, 1 for a failure, 2 for bad usage, 3 if inconclusive."""
        return BAD_USAGE if self.misconfigured else BY_VERDICT[self.verdict]

    @property
    def cases(self) -> list["CaseResult"]:
        """Each case of a run, snapshot, rescoring or comparison. Other reports have none."""
        from evalgate.report.cases import cases_of

        return list(cases_of(self))

    @property
    def changes(self) -> dict[str, "Change"]:
        """What a comparison found for `pass_rate` and each score. Other reports have none."""
        from evalgate.report.cases import changes_of

        return changes_of(self)

    def trials(self) -> Iterator[Trial]:
        """Stream the trials behind the report. Those that came or went by a pipe are gone."""
        from evalgate.trials.reader import read_trials

        kept = [path for path in self.traces if path != "-" and not _is_stream(Path(path))]
        return iter(self.read_trials()) if self.read_trials else read_trials(kept)

    def with_verdict(self) -> list[Outcome]:
        """Return the outcomes, with at least one of them bad exactly when the exit code is."""
        bad = ("failed", "error")
        if not self.exit_code:
            outcomes = [
                replace(o, status="skipped") if o.status in bad else o for o in self.outcomes
            ]
            return outcomes or [Outcome(self.workflow or "evalgate", self.kind, "passed")]
        if any(outcome.status in bad for outcome in self.outcomes):
            return self.outcomes
        whole = Outcome(self.workflow or "evalgate", self.kind, "error", self.headline)
        return [
            replace(whole, status="failed") if self.verdict == "fail" else whole,
            *self.outcomes,
        ]

    def to_json(self) -> str:
        """Return the report for programs. Sections only repeat `data` for people."""
        fields = msgspec.structs.asdict(self)
        for name in NOT_IN_JSON:
            del fields[name]
        fields["next_steps"] = self.next_steps
        data = fields.pop("data")
        encoded = to_json({"format": FORMAT, **fields, **data})
        return masked_record(encoded, self).decode()

    def masked(self) -> "Report":
        """Return a copy with no secret in its text. Every renderer starts with this."""
        encoded = to_json(replace(self, read_trials=None, read_snapshots=[]))
        if (masked := masked_record(encoded, self)) is encoded:
            return self
        text = msgspec.json.decode(masked, type=_Text)
        return replace(self, **msgspec.structs.asdict(text))


def _is_stream(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device() or path.is_relative_to("/dev")


class _Text(Struct):
    """The fields of a report that renderers show as they are."""

    headline: str
    sections: list[Section]
    notes: list[str]
    next: str
    alternatives: list[NextStep]
    properties: list[tuple[str, str, str]]
    outcomes: list[Outcome]
    answer: str | None


def masked_record(encoded: bytes, report: Report) -> bytes:
    """Mask the report's own JSON. Without a secret, the same bytes come back."""
    if not may_hold_secret(encoded):
        return encoded
    record = msgspec.json.decode(encoded)
    if redact_record(record) == record:
        return encoded
    mask = redactor([*names_in(record), *_names_in_trials(report)])
    return msgspec.json.encode(redact_record(record, mask))


def _names_in_trials(report: Report) -> Iterator[str]:
    with suppress(EvalgateError, OSError):  # without them, more is masked, never less
        for trial in report.trials():
            yield from (trial.workflow, trial.variant, trial.case.id, *trial.case.tags)
            yield from (score.name for score in trial.scores)
            yield from (step.id for step in trial.steps)
