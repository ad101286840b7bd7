"""JSON Schemas of what evalgate writes. `scripts/schemas.py` saves them under schemas/.

Nested types follow their models by themselves. A new top-level key of a report is one line in its
class below; a new kind of report is a class and an entry in `RESULTS`.
"""

from typing import Any, Literal, TypedDict

import msgspec

from evalgate.gate.comparison import CaseChange, CaseLabel
from evalgate.gate.reason import ReasonKind
from evalgate.gate.rules import RuleResult
from evalgate.gate.slices import CheckChange, CheckResult, TagChange, TagResult
from evalgate.gate.stats import Change, Difference, Growth
from evalgate.gate.stats.pattern import Pattern
from evalgate.gate.tally import RunLabel
from evalgate.report.edits import BlameResults, CoverageResults
from evalgate.report.model import FORMAT, NOT_IN_JSON, NextStep, PromptChange, Report
from evalgate.trials import Trial
from evalgate.trials.snapshot_format import CaseLine, Header
from evalgate.trials.verdict import Verdict


class Summary(TypedDict, total=False):
    """One variant's cases, counted by their worst trial."""

    variant: str
    cases: int
    trials: int
    passed: int
    failed: int
    errors: int
    unchecked: int
    pass_rate: float | None
    labels: dict[RunLabel, int]
    by_tag: list[TagResult]
    by_check: list[CheckResult]
    rules: list[RuleResult]


class RunResults(Summary, total=False):
    """With several variants, only `variants` holds their counts."""

    variants: list[Summary]
    unfinished: int


class GateResults(Summary, total=False):
    """With several workflows or variants, each has an entry in `results`."""

    reasons: list[str]
    results: list["GateResults"]


class ReplayResults(TypedDict):
    """How many cases were replayed, and the others by the reason why not."""

    untouched: int
    not_replayed: dict[str, int]


class OldSideResults(TypedDict):
    """The cases that the revision's own system ran: for a stale snapshot, and those in doubt."""

    stale: int
    rerun: int
    trace: str | None


class DiffResults(TypedDict, total=False):
    """With several workflows or variants, each has an entry in `results`."""

    workflow: str
    verdict: Verdict | None
    variant: str
    snapshot: str
    reasons: list[str]
    reason_kinds: list[ReasonKind]
    trials_needed: int
    pattern: Pattern | None
    changes: dict[str, Change]
    max_drop: float
    growth: dict[str, Growth]
    slower: Growth | None
    tracked: dict[str, tuple[float, float]]
    rules: list[RuleResult]
    overlap: float
    left_out: int
    never_passed: list[str]
    errors: int
    checks: dict[str, list[str]]
    labels: dict[CaseLabel, int]
    cases: list[CaseChange]
    by_tag: list[TagChange]
    by_check: list[CheckChange]
    prompt_changes: list[PromptChange]
    replay: ReplayResults
    old_side: OldSideResults
    accepted: list[dict[str, Any]]
    to_accept: dict[str, Any]
    unguarded_edits: list[str]
    results: list["DiffResults"]


class SnapshotSaved(Summary, total=False):
    """A snapshot that was written."""

    snapshot: str
    written: Literal[True]
    changed: bool
    updated: int
    removed: int
    replay: ReplayResults
    accepted: list[dict[str, Any]]


class SnapshotRefused(DiffResults, total=False):
    """A snapshot that would be worse than the one that it replaces, with their comparison."""

    written: Literal[False]
    needs_accept: bool


class AnalyzeResults(TypedDict, total=False):
    """Trials by status, and their failures by cause."""

    trials: int
    passed: int
    failed: int
    failures: int
    causes: dict[str, int]
    clusters: list[dict[str, Any]]
    confusions: list[dict[str, Any]]
    diagnoses: list[dict[str, Any]]
    diagnoses_left_out: int


class AbTestResults(TypedDict, total=False):
    """`difference` is B's pass rate less A's."""

    a: str
    b: str
    winner: str | None
    decided_by: str | None
    prompt_changes: list[PromptChange]
    n: int
    size_needed: int | None
    difference: Difference | None


# By a report's `kind`: the shapes that its `data` may have. No key is required, as a command that
# could not finish writes only `error`.
RESULTS: dict[str, list[type]] = {
    "run": [RunResults],
    "eval": [RunResults],
    "snapshot": [SnapshotSaved, SnapshotRefused],
    "diff": [DiffResults],
    "gate": [GateResults],
    "analyze": [AnalyzeResults],
    "ab-test": [AbTestResults],
    "blame": [BlameResults],
    "coverage": [CoverageResults],
}


def schemas() -> dict[str, dict[str, Any]]:
    """Return each schema by its name. All allow unknown keys, which later versions may add."""
    made = {
        "report": ("What --json prints, and --report FILE.json writes.", _report()),
        "trial": ("One line of a trace.", msgspec.json.schema(Trial)),
        "snapshot": ("One line of a snapshot. In format 1, each is a trial.", _snapshot()),
    }
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {
        name: {"$schema": dialect, "title": f"evalgate {name}", "description": text, **schema}
        for name, (text, schema) in made.items()
    }


def _snapshot() -> dict[str, Any]:
    references, definitions = msgspec.json.schema_components([Header, CaseLine, Trial])
    definitions["CaseLine"]["required"] = ["id", "passed"]
    return {"anyOf": list(references), "$defs": definitions}


def _report() -> dict[str, Any]:
    fields = msgspec.structs.fields(Report)
    common = {each.name: each.type for each in fields if each.name not in (*NOT_IN_JSON, "data")}
    later: Any = ("next_steps", list[NextStep], [])  # the first release did not write it
    envelope = msgspec.defstruct("Report", [("format", int), *common.items(), later])
    types = [envelope, *dict.fromkeys(shape for shapes in RESULTS.values() for shape in shapes)]
    references, definitions = msgspec.json.schema_components(types)
    reference = dict(zip(types, references, strict=True))
    definitions["Report"]["properties"]["format"] = {"const": FORMAT}
    by_kind = [
        {
            "if": {"properties": {"kind": {"const": kind}}},
            "then": {"anyOf": [reference[shape] for shape in shapes]},
        }
        for kind, shapes in RESULTS.items()
    ]
    return {"allOf": [reference[envelope], *by_kind], "$defs": definitions}
