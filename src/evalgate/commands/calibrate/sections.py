"""A calibration's figures, for people."""

from evalgate.base.values import pluralize, shorten
from evalgate.commands.calibrate.figures import AtThreshold, Figures, PassRate, Position
from evalgate.commands.calibrate.labels import Judged
from evalgate.gate.stats.across_cases import Interval
from evalgate.report.model import Section
from evalgate.report.wording import percent

_FEW = 20  # labels of one kind


def percent_range(figure: Interval | None) -> str:
    """Spell a share with its 95% interval."""
    if figure is None:
        return "unknown"
    return f"{percent(figure.mean)} ({100 * figure.low:.1f} to {100 * figure.high:.1f})"


def plain(figure: Interval | None) -> str:
    """Spell a figure that is no share, such as kappa, with its 95% interval."""
    return f"{figure.mean:.2f} ({figure.low:.2f} to {figure.high:.2f})" if figure else "unknown"


def sections(figures: Figures, pairwise: bool) -> list[Section]:
    """Return a section for each group of figures that could be worked out."""
    found = [_agreement(figures.current, pairwise)]
    if figures.best:
        found.append(_threshold(figures.current, figures.best))
    if figures.position:
        found.append(_position(figures.position))
    if figures.pass_rate:
        found.append(_pass_rate(figures.pass_rate, pairwise))
    if figures.disagreements:
        rows = [_disagreement(row, pairwise) for row in figures.disagreements]
        found.append(Section("Worst disagreements", rows=rows))
    return found


def _agreement(at: AtThreshold, pairwise: bool) -> Section:
    table = at.confusion
    good, bad = ("first answers", "second answers") if pairwise else ("good outputs", "bad outputs")
    keeps, drops = ("picks", "picks") if pairwise else ("passes", "fails")
    better = "better " * pairwise
    rows = [
        ["agreement", percent_range(at.agreement), ""],
        ["kappa", plain(at.kappa), "0 is chance, 1 is perfect"],
        [
            "sensitivity",
            percent_range(at.sensitivity),
            f"{keeps} {table.true_passes:,} of {table.good:,} {better}{good}",
        ],
        [
            "specificity",
            percent_range(at.specificity),
            f"{drops} {table.true_fails:,} of {table.bad:,} {better}{bad}",
        ],
    ]
    return Section("Against people, with 95% intervals", rows=rows)


def _threshold(current: AtThreshold, best: AtThreshold) -> Section:
    if best.threshold == current.threshold:
        return Section("Threshold", text=f"No threshold does better than {current.threshold:g}.")
    rows = [
        [f"{name} {at.threshold:g}", percent_range(at.sensitivity), percent_range(at.specificity)]
        for name, at in (("now", current), ("best", best))
    ]
    return Section("Threshold", ["", "sensitivity", "specificity"], rows)


def _position(position: Position) -> Section:
    wins = position.earlier_wins
    lean = "biased to it" if wins.low > 0.5 else "biased against it" if wins.high < 0.5 else ""
    rows = [
        ["the answer shown first wins", percent_range(wins), lean or "no clear bias"],
        ["same winner in both orders", percent_range(position.consistent), ""],
        ["right in both orders", percent_range(position.right_in_both), ""],
    ]
    return Section(f"Position bias, on {pluralize(position.pairs, 'pair')}", rows=rows)


def _pass_rate(rate: PassRate, pairwise: bool) -> Section:
    title = "First answer's win rate" if pairwise else "Pass rate"
    rows = [["as judged", percent_range(rate.judged)], ["corrected", percent_range(rate.corrected)]]
    return Section(f"{title} of {pluralize(rate.outputs, 'unlabelled case')}", rows=rows)


def _disagreement(row: Judged, pairwise: bool) -> list[str]:
    words = ("second", "first") if pairwise else ("fail", "pass")
    judge = words[bool(row.score)] if pairwise else f"{row.score:g}"
    twice = ", in both orders" * (row.swapped == row.score)
    cells = [shorten(row.id, 30), f"people: {words[bool(row.human)]}", f"judge: {judge}{twice}"]
    return [*cells, shorten(row.reason, 120)]


def cautions(figures: Figures) -> list[str]:
    """Return notes on why the figures may mislead."""
    notes, table = [], figures.current.confusion
    if figures.unanswered:
        notes.append(
            f"The judge gave no verdict on {figures.unanswered:,} of {figures.labelled:,}. "
            f"Counting those as wrong, agreement is {percent_range(figures.agreement_of_all)}."
        )
    if min(table.good, table.bad) < _FEW:
        notes.append(f"Label at least {_FEW} of each kind: there are {table.good} and {table.bad}.")
    if figures.current.kappa and figures.current.kappa.low <= 0:
        notes.append("These labels do not show the judge to be better than chance.")
    if figures.best and figures.best.threshold != figures.current.threshold:
        notes.append("The best threshold was chosen on these labels, so its figures flatter it.")
    if figures.pass_rate and not figures.pass_rate.corrected:
        notes.append(
            "No true rate explains the judged one, so the judge errs differently on the "
            "unlabelled outputs. Label some of those."
        )
    return notes
