"""From `cases:` as it is written to the cases that it names."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.documents import is_pdf, read_document
from evalgate.base.files.text import display_path
from evalgate.project.cases.attachments import SUFFIXES as ATTACHED
from evalgate.project.cases.attachments import AttachmentFinder
from evalgate.project.cases.columns import is_case, known_names
from evalgate.project.cases.documents import DOCUMENTS, Included, Placed, placed_items, read_items
from evalgate.project.cases.evalsets import CONFIG_FILE, evalset_cases, is_eval_case
from evalgate.project.cases.exports import require_all, without_archived
from evalgate.project.cases.identity import identify
from evalgate.project.cases.older_evalsets import as_eval_cases, is_older_eval
from evalgate.project.cases.rows import mapping_cases, table_cases
from evalgate.project.cases.table import TABLES, read_table
from evalgate.spec import Case, CasesFile, parse
from evalgate.trials.attached import TEXT_OF
from evalgate.trials.lines import Note, no_note
from evalgate.trials.pages import Pages

CaseSource = str | Path | Mapping[str, Any] | Sequence[Any] | CasesFile | Case
SUFFIXES = TABLES + DOCUMENTS
_EXPECTED = ".expected"
_OF_AN_ANSWER = re.compile(r"(?i)(?:^|[/_ -])expected(?:[_ -]?(?:output|answer)s?)?(?:/|$)")
_NO_CASES_FOUND = (
    "it holds no list of cases, so all of it would run as one. Write a list such as "
    "[{input: Hi, expected: greeting}]. If it is one case, give it an `id`."
)
_NOT_CASES = (CONFIG_FILE, "initial.session.json", "Thumbs.db")


def load_cases(
    source: CaseSource, base: Path, root: Path, place: str = "", *, note: Note = no_note
) -> list[Case]:
    """Read a path, a `CasesFile`, a case, or a list of these. Paths start at `base`, or `root`."""
    reader, cases = CaseReader(root, note), []
    for is_file, items in groupby(placed_items(source, place), lambda item: _is_file(item[1])):
        if is_file:
            for at, item in items:
                cases += reader.named(item, base, at)
        else:
            cases += reader.inline(items, base)
    require_all(reader.pages)
    if not (cases := without_archived(cases, note)):
        raise UsageError("there are no cases. Add one, or name a file of them.", place)
    identify(cases, note)
    return cases


def find_files(name: str, folders: Sequence[Path], place: str) -> list[Path]:
    """Return the file or folder of this name, or all that match it as a pattern, or refuse it."""
    for folder in folders if name else ():
        if (folder / name).exists():
            return [folder / name]
        if matches := sorted(glob.glob(name, root_dir=folder, recursive=True)):  # noqa: PTH207
            return [folder / match for match in matches]
    missing = folders[0] / name
    beside = [p.name for p in missing.parent.glob("*") if p.suffix in SUFFIXES]
    advice = suggest(missing.name, beside) if beside else "Check the path."
    if not missing.suffix:
        advice += " An inline case is written {input: TEXT}."
    raise UsageError(f'there is no cases file "{display_path(missing)}". {advice}', place)


def _is_file(item: Any) -> bool:
    if isinstance(item, Mapping):
        path = item.get("path")
        return path is not None and (
            item.keys() <= CasesFile.model_fields.keys() or str(path).endswith(SUFFIXES)
        )
    return isinstance(item, str | Path | CasesFile)


class CaseReader:
    """Reads the cases of one project, with their pictures and PDFs. It fills in no ids."""

    def __init__(self, root: Path, note: Note = no_note) -> None:
        self._root, self._note = root, note
        self.pages = Pages()
        self._finder = AttachmentFinder(root)
        self._open: list[Path] = []  # files that name others, and are still being read

    def inline(self, items: Iterable[Placed], folder: Path) -> list[Case]:
        """Read cases that are written in place, or already built."""
        cases: list[Case] = []
        for is_built, group in groupby(items, lambda item: isinstance(item[1], Case)):
            if is_built:
                cases += (replace(case) for _, case in group)
            else:
                cases += mapping_cases(group, CasesFile(path=""), (folder, self._root))
        self._finder.attach(cases, folder, None)
        return cases

    def named(self, item: Any, folder: Path, place: str) -> list[Case]:
        """Read the file, folder or pattern that a path or a `CasesFile` names."""
        if isinstance(item, str | Path):
            item = {"path": str(item)}
        source = item if isinstance(item, CasesFile) else parse(CasesFile, item, place)
        cases = []
        for path in find_files(source.path.removeprefix("file://"), (folder, self._root), place):
            found = list(self._folder(path, source)) if path.is_dir() else self.file(path, source)
            if not found:
                raise UsageError("there are no cases in it. Add one.", display_path(path))
            cases += found
        return cases

    def file(self, path: Path, source: CasesFile, lone_id: str = "") -> list[Case]:
        """Read one file. A file that is a single case, and gives no id, gets `lone_id`."""
        if path.resolve() in self._open:
            raise UsageError("the file names itself among its tests.", display_path(path))
        self._open.append(path.resolve())
        source = source.model_copy(update={"place": display_path(path)})
        cases = list(self._cases_of(path, source, lone_id))
        self._finder.attach(cases, path.parent, source.attach)
        self._open.pop()
        return cases

    def _cases_of(self, path: Path, source: CasesFile, lone_id: str) -> Iterator[Case]:
        folders = path.parent, self._root
        if path.suffix.lower() in (*TABLES, ".txt"):
            table = read_table(path, known_names(source), source.sheet)
            yield from table_cases(table, source, folders)
            return
        if path.suffix.lower() not in DOCUMENTS:
            problem = f"cases are read from a folder, or from {', '.join(SUFFIXES)}."
            raise UsageError(
                f"{problem} Rename the file, or save it as one of these.", display_path(path)
            )
        alone = not lone_id and not glob.has_magic(source.path)
        items, is_list = read_items(path, alone, self.pages)
        if path.name.endswith(".test.json"):  # its first turn may expect no tools
            items = iter(head := list(items))
        else:
            items = chain(head := [first] if (first := next(items, None)) else [], items)
        if any(is_older_eval(item) for _, item in head):
            yield from evalset_cases(as_eval_cases(items, path), path, source, self._note)
        elif head and is_eval_case(head[0][1]):
            yield from evalset_cases(items, path, source, self._note)
        else:
            for is_included, group in groupby(items, lambda item: type(item[1]) is Included):
                if is_included:
                    yield from chain(*(self.named(name, path.parent, at) for at, name in group))
                    continue
                for case in mapping_cases(group, source, folders):
                    if alone and not is_list and _is_unrecognised(case, head[0][1]):
                        raise UsageError(_NO_CASES_FOUND, display_path(path))
                    yield case if is_list or case.id else replace(case, id=lone_id)

    def _folder(self, folder: Path, source: CasesFile) -> Iterator[Case]:
        """Files of cases are read as such. Any other file is one input, named by its path."""
        found = (path for path in sorted(folder.rglob("*")) if path.is_file())
        paths = {name: path for path in found if not _is_clutter(name := path.relative_to(folder))}
        answers = {
            name.with_name(name.stem.removesuffix(_EXPECTED)).as_posix(): paths.pop(name)
            for name in list(paths)
            if name.stem.endswith(_EXPECTED)
        }
        listed = {
            name: self.file(path, source, name.with_suffix("").as_posix())
            for name, path in paths.items()
            if path.suffix.lower() in SUFFIXES
        }
        cases = (case for in_file in listed.values() for case in in_file)
        named = {file.path for case in cases for file in (case.attachments or {}).values()}
        for name, path in paths.items():
            if name in listed:
                yield from listed[name]
            elif str(path.absolute()) not in named:  # a picture that a table names is no case
                case_id = name.with_suffix("").as_posix()
                answer = answers.pop(case_id, None)
                if not answer and _OF_AN_ANSWER.search(case_id):
                    problem = "this looks like an answer, but would run as an input."
                    fix = "Name the answer for NAME.txt NAME.expected.txt, and put it beside that."
                    raise UsageError(f"{problem} {fix}", display_path(path))
                expected = read_document(answer).removesuffix("\n") if answer else None
                yield replace(self._whole_file(path, name, source), id=case_id, expected=expected)
        for case_id, path in answers.items():
            raise UsageError(
                f"it has no input beside it. Add {case_id}.txt, or remove it.", display_path(path)
            )

    def _whole_file(self, path: Path, name: Path, source: CasesFile) -> Case:
        place = f"{display_path(path)}:1"
        if path.suffix.lower() not in ATTACHED or (is_pdf(path) and source.attach == ()):
            return Case(input=read_document(path), place=place)
        file = self._finder.of_file(path, place)
        if is_pdf(path) and (text := read_document(path, scans=True)):
            return Case(input=text, attachments={TEXT_OF: file}, place=place)
        return Case(input=name.as_posix(), attachments={name.as_posix(): file}, place=place)


def _is_unrecognised(case: Case, item: Any) -> bool:
    return case.input is None and not (case.id or case.turns or case.checks or is_case(item))


def _is_clutter(name: Path) -> bool:
    hidden = any(part.startswith((".", "~$", "__")) for part in name.parts)
    return hidden or name.stem.upper() == "README" or name.name in _NOT_CASES
