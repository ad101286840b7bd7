"""From `cases:` as it is written to the cases that it names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.documents import read_document
from evalgate.base.files.text import display_path
from evalgate.project.cases.columns import known_names
from evalgate.project.cases.documents import DOCUMENTS, Placed, placed_items, read_items
from evalgate.project.cases.evalsets import CONFIG_FILE, evalset_cases, is_eval_case
from evalgate.project.cases.identity import identify
from evalgate.project.cases.rows import mapping_cases, table_cases
from evalgate.project.cases.table import TABLES, read_table
from evalgate.spec import Case, CasesFile, parse
from evalgate.trials.lines import Note, no_note

CaseSource = str | Path | Mapping[str, Any] | Sequence[Any] | CasesFile | Case
SUFFIXES = TABLES + DOCUMENTS
_EXPECTED = ".expected"


def load_cases(
    source: CaseSource, base: Path, root: Path, place: str = "", *, note: Note = no_note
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
            item.keys() <= CasesFile.model_fields.keys() or str(path).endswith(SUFFIXES)
        )
    return isinstance(item, str | Path | CasesFile)


def _inline(items: Iterable[Placed]) -> Iterator[Case]:
    for is_built, group in groupby(items, lambda item: isinstance(item[1], Case)):
        if is_built:
            yield from (replace(case) for _, case in group)
        else:
            yield from mapping_cases(group, CasesFile(path=""))


def _named_file(item: Any, base: Path, root: Path, place: str) -> list[Case]:
    if isinstance(item, str | Path):
        item = {"path": str(item)}
    source = item if isinstance(item, CasesFile) else parse(CasesFile, item, place)
    path = next((p for p in (base / source.path, root / source.path) if p.exists()), None)
    if path is None or not source.path:
        missing = base / source.path
        beside = [p.name for p in missing.parent.glob("*") if p.suffix in SUFFIXES]
        advice = suggest(missing.name, beside) if beside else "Check the path."
        if not missing.suffix:
            advice += " An inline case is written {input: TEXT}."
        raise UsageError(f'there is no cases file "{display_path(missing)}". {advice}', place)
    cases = list(_folder_cases(path, source) if path.is_dir() else file_cases(path, source))
    if not cases:
        raise UsageError("there are no cases in it. Add one.", display_path(path))
    return cases


def file_cases(path: Path, source: CasesFile, lone_id: str = "") -> Iterator[Case]:
    """Yield one file's cases. A file that is a single case, and gives no id, gets `lone_id`."""
    source = source.model_copy(update={"place": display_path(path)})
    if path.suffix.lower() in (*TABLES, ".txt"):
        yield from table_cases(read_table(path, known_names(source), source.sheet), source)
        return
    if path.suffix.lower() not in DOCUMENTS:
        problem = f"cases are read from a folder, or from {', '.join(SUFFIXES)}."
        raise UsageError(
            f"{problem} Rename the file, or save it as one of these.", display_path(path)
        )
    items, is_list = read_items(path)
    if (first := next(items, None)) is None:
        return
    if is_eval_case(first[1]):
        yield from evalset_cases(chain([first], items), path, source)
        return
    for case in mapping_cases(chain([first], items), source):
        yield case if is_list or case.id else replace(case, id=lone_id)


def _folder_cases(folder: Path, source: CasesFile) -> Iterator[Case]:
    """Files of cases are read as such. Any other file is one input, named by its path."""
    paths = {path.relative_to(folder): path for path in sorted(folder.rglob("*")) if path.is_file()}
    paths = {name: path for name, path in paths.items() if not _is_clutter(name)}
    answers = {
        name.with_name(name.stem.removesuffix(_EXPECTED)).as_posix(): paths.pop(name)
        for name in list(paths)
        if name.stem.endswith(_EXPECTED)
    }
    for name, path in paths.items():
        case_id = name.with_suffix("").as_posix()
        if path.suffix.lower() in SUFFIXES:
            yield from file_cases(path, source, case_id)
        else:
            answer = answers.pop(case_id, None)
            expected = read_document(answer).removesuffix("\n") if answer else None
            text = read_document(path)
            yield Case(id=case_id, input=text, expected=expected, place=f"{display_path(path)}:1")
    for case_id, path in answers.items():
        raise UsageError(
            f"it has no input beside it. Add {case_id}.txt, or remove it.", display_path(path)
        )


def _is_clutter(name: Path) -> bool:
    hidden = any(part.startswith((".", "~$", "__")) for part in name.parts)
    return hidden or name.stem.upper() == "README" or name.name in (CONFIG_FILE, "Thumbs.db")
