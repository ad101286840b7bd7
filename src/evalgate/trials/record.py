"""The trial: one case x variant x repeat, as one self-contained JSONL line."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec.structs import replace

from evalgate.base.redaction import MASK
from evalgate.base.values import digest, to_json
from evalgate.trials.calls import (
    Attachment,
    Call,
    Message,
    Record,
    Source,
    ToolCall,
    Usage,
    no_usage,
)

FORMAT = 1
OWN_CODE_KINDS = ("python", "command", "http")  # of steps that run the user's code
# The check types that ask a model. Traces name only the type, and are read without the checks.
JUDGE_TYPES = frozenset({"judge", "groundedness", "relevance", "reference"})
# Starts the digest of a Python check. Those in the first release's snapshots have no mark.
EVALUATOR_MARK = "py-"
Status = Literal["passed", "failed", "error"]
# Gates pick among `run`, `diff` and `imported`; the others are not evidence about today's system.
RunKind = Literal[
    "run",
    "snapshot",
    "diff",
    "ab-test",
    "improve",
    "recheck",
    "step",
    "imported",
    "blame",
    "coverage",
]


class Fault(Record):
    """Why a step gave no usable output.

    With status `error`: rate_limit, provider, auth, timeout, budget, replay_miss, judge, check.
    With status `failed`: crash, truncation, refusal, tool_loop, denied.
    """

    kind: str
    message: str
    type: str = ""  # of a crash: the exception's class, or a command's exit status


class Score(Record):
    """One check's result on one output."""

    name: str  # unique in a trial; on a step it is STEP.NAME
    type: str
    score: float | None  # from 0 to 1; None if the check erred, or passed with only metrics
    passed: bool
    reason: str = ""
    step: str = ""  # whose output was looked at
    required: bool = True
    digest: str = ""  # of the check, to tell when it was edited
    message: str = ""  # the check's own message: the workflow's words, never a user's data
    skipped: bool = False  # not reached, as something failed earlier; it counts as 0
    copy_of: str = ""  # of a judge's verdict that another trial paid for: digest of what it saw
    labels: tuple[str, str] | None = None  # expected, and got: of a choice or a failed equals
    kind: str = ""  # how it failed, if its type does not tell: missing_field, wrong_arguments

    @property
    def is_judge(self) -> bool:
        """Whether a model gave this score."""
        return self.type in JUDGE_TYPES


def is_sound(fault: Fault | None, scores: Iterable[Score]) -> bool:
    """Tell whether an output passes: it has no fault, and meets every required check."""
    return not fault and all(score.passed for score in scores if score.required)


class Attempt(Record):
    """One try at a step. Later ones are repairs."""

    output: Any = None
    calls: list[Call] = []
    tool_calls: list[ToolCall] = []
    sources: list[Source] = []
    scores: list[Score] = []
    fault: Fault | None = None
    seconds: float = 0.0  # of work: waits for a rate limit and judges' time are left out
    turns: int | None = None  # how often the model spoke
    bare: bool = False  # users' own code gave only an answer, so its tool calls are unknown
    searched: bool = False  # it reported `sources`, even if there were none
    messages: list[Message] = []  # as users' own code reported them, or else as they were seen
    # Of a Python or command step. `not_seen`: no model call was seen, which does not show that
    # none was made. `partly_seen`: it also used places that were neither read nor trusted.
    capture: Literal["", "seen", "partly_seen", "not_seen"] = ""
    unseen: list[str] = []  # hosts and programs
    scratchpad: list[str] = []  # the keys that a Python step left there; values are not saved
    non_finite: str = ""  # the output as Python writes it, if it has NaN or infinity: JSON has null


class StepRecord(Record):
    """One step in one turn of a trial, with each try at it."""

    id: str
    status: Literal["passed", "failed", "flagged", "skipped", "error"]
    attempts: list[Attempt] = []
    kind: str = "model"
    role: str = ""
    turn: int = 0
    offset: float = 0.0  # seconds from the trial's start
    seconds: float = 0.0

    @property
    def output(self) -> Any:
        """The last try's output, or None if the step never ran."""
        return self.attempts[-1].output if self.attempts else None

    @property
    def working_seconds(self) -> float:
        """Its time without checks and waits, where the attempts tell."""
        return sum(attempt.seconds for attempt in self.attempts) or self.seconds


class CaseRecord(Record):
    """The case of a trial. `digest` changes when what it asks or expects does."""

    id: str
    digest: str
    input: Any = None
    expected: Any = None
    tags: list[str] = []
    split: str | None = None
    variables: dict[str, Any] = {}
    ad_hoc: bool = False  # not from a cases file, so its output stays out of snapshots
    history: list[Message] = []  # what was said before the input
    attachments: dict[str, Attachment] = {}  # pictures and PDFs, by the names that it gives them


