"""What the last red verdict would need to have accepted, kept for `test accept`."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from evalgate.base.files.text import ignored_folder, write_text
from evalgate.base.redaction import redact
from evalgate.base.values import digest, to_json
from evalgate.commands.accept.acceptance import Accepted, Bound, Usage, plain_name
from evalgate.commands.accept.failures import uncovered, ways_to_accept
from evalgate.commands.snapshot.files import snapshot_path
from evalgate.gate.comparison import CaseChange, Comparison
from evalgate.project.fingerprint import fingerprint
from evalgate.project.folder import Project
from evalgate.report.model import Report
from evalgate.runner.options import RunOptions

HEADROOM = 1.2  # over the measured tokens or cost, which the next run will not hit exactly
_OF_CASES = {"tag", "protected", "pass_rate", "score", "below_best", "shared_fall"}
_USAGE: tuple[Usage, ...] = ("tokens", "cost")


class Asked(Struct):
    """How a diff was asked for."""

    system: str  # a digest of the options that replace the workflow's settings
    against: str | None


class Findings(Struct):
    """The outcome of one variant's last diff or update."""

    state: str  # of the project's files at the time
    bound: dict[str, Any]
    how: Asked | None = None  # of a diff
    failures: dict[str, str] = {}  # why each bound case failed


def asked_for(options: RunOptions, against: str | None) -> Asked:
    """Return what, beside the files, decides a diff's findings."""
    return Asked(digest([list(options.models), options.effort, options.thinking]), against)


def to_accept(
    comparison: Comparison,
    report: Report,
    accepted: Accepted,
    edited: Collection[str] = (),
    spared: Collection[str] = (),
) -> Bound:
    """Return the least that would have to be left out for a pass, beside what is `accepted`.

    `edited` names the checks that the change has edited or removed. No case in `spared` is bound.
    """
    kinds, pairing = set(report.data.get("reason_kinds", ())), comparison.pairing
    if "stale_snapshot" in kinds:  # the edits that it lacks are not the change's to accept
        return Bound()
    cases, checks = set[str](), set[str]()
    # A drop that more runs may never settle can be intended too.
    unsettled = comparison.assessed and comparison.assessed.worst.decision == "inconclusive"
    if kinds & _OF_CASES or (unsettled and kinds & {"needs_repeats", "needs_snapshot"}):
        cases, checks = _fallen(comparison, edited)
    if "changed_checks" in kinds:
        changed = (pairing.check_names(k) for k in ("edited", "removed", "dropped", "added"))
        checks |= {plain_name(name) for names in changed for name in names}
    if "changed_cases" in kinds:
        cases |= {*pairing.removed, *pairing.edited}
    cases = (cases | uncovered(accepted, pairing.new).keys()) - {*spared}
    # A rule can read a value that the change has done away with.
    unmet = ("fail", "inconclusive") if "missing_value" in kinds else ("fail",)
    growth = comparison.growth
    return Bound(
        cases=tuple(sorted(cases)),
        failures=ways_to_accept(comparison, cases),
        checks=tuple(sorted(checks)),
        rules=tuple(r.rule for r in report.data.get("rules", ()) if r.verdict in unmet),
        ceilings={n: float(f"{growth[n].new * HEADROOM:.3g}") for n in _USAGE if n in kinds},
        reset_best="below_best" in kinds,
        no_calls="no_calls" in kinds,
        trust_snapshot=bool(kinds & {"old_side", "shared_server"}),
        own_criteria="no_criteria" in kinds,
    )


def _fallen(comparison: Comparison, edited: Collection[str]) -> tuple[set[str], set[str]]:
    """An edited check that explains a break is left out in its place, if another still judges."""
    pairing, assessed = comparison.pairing, comparison.assessed
    if not assessed:
        return set(), set()
    cases = {case.id for case in comparison.cases if case.label in ("broke", "worse")}
    lost = {case.id: _fall(case) for case in comparison.cases}
    rest = sum(fall for name, fall in lost.items() if name not in cases)
    if not cases or rest / len(pairing.shared) > comparison.max_drop:
        # The fall lies in cases that pass less often, and another run would pick others of them.
        cases |= {case.id for case in comparison.cases if case.label == "flaky"}
    for name, change in comparison.changes.items():
        if name.endswith(" score") and change.decision == "fail":
            old, new = (side.known for side in pairing.scores(name.removesuffix(" score")))
            lower = (old.means > new.means + 1e-9) & (new.count > 0)
            cases |= {case_id for case_id, fell in zip(pairing.ids, lower, strict=True) if fell}
    new_tally = pairing.new
    failed: dict[str, set[str]] = {}
    for row, failure in new_tally.failures:
        names = {""} if failure.crashed else {plain_name(name) for name in failure.failed}
        failed.setdefault(new_tally.cases[row].id, set()).update(names)
    others = {plain_name(check.name) for check in new_tally.checks if check.required} - {*edited}
    explained = {name for name in cases if others and failed.get(name, {""}) <= {*edited}}
    return cases - explained, {check for name in explained for check in failed[name]}


def _fall(case: CaseChange) -> float:
    return case.old[0] / case.old[1] - case.new[0] / case.new[1] if case.old and case.new else 0.0


def save_findings(
    project: Project,
    workflow: str,
    variant: str,
    bound: Bound,
    how: Asked | None = None,
    cases: Iterable[CaseChange] = (),
) -> None:
    """Keep what there is to accept. A folder that cannot be written to changes no verdict."""
    path = _path(project, workflow, variant)
    with suppress(OSError):
        if not bound.contents:
            path.unlink(missing_ok=True)
        else:
            ignored_folder(project.state_dir)
            names = set(bound.cases)
            why = {case.id: redact(case.reason) for case in cases if case.id in names}
            found = Findings(state_of(project), bound.contents, how, why)
            write_text(path, to_json(found).decode())


def load_findings(project: Project, workflow: str, variant: str, now: Asked) -> Findings | None:
    """Return what the last diff or update left to accept, if it was of these files and options."""
    try:
        found = msgspec.json.decode(_path(project, workflow, variant).read_bytes(), type=Findings)
    except (OSError, msgspec.DecodeError):
        return None
    then = found.how or Asked(now.system, None)
    alike = then.system == now.system and now.against in (None, then.against)
    return found if alike and found.state == state_of(project) else None


def state_of(project: Project) -> str:
    """Digest the project's files, to tell whether findings are still about them."""
    workflows = project.workflow_files(builtin=False).values()
    return digest([fingerprint(project), *(path.read_bytes().hex() for path in workflows)])


def _path(project: Project, workflow: str, variant: str) -> Path:
    return snapshot_path(project.state_dir / "last-diff", workflow, variant).with_suffix(".json")
