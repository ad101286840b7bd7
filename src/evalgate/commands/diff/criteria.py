"""What a diff is judged by: a snapshot, rules and limits, from today's files or a revision's."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.commands.accept.acceptance import Accepted, read_accepted
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.files import (
    NoSnapshotError,
    Snapshot,
    find_snapshot,
    snapshot_files,
)
from evalgate.gate.comparison import Comparison, Reason, Settings, join_names
from evalgate.gate.metric_names import stem_of
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.project.revision import Revision, at_revision
from evalgate.project.rules import named_rules, own_rules, workflow_named
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.spec import PROTECTED, Case, Rule, Workflow
from evalgate.spec.case import has_label

_EXTREME = re.compile(r"(tokens|cost|cost_usd|latency)_(min|max|p\d.*)")


class NoWorkflowError(UsageError):
    """The revision has no workflow of today's name."""


@dataclass(frozen=True)
class DiffOptions:
    """What a diff is asked for, beside the options of its run."""

    against: str | None = None  # a git revision
    baseline: Path | None = None  # a snapshot, or a folder of them
    rules: Sequence[Path] = ()  # beside the workflow's own
    recheck: bool = False
    fresh: bool = False  # replay nothing


@dataclass
class GateCriteria:
    """The standard for one workflow."""

    loaded: LoadedWorkflow | None
    rules: list[Rule]
    revision: str | None
    notes: list[str] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)  # accepted cases, which run as they are today
    doubts: list[Reason] = field(default_factory=list)  # why nothing can pass by these criteria
    behind: int = 0  # the revision's commits that the change lacks
    bar_has_moved: bool = False  # some of them edit its snapshots or acceptances

    @property
    def reads_latency(self) -> bool:
        """Whether any rule is about latency."""
        return any(stem_of(rule.metric) == "latency" for rule in self.rules)

    @property
    def compares_extremes(self) -> bool:
        """Whether a rule compares more than the mean of tokens, cost or latency with a snapshot."""
        metrics = (rule.metric for rule in self.rules if rule.needs_baseline)
        return any(map(_EXTREME.fullmatch, metrics))

    @property
    def has_server(self) -> bool:
        """Whether a step asks a server, which would answer alike for any revision."""
        return bool(self.loaded and any(step.http for step in self.loaded.workflow.steps))

    def settings(self, baseline: Baseline, accepted: Accepted) -> Settings:
        """Return the limits of a comparison, less those that an acceptance replaces."""
        bounded = {
            stem_of(rule.metric).removesuffix("_usd")
            for rule in self.rules
            if rule.compare and not (rule.step or rule.tag or rule.split)
        }
        workflow = self.loaded.workflow if self.loaded else None
        limits = Settings(workflow.max_drop, workflow.detect_drop) if workflow else Settings()
        return replace(
            limits,
            drop_from_best=0.0 if accepted.says("reset_best") else baseline.drop_from_best,
            rescored=baseline.rescored,
            unbounded=bounded | {*accepted.ceilings},
            forbid_check_edits=bool(self.revision),
        )

    def apply_to(self, today: LoadedWorkflow) -> LoadedWorkflow:
        """Return today's workflow with the revision's cases, final checks and prices."""
        if not self.revision or not self.loaded:
            return today
        then, now = self.loaded.workflow, today.workflow
        if then.steps and not now.steps:
            problem = f"the workflow has no steps, so the system of {self.revision} would not run."
            raise UsageError(f"{problem} Bring them back.", now.place)
        if _final_checks(then) != _final_checks(now):
            self.notes.append(f"The checks have changed; those of {self.revision} were used.")
        project = copy(today.project)
        prices = project.config.prices | self.loaded.project.config.prices
        project.config = project.config.model_copy(update={"prices": prices})
        kept = {"always_run": then.always_run, "rules": (), "recording": then.recording}
        return replace(
            today,
            project=project,
            workflow=now.model_copy(update=kept),
            cases=self._cases(today),
            judged_by=replace(self.loaded, cases=self.former_cases),
        )

    @cached_property
    def former_cases(self) -> list[Case]:
        """The revision's cases. If it does not hold them all, only the snapshot knows them."""
        if not (self.loaded and (checkout := self.loaded.project.checkout)):
            return []
        try:
            cases = self.loaded.load_cases()
        except UsageError:
            if str(self.loaded.workflow.cases).endswith(".py"):
                raise
            return []
        files = {Path(re.sub(r":[^/]*$", "", case.place)) for case in cases}
        is_module = str(self.loaded.workflow.cases).endswith(".py")
        held = is_module or all(file.resolve().is_relative_to(checkout.folder) for file in files)
        return cases if held else []

    def _cases(self, today: LoadedWorkflow) -> Sequence[Case] | None:
        """Removing or editing the cases that broke, or their checks, must not excuse it."""
        if today.workflow.cases is None or not (former := self.former_cases):
            return today.cases
        cases = {case.id: case for case in today.load_cases()}
        former = [case for case in former if case.id not in self.left_out]
        lost = [c.id for c in former if c.id not in cases or cases[c.id].digest != c.digest]
        if lost:
            which = join_names(lost)
            self.notes.append(f"Removed or edited cases ran as {self.revision} has them: {which}.")
        for case in former:
            twin = cases.get(case.id)
            if not twin or twin.digest != case.digest:
                cases[case.id] = case
            elif case.checks or case.turns or twin.checks:
                cases[case.id] = replace(twin, checks=case.checks, turns=case.turns)
        return list(cases.values())

    def lost_cases(self, old: Tally, new: Tally) -> list[Reason]:
        """Return why the new trials cannot stand for the revision's cases."""
        if not self.revision:
            return []
        ran = {(case.id, case.digest) for case in new.cases}
        former = [case for case in self.former_cases if case.id in old.rows]
        lost = [case.id for case in former or old.cases if (case.id, case.digest) not in ran]
        lost = [name for name in lost if name not in self.left_out]
        fix = "Diff the workflow itself, which runs them."
        if not former:
            fix = "Their file is not committed, so they cannot be run. Bring them back, or accept."
        text = f"Cases of {self.revision} are missing or edited: {join_names(lost)}. {fix}"
        cause = f"{len(lost):,} of {self.revision}'s cases did not run"
        return [Reason("incomplete" if former else "changed_cases", cause, text)] * bool(lost)

    def borrowed_gains(self, comparison: Comparison) -> list[Reason]:
        """Doubt gains that offset losses, where they may only undo a drop that was merged since."""
        cases = comparison.cases
        gains = [case.id for case in cases if case.label in ("fixed", "better")]
        results = ((case.old, case.new) for case in cases if case.label != "unchanged")
        fell = any(old and new and old[0] * new[1] > new[0] * old[1] for old, new in results)
        text = (
            f"These cases may do better only because the branch lacks {self.revision}'s changes: "
            f"{join_names(gains)}. After the merge, they would not make up for those that fell."
        )
        doubt = Reason("behind", f"the branch is behind {self.revision}", text)
        return [doubt] if self.bar_has_moved and gains and fell else []

    def restore_labels(self, old: Tally, new: Tally) -> None:
        """Give cases the tags and split that they have at the revision, which rules select by."""
        if not self.revision:
            return
        labels = {case.id: (case.tags, case.split) for case in old.cases}
        labels |= {case.id: (case.tags, case.split) for case in self.former_cases}
        for case in (*old.cases, *new.cases):
            tags, case.split = labels.get(case.id, (case.tags, case.split))
            newly = has_label(case.tags, PROTECTED) and not has_label(tags, PROTECTED)
            case.tags = (*tags, PROTECTED) if newly else tags


