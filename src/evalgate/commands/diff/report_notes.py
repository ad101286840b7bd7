"""What a diff's report says in sentences: its doubts, acceptances, replay and the old side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from evalgate.base.values import pluralize
from evalgate.commands.accept.acceptance import Acceptance, Accepted
from evalgate.commands.diff.sections import MAX_ROWS, case_table, title_of
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.gate.comparison import Comparison, join_names, points
from evalgate.gate.pairing import PASS_RATE
from evalgate.gate.stats.pattern import Pattern
from evalgate.gate.tally import Tally
from evalgate.report.model import Report, Section
from evalgate.report.wording import first_rows, percent

if TYPE_CHECKING:  # they load the runner, which a diff of saved traces does not need
    from evalgate.commands.diff.criteria import GateCriteria
    from evalgate.commands.diff.old_side import OldSide
    from evalgate.commands.diff.replay import Replayed

MOST_REASONS = 3
MOST_NAMES = 12
_CHECK_NOTES = {
    "added": "New checks, not compared",
    "dropped": "Tracked checks that were edited or removed, not compared",
}


def explain_pattern(pattern: Pattern) -> str:
    """Say whether a fall looks like a plain loss or a reshuffle."""
    beyond = "The pass rate fell beyond re-run noise"
    split = f"{pluralize(pattern.losses, 'case')} lost and {pattern.wins:,} won"
    if pattern.kind == "loss":
        return f"{beyond}, in a plain loss{f': {split}' if pattern.losses else ''}."
    return (
        f"{beyond}, but this looks like a reshuffle: {split}. A change that is neutral over all "
        f"inputs splits them this badly {percent(pattern.chance)} of the time, so see whether "
        "the lost cases matter more."
    )


def unseen_drop(comparison: Comparison) -> str:
    """Say how large a drop a pass could have missed."""
    change = comparison.changes[PASS_RATE]
    text = f"A drop of up to {change.unseen_drop * 100:.1f} points could have gone unseen."
    if comparison.assessed and (least := comparison.assessed.worst.smallest_drop):
        text += (
            f" With {pluralize(change.cases, 'case')} this noisy, only a drop of about "
            f"{points(round(least, 2))} shows reliably. To see less, add cases."
        )
    return text


def never_passing(comparison: Comparison) -> list[str]:
    """Return the cases with no pass on either side, which had none to lose."""
    paired = (case for case in comparison.cases if case.label != "error")
    return sorted(c.id for c in paired if c.old and c.new and not (c.old[0] or c.new[0]))


def cannot_break(names: Sequence[str]) -> str:
    """Say that these cases never pass, and what that costs."""
    return (
        f"{pluralize(len(names), 'case')} never passed, and cannot break: {join_names(names)}. "
        "If an expected answer is out of date, edit it."
    )


def comparison_notes(baseline: Baseline, comparison: Comparison) -> Iterator[str]:
    """Yield what was rescored, left out or not compared."""
    if unsure := sum(case.suspect and case.label == "broke" for case in comparison.cases):
        yield f"Of the cases that broke, {unsure:,} ran too few times to rule out a slip."
    if baseline.rescored:
        names = join_names(sorted(baseline.rescored))
        yield f"The snapshot's outputs were rescored with the edited checks: {names}."
    for which, text in _CHECK_NOTES.items():
        if checks := comparison.pairing.check_names(which):
            yield f"{text}: {join_names(checks)}."
    if comparison.left_out and comparison.assessed:
        total = comparison.left_out + sum(1 for case in comparison.cases if case.old)
        yield f"{comparison.left_out:,} of {pluralize(total, 'case')} were left out."
    skipped, _ = baseline.no_longer_asking(comparison.pairing.new)
    if skipped and all(reason.kind != "no_calls" for reason in comparison.doubts):
        cases = pluralize(len(skipped), "case")
        yield f"{cases} no longer asked a model, so tested no prompt: {join_names(skipped)}."
    if "tokens" in comparison.growth and "cost" not in comparison.growth:
        yield "Cost is unknown, so it was not compared."


def add_accepted(report: Report, accepted: Accepted) -> None:
    """Put the acceptances that count at the top of a report."""
    report.data["accepted"] = accepted.listed
    if accepted:
        report.sections.insert(0, accepted_section(accepted))


def add_left_out(
    report: Report, accepted: Accepted, before: Mapping[str, tuple[int, int]], new: Tally
) -> None:
    """Say in the headline what was left out, and show under it how those cases do today."""
    if checks := accepted.names("checks"):
        report.headline += f"; {pluralize(len(checks), 'accepted check')} left out"
    left_out = accepted.names("cases")
    ran = [case for case in new.cases if case.id in left_out and case.trials]
    if not ran:
        return
    ran.sort(key=lambda case: not case.failed)
    rows = []
    for case in ran:
        sides = filter(None, (before.get(case.id), (case.passed, case.trials)))
        results = " -> ".join(f"{passed}/{trials}" for passed, trials in sides)
        rows.append(["accepted", case.id, results, case.reason, case.input])
    table = case_table(first_rows(rows, MAX_ROWS, column=1), new)
    report.sections.insert(0 if report.verdict == "pass" else 1, table)
    cases, failing = pluralize(len(ran), "accepted case"), sum(bool(c.failed) for c in ran)
    if report.verdict == "pass" and not report.data["cases"]:
        title = title_of(new.workflow, new.variant)
        report.headline = f"{title}: no case was judged"
    report.headline += f"; {cases} left out, {failing:,} of them failing"
    report.notes.append("In the rates above, an accepted case has today's result on both sides.")


def accepted_section(accepted: Accepted) -> Section:
    """Give each acceptance's reason, with what it binds."""
    lines = (f'"{each.reason}": {"; ".join(_bound(each))}.' for each in accepted.files.values())
    return Section("Accepted", text="\n".join(lines))


