"""Puts into words what keeps a comparison from passing."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evalgate.base.values import pluralize, shorten
from evalgate.gate.assessment import Assessed, Settings
from evalgate.gate.pairing import PASS_RATE, Pairing
from evalgate.gate.reason import Reason, ReasonKind
from evalgate.gate.stats import Label
from evalgate.spec import PROTECTED
from evalgate.spec.case import has_label

MIN_OVERLAP = 0.8
_REFRESH = "If that is meant, take a new snapshot with --accept."


def join_names(names: Sequence[str], most: int = 5) -> str:
    """List the first few names, and count the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shorten(name, 40) for name in names[:most]) + more


def points(share: float) -> str:
    """Spell a difference between shares in percentage points."""
    number = f"{share * 100:.3g}"
    return f"{number} {'point' if number == '1' else 'points'}"


def moved_cases(labels: Sequence[str], noun: str = "case") -> str:
    """Count the cases that moved, the bad news first: `3 of 50 cases broke, 1 fixed`."""
    counts, among = Counter(labels), pluralize(len(labels), noun)
    words = {"broke": "broke", "worse": "did worse", "fixed": "fixed", "better": "did better"}
    if not counts["broke"] and not counts["worse"]:
        parts = [f"0 of {among} broke"]
    else:
        label = "broke" if counts["broke"] else "worse"
        parts = [f"{counts.pop(label):,} of {among} {words[label]}"]
    return ", ".join(parts + [f"{counts[k]:,} {word}" for k, word in words.items() if counts[k]])


def blind_spots(pairing: Pairing, overlap: float, settings: Settings) -> Iterator[Reason]:
    """Say what of the snapshot can no longer be compared."""
    old = pairing.old
    for which, verb, text in (
        ("edited", "edited", "were edited, and the snapshot's outputs were not rescored"),
        (
            "removed",
            "removed or made optional",
            "were removed or are no longer required, so a drop in them would go unseen",
        ),
    ):
        if names := pairing.check_names(which):
            cause = f"{pluralize(len(names), 'check')} {verb} since the snapshot"
            text = f"These checks {text}: {join_names(names)}. {_REFRESH}"
            yield Reason("changed_checks", cause, text)
    gone = [*pairing.removed, *pairing.edited]
    if lost := [case for case in gone if has_label(old.cases[old.rows[case]].tags, PROTECTED)]:
        yield Reason(
            "changed_cases",
            f"{pluralize(len(lost), 'protected case')} removed or edited",
            f"Protected cases were removed or edited: {join_names(lost)}. {_REFRESH}",
        )
    if overlap < MIN_OVERLAP:
        yield Reason(
            "changed_cases",
            f"{len(gone):,} of {pluralize(len(old.cases), 'case')} removed, edited or not run",
            f"Only {len(pairing.shared):,} of the snapshot's {pluralize(len(old.cases), 'case')} "
            f"can be compared, and {MIN_OVERLAP:.0%} are needed. Bring the others back, or take "
            "a new snapshot with --accept.",
        )
    if settings.forbid_check_edits and (dropped := pairing.check_names("dropped")):
        yield Reason(
            "changed_checks",
            f"{pluralize(len(dropped), 'tracked check')} edited or removed",
            f"Tracked checks were edited or removed: {join_names(dropped)}. {_REFRESH}",
        )