@dataclass(frozen=True)
class CriteriaLoader:
    """Hands out snapshots and criteria, all from one place."""

    project: Project
    options: DiffOptions
    revision: Revision | None

    @property
    def _source(self) -> Path:
        return self.options.baseline or self.project.snapshots_dir

    @property
    def source_name(self) -> str:
        """Where the snapshots lie, as a message shows it."""
        committed = self.revision and not self.options.baseline
        return f"{self.options.against}:snapshots" if committed else display_path(self._source)

    def snapshot(self, workflow: str, variant: str) -> Snapshot:
        """Open one snapshot. Raises `UsageError`, or `NoSnapshotError` if there is none."""
        return find_snapshot(self.project, workflow, variant, self._source, self.source_name)

    def snapshot_or_empty(self, workflow: str, variant: str) -> Snapshot:
        """Open one snapshot, or an empty one where a revision has none."""
        try:
            return self.snapshot(workflow, variant)
        except NoSnapshotError:
            if not self.revision or self.options.baseline:
                raise
            return Snapshot.empty(workflow, variant, self.revision.name)

    def pending(self, snapshot: Snapshot) -> Accepted:
        """Return today's acceptances that count: those that the snapshot and any revision lack."""
        names, today = (snapshot.first.workflow, snapshot.first.variant), self.project.today
        own = read_accepted(today or self.project, *names).without(snapshot.record.accepted)
        return own.new_to(self.revision) if self.revision else own

    def merged(self, snapshot: Snapshot) -> Accepted:
        """Return the revision's acceptances that its snapshot has yet to take in."""
        names = snapshot.first.workflow, snapshot.first.variant
        theirs = read_accepted(self.project, *names) if self.revision else Accepted()
        return theirs.without(snapshot.record.accepted)

    def snapshots(self, workflow: str | None, variant: str | None) -> list[Snapshot]:
        """Return the snapshots of one workflow or variant, or of any."""
        source = self._source
        folder = source / "snapshots" if (source / "snapshots").is_dir() else source
        paths = [source] if source.is_file() else snapshot_files(folder, workflow)
        found = (Snapshot.open(path) for path in paths)
        return [snapshot for snapshot in found if variant in (None, snapshot.first.variant)]

    def criteria(self, name: str, today: LoadedWorkflow | None = None) -> GateCriteria:
        """Return the rules and limits of the workflow with this name."""
        loaded = self._workflow(name, today)
        files = [self._rule_file(path) for path in self.options.rules]
        own, given = own_rules(self.project, name, loaded), named_rules(self.project, files)
        criteria = GateCriteria(loaded, own.rules + given.rules, self.options.against)
        if self.revision:
            what = "Rules and limits" if self.options.baseline else "The snapshot, rules and limits"
            criteria.notes.append(f"{what} are those of {self.revision.name}.")
            criteria.behind = self.revision.commits_ahead()
            folder = self.project.snapshots_dir
            if criteria.behind and folder.is_relative_to(self.revision.copy):
                inside = folder.relative_to(self.revision.copy)
                criteria.bar_has_moved = bool(self.revision.commits_ahead(inside))
        if criteria.rules:
            criteria.notes.append(f"Rules from {', '.join(own.sources + given.sources)}.")
        if not loaded:
            criteria.notes.append(
                f'No workflow file is named "{name}", so the default limits apply.'
            )
        return criteria

    def _workflow(self, name: str, today: LoadedWorkflow | None) -> LoadedWorkflow | None:
        if today and not self.revision:
            return today
        if today and self.revision and (path := self.revision.path(today.path)).is_file():
            then = load_workflow(self.project, str(path))
            if then.workflow.name == name:
                return then
        found = workflow_named(self.project, name)
        is_builtin = self.project.is_builtin
        if today and found and is_builtin(found.path) and not is_builtin(today.path):
            found = (
                found if snapshot_files(self.project.snapshots_dir, name) else None
            )  # a namesake
        if today and not found:
            raise NoWorkflowError(f'{self.options.against} has no workflow "{name}" to go by.')
        return found

    def _rule_file(self, path: Path) -> Path:
        is_name = not path.suffix and len(path.parts) == 1 and not path.is_file()
        return self.revision.path(path) if self.revision and not is_name else path


@contextmanager
def open_criteria(project: Project, options: DiffOptions) -> Iterator[CriteriaLoader]:
    """Yield the source of a diff's criteria. A revision's files last as long as the block."""
    if options.baseline and not options.baseline.exists():
        raise UsageError("no such snapshot or folder. Check --baseline.", options.baseline)
    if options.against is None:
        yield CriteriaLoader(project, options, None)
        return
    with at_revision(project, options.against) as revision:
        yield CriteriaLoader(revision.project, options, revision)


def _final_checks(workflow: Workflow) -> object:
    return workflow.judge_model, [check.model_dump() for check in workflow.checks]
