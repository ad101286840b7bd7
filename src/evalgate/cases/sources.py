"""From `cases:` as it is written to the cases that it names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from evalgate.cases.columns import known_names
from evalgate.cases.documents import DOCUMENTS, Placed, placed_items, read_document
from evalgate.cases.identity import identify
from evalgate.cases.rows import mapping_cases, table_cases
from evalgate.cases.table import TABLES, read_table
from evalgate.errors import UsageError, suggest
from evalgate.files.text import shown
from evalgate.spec import Case, CasesFile, parse
from evalgate.trials.lines import no_note

Source = str | Path | Mapping[str, Any] | Sequence[Any] | CasesFile | Case


def load_cases(
    source: Source,
    base: Path,
    root: Path,
    place: str = "",
    *,
    note: Callable[[str], None] = no_note,
) -> list[Case]:
    """Read a path, a `CasesFile`, a case, or a list of these. Paths start at `base`, or `root`."""
    cases: list[Case] = []
    for is_file, items in groupby(placed_items(source, place), lambda item: _is_file(item[1])):
        if is_file:
            for at, item in items:
                cases += _named_file(item, base, root, at)
        else:
            cases += _inline(items)
    if not cases:
        raise UsageError("there are no cases. Add one, or name a file of them.", place)
    identify(cases, note)
    return cases


def _is_file(item: Any) -> bool:
    if isinstance(item, Mapping):
        path = item.get("path")
        return path is not None and (
            item.keys() <= CasesFile.model_fields.keys() or str(path).endswith(TABLES + DOCUMENTS)
        )
    return isinstance(item, str | Path | CasesFile)


def _inline(items: Iterator[Placed]) -> Iterator[Case]:
    for is_built, group in groupby(items, lambda item: isinstance(item[1], Case)):
        if is_built:
            yield from (case.model_copy() for _, case in group)
        else:
            yield from mapping_cases(group, CasesFile(path=""))


def _named_file(item: Any, base: Path, root: Path, place: str) -> list[Case]:
    if isinstance(item, str | Path):
        item = {"path": str(item)}
    source = item if isinstance(item, CasesFile) else parse(CasesFile, item, place)
    path = next((p for p in (base / source.path, root / source.path) if p.exists()), None)
    if path is None:
        missing = base / source.path
        beside = [p.name for p in missing.parent.glob("*") if p.suffix in TABLES + DOCUMENTS]
        advice = suggest(missing.name, beside) if beside else "Check the path."
        raise UsageError(f'there is no cases file "{shown(missing)}". {advice}', place)
    if not (cases := list(file_cases(path, source))):
        raise UsageError("there are no cases in it. Add one.", shown(path))
    return cases


def file_cases(path: Path, source: CasesFile) -> Iterator[Case]:
    """Yield the cases of one file, with no ids but those that it gives."""
    source = source.model_copy(update={"place": shown(path)})
    if path.suffix.lower() in TABLES:
        return table_cases(read_table(path, known_names(source), source.sheet), source)
    return mapping_cases(chain(read_document(path)), source)
