"""What `advanced blame` found, as a report."""

from collections.abc import Iterator, Sequence

from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize, shorten
from evalgate.commands.blame.hunks import Hunk
from evalgate.commands.blame.search import Blame
from evalgate.gate.explain import join_names
from evalgate.gate.stats.culprits import BreakingSet
from evalgate.gate.stats.hunk_causes import OUTSIDE
from evalgate.project.revision import Revision
from evalgate.report.edits import BlameReason, Culprit, Suspect
from evalgate.report.model import Report, Section
from evalgate.report.wording import percent

_MOST_LINES, _LINE_WIDTH = 12, 200
_MOST_TEXT = 4000  # characters of a hunk, in JSON
_LEAST_SUSPECT = 0.1
_RELATIONS = {
    "alone": "",
    "either": "Each of these breaks the cases by itself, so undo them all. ",
    "together": "These break the cases only together, so undoing one is enough. ",
    "inseparable": "These do not run apart, so at least one of them is a cause. ",
}


def blame_report(workflow: str, blame: Blame, revision: Revision) -> Report:
    """Name the culprits, or say why there is none. Without one, the verdict is inconclusive."""
    hunks, search = blame.mixes.hunks, blame.search
    found = search.found if search else []
    sets = [breaking for breaking in found if OUTSIDE not in breaking.hunks]
    outside = [blame.broken[case].id for g in found if OUTSIDE in g.hunks for case in g.cases]
    report = Report("blame", "", workflow=workflow)
    culprits: list[Culprit] = []
    for breaking in sets:
        cases = sorted(blame.broken[case].id for case in breaking.cases)
        named = [hunks[number] for number in breaking.hunks]
        report.sections += _sections(breaking, named, cases, revision)
        places = [(file_shown(hunk, revision), hunk.line, _text(hunk)) for hunk in named]
        for place in places:
            if twin := next((c for c in culprits if (c.file, c.line, c.text) == place), None):
                twin.cases = sorted({*twin.cases, *cases})
            else:
                culprits.append(Culprit(*place, cases, breaking.relation))
    explained = {case for culprit in culprits for case in culprit.cases}
    unexplained = [case.id for case in blame.broken if case.id not in explained]
    suspects = [
        Suspect(file_shown(hunks[number], revision), hunks[number].line, round(chance, 2))
        for number, chance in (search.suspects() if search else ())
        if chance >= _LEAST_SUSPECT
    ]
    kind, why = _why_not(blame, bool(outside), revision.name)
    if culprits:
        where = join_names([f"{culprit.file}:{culprit.line}" for culprit in culprits])
        among = f"{len(culprits):,} of {pluralize(len(hunks), 'hunk')}"
        report.headline = f"{workflow}: {where} broke {pluralize(len(explained), 'case')} ({among})"
        if unexplained:
            report.sections.append(Section(text=f"Not explained: {join_names(unexplained)}. {why}"))
    else:
        report.verdict = "inconclusive"
        report.headline = f"{workflow}: cannot tell which edit is to blame"
        report.sections.append(Section(text=why))
    if suspects:
        rows = [[f"{each.file}:{each.line}", percent(each.chance)] for each in suspects]
        report.sections.append(Section("Likeliest so far, but not confirmed", rows=rows))
    report.notes += _notes(blame)
    report.data = {
        "against": revision.name,
        "hunks": len(hunks),
        "broken": [case.id for case in blame.broken],
        "culprits": culprits,
        "unexplained": unexplained,
        "suspects": suspects,
        "reason": kind if unexplained or not culprits else None,
    }
    return report


def file_shown(hunk: Hunk, revision: Revision) -> str:
    """Return the path of a hunk's file in the working tree, as messages show it."""
    return display_path(revision.repository / hunk.file)


def _why_not(blame: Blame, outside: bool, against: str) -> tuple[BlameReason, str]:
    if blame.stopped:
        return "stopped", f"The search stopped, as {blame.stopped}"
    if not blame.mixes.hunks:
        return "no_change", f"No file that the workflow could read differs from {against}."
    if not blame.search:
        return "nothing_broke", (
            f"No case passes at {against} and clearly fails today. Blame cannot trace a small "
            "fall spread over many cases, a lower score, or a rise in tokens or cost."
        )
    if outside:
        return "outside", (
            f"The cases fail with every edit undone, so the cause is not in the files that differ "
            f"from {against}. Look at the provider, .env, an index, options such as -m, or a "
            "snapshot that is out of date."
        )
    if blame.search.is_noise:
        return "noise", "No edit changes the results by more than running them again does."
    return "unsettled", "The results are too noisy, or too few mixes of the hunks can run."


def _sections(
    breaking: BreakingSet, hunks: Sequence[Hunk], cases: Sequence[str], revision: Revision
) -> Iterator[Section]:
    for hunk in hunks:
        lines = hunk.text.split("\n")
        shown = [_start(line, _LINE_WIDTH) for line in lines[:_MOST_LINES]]
        shown += [f"… and {len(lines) - _MOST_LINES:,} more lines"] * (len(lines) > _MOST_LINES)
        title = f"{file_shown(hunk, revision)}:{hunk.line}"
        title += f" ({hunk.summary})" * bool(hunk.summary and (hunk.added or hunk.removed))
        yield Section(title, text="\n".join(shown), syntax="diff")
    them = "it" if len(hunks) == 1 else "them"
    applied, undone = (f"{side[0]} of {sum(side)}" for side in (breaking.applied, breaking.undone))
    counts = f"With {them}, {applied} trials passed; without, {undone}."
    yield Section(text=f"{_RELATIONS[breaking.relation]}Broke {join_names(cases)}. {counts}")


def _text(hunk: Hunk) -> str:
    return _start(hunk.text, _MOST_TEXT)


def _start(text: str, width: int) -> str:
    return text if len(text) <= width else shorten(text, width)


def _notes(blame: Blame) -> Iterator[str]:
    if blame.evidence.trace:
        yield f"Today's results were taken from {blame.evidence.trace}."
    if blame.left_out:
        yield f"{pluralize(blame.left_out, 'more case')} broke. Choose among them with --case."
