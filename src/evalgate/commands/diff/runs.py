"""Opens the runs of a diff: today's system, and an old one when it is first needed."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial

from evalgate.base.errors import UsageError
from evalgate.commands.diff.criteria import CriteriaLoader, GateCriteria
from evalgate.commands.diff.old_side import OldSide
from evalgate.commands.diff.shared_server import may_alter_server
from evalgate.commands.diff.side import Side
from evalgate.commands.diff.staleness import mismatches
from evalgate.commands.diff.variant_diff import VariantDiff
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.files import Snapshot, snapshot_path
from evalgate.models.budget import LocalBudget
from evalgate.models.providers import PROVIDERS, variable
from evalgate.models.support import require_access
from evalgate.project.code.environment import env_variables
from evalgate.project.folder import Project
from evalgate.runner.active import ActiveRun, open_run
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, make_plan
from evalgate.runner.preparation import judges_of
from evalgate.runner.system import System
from evalgate.spec import DEFAULT_VARIANT
from evalgate.trials import RunKind
from evalgate.trials.record import Origin
from evalgate.trials.runs import Part, split_variant
from evalgate.trials.totals import Totals

_NO_KEY = "evalgate-replay-only"


@dataclass
class Runs:
    """A command's runs, which share one budget. Use `exits` as an async context manager."""

    observer: Observer
    max_budget_usd: float | None
    criteria: GateCriteria
    no_replay: str = ""  # why nothing may be replayed
    lacks: str = ""  # what is missing for any live call
    exits: AsyncExitStack = field(default_factory=AsyncExitStack)
    opened: list[ActiveRun] = field(default_factory=list)

    def __post_init__(self) -> None:
        cap = self.max_budget_usd
        self._budget = None if cap is None else LocalBudget(cap)

    async def open(self, plan: Plan, kind: RunKind) -> ActiveRun:
        """Open a run that lasts as long as `exits`."""
        opening = open_run(plan, kind, self.observer, self._budget, offline=bool(self.lacks))
        self.opened.append(await self.exits.enter_async_context(opening))
        return self.opened[-1]

    def side(self, run: ActiveRun, system: System, baseline: Baseline) -> Side:
        """Return one of a run's systems, with what the criteria say about replaying it."""
        loaded, reads_metrics = self.criteria.loaded, bool(self.criteria.rules)
        trusted = bool(loaded and loaded.workflow.replay)
        return Side(run, system, baseline, self.no_replay, trusted, reads_metrics, self.lacks)

    def old_side(self, name: str, baseline: Baseline, plan: Callable[[], Plan]) -> OldSide:
        """Return an old system, whose plan is made only if it is needed."""

        async def open_side() -> Side:
            # As a recheck, its trace is never taken for a run of today's system.
            run = await self.open(plan(), "recheck")
            return self.side(run, run.plan.systems[0], baseline)

        return OldSide(name, baseline, open_side)

    @property
    def totals(self) -> Totals:
        """What all the runs took. They take turns, so the first one's time is that of all."""
        whole = sum((run.totals for run in self.opened), Totals())
        whole.seconds = self.opened[0].totals.seconds
        return whole

    @property
    def stopped(self) -> str | None:
        """Why any of the runs stopped early."""
        return next(filter(None, (run.stopped for run in self.opened)), None)