class Origin(Record):
    """How a run was made, so that its system can be built again and compared."""

    workflow: str  # its file, from the project's root
    settings: dict[str, str] = {}  # by variant: a digest of what `SystemRecord.digest` leaves out
    files: str = ""  # the project's fingerprint, where the system runs code or reads files
    documents: str = ""  # digest of the documents in the indexes that it searches
    models: list[str] = []  # this and the rest are options of the run
    effort: str | None = None
    thinking: str | None = None
    cases: str = ""
    columns: list[str] = []
    environment: str = ""  # digest of the settings in .env, where the system runs code


class Run(Record):
    """The run that a trial belongs to. Every trial repeats it, so that a short trace shows."""

    id: str  # sorts by starting time
    planned: int  # trials so far; an adaptive run raises it with each round
    kind: RunKind = "run"
    commit: str | None = None
    cases: int = 0  # how many the workflow has, before any selection
    shard: tuple[int, int] | None = None  # (I, N), from 1
    selection: str = ""  # digest of the cases chosen before sharding: the same in every shard
    origin: Origin | None = None

    @property
    def models(self) -> list[str] | None:
        """Those that `-m` named; None if the trace does not say."""
        return self.origin.models if self.origin else None


class SystemRecord(Record):
    """What was under test."""

    digest: str  # of everything below, the steps and their settings
    prompts: str = ""
    checks: str = ""
    backend: str = ""
    model: str = ""
    effort: str | None = None
    opaque: bool = False  # it runs code or services whose changes no digest can see


class Prompts(Record):
    """A snapshot's prompts, to show what changed and to run them again."""

    steps: dict[str, tuple[str, str | None]]  # each model step's system prompt and template
    system: str  # the digest of the system once these are put back
    seen: dict[str, list[str]] = {}  # the system prompts that each step's own code sent


class SnapshotRecord(Record):
    """What a snapshot knows beside its trials. Only its first line holds this."""

    runs: list[str]  # the ids of the runs that it was made from
    best: float  # the best pass rate surely reached since the last `--accept`
    taken: float = 0.0  # when its newest trial started
    recheck: Prompts | None = None  # in format 1
    prompts: str = ""  # in format 2: their digest in the store of replies
    accepted: list[str] = []  # the acceptances that it has taken in
    keys: list[str] = []  # the names of the variables that gave users' own code its API keys


class Trial(Record):
    """One run of one case under one variant.

    `status` is `failed` if the system was wrong or crashed, and `error` if we could not tell.
    """

    format: int
    run: Run
    workflow: str
    variant: str
    case: CaseRecord
    repeat: int
    status: Status
    system: SystemRecord
    output: Any = None
    fault: Fault | None = None  # the first one
    scores: list[Score] = []  # the final result of every check, those on steps included
    metrics: dict[str, float] = {}  # users' own
    steps: list[StepRecord] = []
    calls: list[Call] = []  # by judges at the end
    memory: str = ""  # the summary of earlier runs that joined the system prompts
    started: float = 0.0  # Unix time
    seconds: float = 0.0
    snapshot: SnapshotRecord | None = None
    masked: bool = False  # a secret was masked, so text that holds the mask is not what was said
    # Of a snapshot's trials only
    earlier: bool = False  # of an earlier version of the system: only its results still count
    replies: str = ""  # the digest under which its case's outputs and replies are stored
    stored: bool = False  # those were found, and are part of this trial

    def all_calls(self) -> Iterator[Call]:
        """Yield every model call: those of each try at each step, then the final judges'."""
        for step in self.steps:
            for attempt in step.attempts:
                yield from attempt.calls
        yield from self.calls

    def was_masked(self, part: Any) -> bool:
        """Tell whether a part of this trial lost a secret, and so cannot be checked again."""
        return self.masked and MASK.encode() in to_json(part)

    @property
    def usage(self) -> Usage:
        """The sum over all calls, judges' and reused ones included."""
        return sum((call.usage for call in self.all_calls()), no_usage())

    @property
    def sample(self) -> str | None:
        """Name the replies behind this trial. Trials that share a name are one sample."""
        replies = [c.id for c in self.all_calls() if c.purpose == "step" and c.backend != "unseen"]
        return digest(replies) if replies else None

    @property
    def blocked(self) -> bool:
        """Whether a step stopped the run, so that its output is not an answer."""
        return any(step.status in ("failed", "error") for step in self.steps)

    @property
    def reason(self) -> str:
        """Say why the trial did not pass."""
        if self.fault:
            return self.fault.message
        failures = (s for s in self.scores if s.required and not s.passed and not s.skipped)
        return next((score.reason or score.name for score in failures), "")


def with_scores(trial: Trial, scores: list[Score]) -> Trial:
    """Return a trial that is no error with other scores, and the status that follows from them."""
    status = "passed" if is_sound(trial.fault, scores) else "failed"
    return replace(trial, scores=scores, status=status)
