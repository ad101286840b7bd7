"""Brings a baseline up to date with a system, and runs only what changed.

`test snapshot --update` writes the result. A gate does the same in memory for a revision that its
snapshot lags behind.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evalgate.commands.accept.acceptance import Accepted
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.replay import Replayed, Replayer
from evalgate.commands.diff.rescoring import rescore_in_run
from evalgate.commands.diff.side import Side, declared
from evalgate.commands.diff.verdict import below_best, check_ceilings
from evalgate.commands.snapshot.baseline import Baseline, passes, required_metrics
from evalgate.commands.snapshot.builder import SnapshotBuilder
from evalgate.commands.snapshot.case_trials import CaseTrials, as_earlier
from evalgate.gate import stats
from evalgate.gate.comparison import Comparison, compare
from evalgate.gate.luck import fell_beyond_luck
from evalgate.gate.stats import thin
from evalgate.gate.stats.samples import Ints
from evalgate.gate.tally import Tally
from evalgate.spec import Case
from evalgate.trials import Trial

_OF_A_MEAN = ("pass_rate", "score")


@dataclass
class Refreshed:
    """What a refresh ran, and what it makes of the cases."""

    fresh: SnapshotBuilder = field(default_factory=SnapshotBuilder)
    replayed: Replayed = field(default_factory=Replayed)
    changed: CaseTrials = field(default_factory=CaseTrials)  # all trials of the cases that ran
    anew: set[str] = field(default_factory=set)  # cases that had no history to compare with
    comparison: Comparison | None = None  # it fails only for a fall beyond the snapshot's luck
    drop_from_best: float = 0.0

    @property
    def has_fallen(self) -> bool:
        """Whether the system is worse than its snapshot, in a way that nobody accepted."""
        return bool(self.comparison and self.comparison.failures)


async def refresh(
    side: Side,
    cases: Sequence[Case],
    criteria: GateCriteria,
    accepted: Accepted,
    *,
    needs_look: Callable[[list[Trial]], bool] = lambda trials: True,
    next_batch: Callable[[list[stats.Samples]], Ints] = stats.snapshot_batch,
) -> Refreshed:
    """Find which of these cases the side's system does otherwise than its baseline, and run them.

    `needs_look` tells by a case's trials whether it may have changed. `next_batch` plans the
    cases that have no history. The baseline is rescored, but otherwise left as it is.
    """
    baseline, result = side.baseline, Refreshed()
    assert baseline
    today, fresh, repeats = declared(side.system, cases), result.fresh, side.run.plan.options.trials
    if not side.lacks:
        await rescore_in_run(baseline, today, side.system, side.run)
    history, old, left_out = baseline.history, baseline.tally, accepted.names("cases")
    # Rescoring keeps no judge's reply, and without one every later replay would pay for it.
    rejudged = {
        case.id
        for case in (cases if baseline.rescored else ())
        if any(c.is_judge and c.name in baseline.rescored for c in side.system.checkers(case))
    }
    known, rechecked = [], set()
    for case, now in zip(cases, today.cases, strict=True):
        was = old.cases[old.rows[case.id]] if case.id in old.rows else None
        if not was or was.digest != now.digest or case.id in left_out:
            result.anew.add(case.id)
        elif _identities(was.checks) != _identities(now.checks):
            rechecked.add(case.id)
        in_doubt = case.id in rechecked or case.id in rejudged
        if case.id not in result.anew and (in_doubt or needs_look(history.of(case.id))):
            known.append(case)
    replayer = Replayer(side, history, fresh.add)
    found = result.replayed = await replayer.sort(known)
    # Where only the checks differ, the recorded replies give trials under today's for nothing.
    rechecked |= {name for name, what in found.findings.items() if what == "rescored"}
    free = {n for n in rechecked if n in found.untouched or found.findings.get(n) == "rescored"}
    free |= rejudged & found.untouched
    await replayer.replay_all(sorted(free))
    result.anew |= free | {name for name in rechecked if not _share_checks(old, today, name)}
    touched = [c for c in known if c.id not in found.untouched and c.id not in result.anew]

    def thin_batch(metrics: list[stats.Samples]) -> Ints:
        return thin.thin_batch(_metrics_of(old, touched, fresh.tally), metrics)

    await side.measure(touched, fresh.tally, fresh.add, repeats, thin_batch)
    result.anew |= rechecked
    anew = [case for case in cases if case.id in result.anew]
    await side.measure(anew, fresh.tally, fresh.add, repeats, next_batch)
    if not (fresh.tally.errors or side.run.stopped or side.lacks):
        _merge(result, baseline, touched)
        _judge(result, baseline, {case.id for case in touched}, criteria, accepted)
    elif side.lacks:  # what replay alone gave is all that there is
        for name in free:
            result.changed.put(name, fresh.trials.of(name))
    return result


def _identities(checks: Sequence[tuple[str, str, str, str, bool]]) -> set[tuple[str, str, bool]]:
    return {(name, known_as, required) for name, _, _, known_as, required in checks}


def _share_checks(old: Tally, new: Tally, case_id: str) -> bool:
    was, now = (_identities(tally.cases[tally.rows[case_id]].checks) for tally in (old, new))
    return any(required for _, _, required in was & now)


def _metrics_of(tally: Tally, cases: Sequence[Case], names_from: Tally) -> list[stats.Samples]:
    rows = np.array([tally.rows[case.id] for case in cases])
    return [metric[rows] for metric in required_metrics(tally, names_from)]


def _merge(result: Refreshed, baseline: Baseline, touched: Sequence[Case]) -> None:
    """Put each case's fresh trials after as much of its history as still describes it."""
    fresh, kept = result.fresh, {}
    if touched:
        sides_ = (
            _metrics_of(tally, touched, fresh.tally) for tally in (baseline.tally, fresh.tally)
        )
        counts = thin.trials_to_keep(*sides_).tolist()
        kept = {case.id: count for case, count in zip(touched, counts, strict=True)}
    for name in fresh.trials.ids:
        count = 0 if name in result.anew else kept.get(name, 0)
        earlier = baseline.history.of(name)[-count:] if count else []
        result.changed.put(name, [*map(as_earlier, earlier), *fresh.trials.of(name)])