def _bound(acceptance: Acceptance) -> Iterator[str]:
    for noun in ("case", "check", "rule"):
        if names := getattr(acceptance, f"{noun}s"):
            yield f"{pluralize(len(names), noun)} ({join_names(names, MOST_NAMES)})"
    if ways := sorted({way for each in acceptance.failures.values() for way in each}):
        yield f"failing {join_names(ways, MOST_NAMES)}"
    for name, ceiling in acceptance.ceilings.items():
        yield f"up to {f'${ceiling:g}' if name == 'cost' else f'{ceiling:,.0f} tokens'} a trial"
    if acceptance.reset_best:
        yield "the fall from the best pass rate"
    if acceptance.no_calls:
        yield "answers given without the model"
    if acceptance.trust_snapshot:
        yield "a snapshot that may lag behind"
    if acceptance.own_criteria:
        yield "judging by the change's own checks and rules"


def add_behind(report: Report, criteria: "GateCriteria") -> None:
    """Say if the branch lacks commits of the revision, as those then look like its own edits."""
    if criteria.behind:
        report.data["behind"] = criteria.behind
        report.notes.append(
            f"The branch lacks {pluralize(criteria.behind, 'commit')} of {criteria.revision}, "
            "which this diff counts as undone. Merge or rebase to test the change alone."
        )


def add_replay(report: Report, replayed: "Replayed") -> None:
    """Say how many cases were replayed, and why the others were not."""
    untouched, reasons = len(replayed.untouched), replayed.summary()
    report.data["replay"] = {"untouched": untouched, "not_replayed": reasons}
    total = pluralize(untouched + len(replayed.reasons), "case")
    said = [f"{untouched:,} of {total} untouched, and not paid for."] * bool(untouched)
    why = [f"{count:,} as {reason}" for reason, count in list(reasons.items())[:MOST_REASONS]]
    said += [f"Not replayed: {'; '.join(why)}."] * bool(why)
    report.notes += [" ".join(said)] * bool(said)


def add_old_side(report: Report, old: "OldSide") -> None:
    """Say what the old system's own runs were for, and what they showed."""
    rerun = [case for case in old.rerun.cases if case.trials and case.id not in old.thin]
    trace = old.side.run.trace if old.side else None
    report.data["old_side"] = {"stale": len(old.stale), "rerun": len(rerun), "trace": trace}
    if not old.baseline.snapshot.path:
        report.notes.append(f"{old.name} has no snapshot, so both sides ran.")
    elif old.has_server:
        lag = f" It may lag behind {old.name}, so a fix since then could be undone unseen."
        report.notes.append(
            f"{old.name} was not run, as its HTTP step would ask the same server. The snapshot "
            f"alone stands for it.{lag * bool(old.side)}"
        )
    elif old.stale and not old.doubts:
        cases = pluralize(len(old.stale), "case")
        report.notes.append(
            f"The snapshot may lag behind {old.name} on {cases}, so {old.name} ran them too. "
            "Updating the snapshot there saves that."
        )
    if old.gone:
        report.notes.append(
            f"{old.name} no longer has {pluralize(len(old.gone), 'case')} of its snapshot, so they "
            f"did not run: {join_names(sorted(old.gone))}."
        )
    if rerun:
        passed, trials = sum(c.passed for c in rerun), sum(c.trials for c in rerun)
        cases = pluralize(len(rerun), "case")
        share = f"{passed} of {pluralize(trials, 'trial')}"
        report.notes.append(f"{old.name} ran now on {cases} in doubt: {share} passed.")
    elif old.problem and not old.doubts:
        report.notes.append(f"{old.name} could not be run to confirm this: {old.problem}")