def why_no_replay(plan: Plan, criteria: GateCriteria, fresh: bool) -> str:
    """Say why no trial of a plan may be replayed; "" if some may."""
    options, workflows = plan.options, (plan.loaded, criteria.loaded)
    reasons = {
        "--fresh was given": fresh,
        "the workflow has `replay: false`": any(
            w and w.workflow.replay is False for w in workflows
        ),
        "the replies are a recording": plan.uses_recording or options.replay,
        "--sample auto does not replay": options.sample == "auto",
        "a cluster does not replay": options.cluster is not None,
        "a rule reads latency, which a replay does not have": criteria.reads_latency,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def missing_access(plan: Plan) -> str:
    """Say what the plan's own models and judges lack for a live call; "" if nothing."""
    if plan.uses_recording or plan.options.replay or plan.options.cluster is not None:
        return ""
    models = [step.model for system in plan.systems for step in system.prepared_steps if step.model]
    models += map(plan.systems[0].judge_model, judges_of(plan))
    try:
        for model in models:
            require_access(model)
    except UsageError as error:
        return str(error)
    return ""


@contextmanager
def placeholder_keys(project: Project, snapshots: Iterable[Snapshot]) -> Iterator[str]:
    """Stand in for the keys that users' own code had for a snapshot, and lacks now.

    SDKs refuse to start without one. Yields what is missing; no call may then go live.
    """
    own = env_variables(project.root)
    missing = sorted(
        {
            name
            for snapshot in snapshots
            for provider in PROVIDERS.values()
            for name in {*provider.key_variables} & {*snapshot.record.keys}
            if not (variable(*provider.key_variables) or any(map(own.get, provider.key_variables)))
        }
    )
    before = {name: os.environ[name] for name in missing if name in os.environ}
    os.environ.update(dict.fromkeys(missing, _NO_KEY))
    try:
        yield f"{' and '.join(missing)} is not set." if missing else ""
    finally:
        for name in missing:
            del os.environ[name]
        os.environ.update(before)


def revision_side(runs: Runs, loader: CriteriaLoader, diff: VariantDiff) -> OldSide | None:
    """Return the system at the revision of `--against`, unless a recording stands in for it."""
    revision, criteria, today = loader.revision, diff.criteria, diff.plan
    snapshot, then = diff.baseline.snapshot, criteria.loaded
    is_recorded = today.uses_recording or today.options.replay
    if not (revision and criteria.revision and then) or (snapshot.path and is_recorded):
        return None
    former = {case.id: case for case in criteria.former_cases}
    known = former or diff.baseline.tally.rows or {case.id for case in today.all_cases}
    cases = [
        former[case.id] if case.id in former and former[case.id].digest == case.digest else case
        for case in today.all_cases
        if case.id in known or case.id in diff.baseline.tally.rows
    ]

    @cache
    def plan() -> Plan:
        options = old_options(today.options, diff.system.variant, snapshot)
        made = make_plan(revision.project, replace(then, cases=cases), options)
        made.project.traces_dir = today.project.traces_dir
        return made

    def is_current() -> bool:
        at = today.project, revision.commit
        part = Part.of(snapshot.first)
        same_checks = plan().systems[0].record.checks == part.system.checks
        return bool(snapshot.path) and same_checks and not any(mismatches(plan(), part, None, at))

    old = runs.old_side(revision.name, diff.baseline, plan)
    old.is_current, old.cases = is_current, {case.id for case in cases}
    old.gates, old.has_server = True, criteria.has_server
    old.merged = loader.merged(snapshot)
    file = snapshot_path(today.project.snapshots_dir, snapshot.first.workflow, diff.system.variant)
    old.may_undo = partial(revision.undoes_edit_since, file)
    old.may_alter = partial(may_alter_server, today, diff.system, revision.commit)
    old.read_from_change = revision.read_from_change
    old.gone = set(diff.baseline.tally.rows) - old.cases if former else set()
    return old


def old_options(today: RunOptions, variant: str, snapshot: Snapshot) -> RunOptions:
    """Return the options of the old system's run. A snapshot says with which model it ran."""
    name, model = split_variant(variant, today.models)
    made: Origin | RunOptions = snapshot.first.run.origin or Origin("") if snapshot.path else today
    return RunOptions(
        variants=[name] * (name != DEFAULT_VARIANT),
        models=[model] if model else list(made.models),
        effort=made.effort,
        thinking=made.thinking,
        trials=None if snapshot.path else today.trials,
        concurrency=today.concurrency,
        batch=today.batch,
        reuse=today.reuse,
        replay=today.replay,
    )
