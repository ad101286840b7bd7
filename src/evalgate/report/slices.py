"""Tables of results by tag and by check, in the same words for every command and format."""

from collections.abc import Mapping, Sequence

from evalgate.report.model import Report, Section
from evalgate.report.wording import first_rows

MAX_SLICES = 12  # for people; JUnit and JSON have more
MAX_PROPERTIES = 1000


def count_labels(labels: Mapping[str, int], order: Sequence[str]) -> str:
    """Spell counts of cases, such as `2 failed, 1 mixed`, for the labels in `order`."""
    return ", ".join(f"{labels[label]:,} {label}" for label in order if labels.get(label))


def add_slices(
    report: Report,
    group: str,
    columns: list[str],
    rows: list[list[str]],
    *,
    heading: str = "",
    shown: bool = True,
) -> None:
    """Add a table to JUnit's `group` and, if `shown`, to the sections. The worst rows come first.

    The first column is `tag` or `check`, and holds each row's name.
    """
    kind = columns[0]
    for name, *cells in rows[:MAX_PROPERTIES]:
        said = (f"{head}: {cell}" for head, cell in zip(columns[1:], cells, strict=True) if cell)
        report.properties.append((group, f"{kind}.{name}", "; ".join(said)))
    if rows and shown:
        title = f"By {kind} for {heading}" if heading else f"By {kind}"
        section = Section(title, columns, first_rows(rows, MAX_SLICES), rest=rows[MAX_SLICES:])
        report.sections.append(section)