def failures(pairing: Pairing, assessed: Assessed, settings: Settings) -> Iterator[Reason]:
    """Say what fails even if every unknown result had been a pass, the most specific first."""
    kindest = assessed.best
    if kindest.decision != "fail":
        return
    limit = f"more than {points(settings.max_drop)}"
    for tag in kindest.broken_tags:
        text = f'The cases tagged "{shorten(tag, 40)}" fell, beyond noise and more than the others.'
        yield Reason("tag", _moved_in(tag, assessed), text)
    if kindest.broken_protected:
        ids = pairing.ids
        names = [ids[i] for i in kindest.broken_protected]
        cause = f"{pluralize(len(names), 'protected case')} broke ({join_names(names, 2)})"
        yield Reason("protected", cause, f"Protected cases broke: {join_names(names)}.")
    changes = assessed.changes(kindest)
    for name, change in changes.items():
        if change.decision != "fail":
            continue
        text = f"The {name.replace(PASS_RATE, 'pass rate')} fell by {limit}, beyond noise."
        if name == PASS_RATE:
            yield Reason("pass_rate", _fallen(assessed), text)
        else:
            yield Reason("score", f"{name} fell from {change.old:.3f} to {change.new:.3f}", text)
    if kindest.below_best and changes[PASS_RATE].decision != "fail":
        yield Reason(
            "below_best",
            f"small drops have added up ({_fallen(assessed)} this time)",
            f"Small drops have added up: the pass rate is {limit} below its best since --accept.",
        )


def _ran(assessed: Assessed, among: Sequence[int] | None = None) -> list[Label]:
    ran = (assessed.new.known.count > 0).tolist()
    return [assessed.labels[i] for i in (range(len(ran)) if among is None else among) if ran[i]]


def _moved_in(tag: str, assessed: Assessed) -> str:
    return moved_cases(_ran(assessed, assessed.tags[tag].tolist()), f'"{shorten(tag, 40)}" case')


def _fallen(assessed: Assessed) -> str:
    """Where no single case stands out, the drop lies in flaky cases that pass less often."""
    labels = _ran(assessed)
    if {"broke", "worse"} & {*labels}:
        return moved_cases(labels)
    old, new = assessed.old.known, assessed.new.known
    change = (new.means - old.means)[new.count > 0]
    fewer, more = int((change < 0).sum()), int((change > 0).sum())
    return f"{fewer:,} of {pluralize(len(labels), 'case')} passed less often, {more:,} more often"


def open_questions(pairing: Pairing, assessed: Assessed, settings: Settings) -> Iterator[Reason]:
    """Say why the results cannot tell, and what would settle it."""
    errors = sum(pairing.new.cases[row].errors for row in pairing.new_rows)
    hidden = int(assessed.old.unknown.sum() + assessed.new.unknown.sum()) - errors
    if errors:
        yield Reason(
            "errors",
            f"{errors:,} of {pluralize(pairing.new.trials, 'trial')} ended in an error",
            f"The verdict hangs on {pluralize(errors, 'trial')} that ended in an error "
            f"({pairing.new.commonest_error()}). Fix the cause and run them again.",
        )
    if hidden:
        yield Reason(
            "changed_checks",
            f"a new check stopped the others in {pluralize(hidden, 'trial')}",
            f"In {pluralize(hidden, 'trial')}, a check that only one side has stopped the others "
            "from running. Give a new check `required: false` for now, or take a new snapshot "
            "with --accept.",
        )
    if errors or hidden:
        return
    state = assessed.worst
    more = pluralize(max(state.repeats_needed, 1), "more repeat")
    remedies: dict[str, tuple[ReasonKind, str]] = {
        "repeats": ("needs_repeats", f"About {more} of each case would settle it (--trials)."),
        "cases": ("needs_cases", "More cases would settle it: raise --sample, or leave it out."),
        "snapshot": (
            "needs_snapshot",
            "A snapshot with more repeats would settle it (test snapshot --trials).",
        ),
    }
    kind, remedy = remedies[state.remedy]
    if state.open_protected:
        ids = pairing.ids
        unsure = [ids[i] for i in state.open_protected]
        cause = f"{pluralize(len(unsure), 'protected case')} may have broken"
        text = f"Protected cases look broken, on too few repeats to tell: {join_names(unsure)}."
    elif state.open_tags:
        cause = f"{_moved_in(state.open_tags[0], assessed)}, which could be noise"
        text = f"Tags look broken, on too few repeats to tell: {join_names(state.open_tags)}."
    else:
        cause = f"{_fallen(assessed)}, which could be noise"
        text = (
            f"A drop of {points(settings.detect_drop)} or more can be neither shown nor ruled out."
        )
    yield Reason(kind, cause, f"{text} {remedy}")