def _judge(
    result: Refreshed,
    baseline: Baseline,
    touched: set[str],
    criteria: GateCriteria,
    accepted: Accepted,
) -> None:
    """Compare the touched cases' fresh trials with their history, and with the best pass rate."""
    history = baseline.history
    result.drop_from_best = 0.0 if accepted.says("reset_best") else baseline.drop_from_best
    if not touched:
        return
    compared = [name for name in history.ids if name in touched or name not in result.anew]

    def tally(touched_from: CaseTrials) -> Tally:
        sources = ((touched_from if name in touched else history, name) for name in compared)
        trials = (trial for source, name in sources for trial in source.of(name))
        return Tally(map(accepted.view, trials), for_rules=False)

    old, new, merged = tally(history), tally(result.fresh.trials), tally(result.changed)
    untouched = {*compared} - touched
    settings = replace(criteria.settings(baseline, accepted), drop_from_best=0.0)
    comparison = result.comparison = compare(old, new, replace(settings, untouched=untouched))
    check_ceilings(comparison, accepted)
    comparison.blind_spots, comparison.open_questions = [], []
    ran = result.fresh.tally  # stored trials keep no reasons
    for case in (case for case in comparison.cases if case.id in touched):
        case.reason = ran.cases[ran.rows[case.id]].reason
    if not fell_beyond_luck(comparison.pairing, settings.max_drop, untouched):
        comparison.failures = [r for r in comparison.failures if r.kind not in _OF_A_MEAN]
    best = result.drop_from_best + stats.expected_score(passes(old))[0]
    # A new check can fail cases that the comparison, by the shared checks, sees no change in.
    same_checks = not any(checks.changed for checks in comparison.pairing.shared)
    if accepted.says("reset_best") or not same_checks:
        return
    if not comparison.failures and stats.fell_from_best(best, passes(merged), settings.max_drop):
        comparison.failures.append(below_best(best))
    result.drop_from_best = best - stats.expected_score(passes(merged))[0]
