"""Viewing, importing and setting: what a person at a shell would do with cat, cp or an editor."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, read_text
from evalgate.cli.tui.action import Action, Field, FileAction, Values
from evalgate.models.model import resolve_model
from evalgate.project.config_edit import set_key
from evalgate.project.folder import CONFIG_NAMES, YAML, Project
from evalgate.project.workflows import load_workflow
from evalgate.report.model import Report, Section

_VIEWED_MB = 1


def viewing(
    title: str, summary: str, find: Callable[[Project, Values], Path], *fields: Field
) -> Action:
    """Return an action that shows the file that `find` names."""

    def perform(project: Project, values: Values) -> Report:
        path = find(project, values)
        text = read_text(path, _VIEWED_MB)
        return Report("view", path.name, sections=[Section(text=text, syntax="verbatim")])

    def equivalent(project: Project, values: Values) -> str:
        return shlex.join(["cat", display_path(find(project, values))])

    return FileAction(title, summary, fields=fields, perform=perform, equivalent=equivalent)


def workflow_file(project: Project, values: Values) -> Path:
    """Return the file of the form's workflow."""
    return project.find_workflow(values["Workflow"])


def prompt_file(project: Project, values: Values) -> Path:
    """Return the prompt file of the form's role."""
    return project.prompt_files()[values["Role"]]


def config_file(project: Project, _: Values) -> Path:
    """Return the project's configuration file. Raises UsageError if it has none."""
    for name in CONFIG_NAMES:
        if (project.root / name).exists():
            return project.root / name
    raise UsageError(f"there is no {CONFIG_NAMES[0]}, so the defaults hold. Init writes one.")


def setting(title: str, summary: str, key: str, field: Field) -> Action:
    """Return an action that writes a field's value under `key` in evalgate.yaml."""

    def perform(project: Project, values: Values) -> Report:
        value = values[field.label]
        if key == "model":
            resolve_model(value, project.config)
        set_key(project.root, [key], value)
        return Report("settings", f"{CONFIG_NAMES[0]} now says {key}: {value}")

    def equivalent(_: Project, values: Values) -> str:
        return f"# in {CONFIG_NAMES[0]}, {key}: {values[field.label]}"

    return FileAction(title, summary, fields=(field,), perform=perform, equivalent=equivalent)


def import_file(project: Project, values: Values) -> Report:
    """Copy a prompt, or a workflow with its files, into the project."""
    copies = _copies(project, values)
    for source, target in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    first = next(iter(copies))
    return Report(
        "import",
        f"Imported {first.name}.",
        sections=[Section(rows=[["wrote", display_path(target)] for target in copies.values()])],
        next="evalgate doctor",
    )


def import_command(project: Project, values: Values) -> str:
    """Return the shell command that does what `import_file` does."""
    copies = _copies(project, values)
    folders = dict.fromkeys(display_path(path.parent) for path in copies.values())
    commands = [
        ["mkdir", "-p", *folders],
        *(["cp", display_path(a), display_path(b)] for a, b in copies.items()),
    ]
    return " && ".join(map(shlex.join, commands))


def _copies(project: Project, values: Values) -> dict[Path, Path]:
    """Say where the file goes, with the prompts and cases of a workflow. Nothing is replaced."""
    source = Path(values["File"]).resolve()
    read_text(source)
    if source.suffix in (".md", ".txt"):
        copies = {source: project.root / "prompts" / source.name}
    elif source.suffix in YAML:
        copies = _workflow_copies(project, source)
    else:
        raise UsageError("import a workflow (.yaml) or a prompt (.md).", display_path(source))
    for old, new in list(copies.items()):
        if new.exists() and old != source and old.read_bytes() == new.read_bytes():
            del copies[old]
        elif new.exists():
            raise UsageError(
                "this file exists already, so nothing was imported.", display_path(new)
            )
    return copies


def _workflow_copies(project: Project, source: Path) -> dict[Path, Path]:
    loaded = load_workflow(Project(source.parent), str(source))
    folder = project.root / "workflows"
    copies = {source: folder / source.name}
    cases = loaded.workflow.cases
    for named in (*(cases if isinstance(cases, list) else [cases]), loaded.workflow.recording):
        name = named.get("path") if isinstance(named, dict) else named
        if isinstance(name, str) and (source.parent / name).is_file():
            target = (folder / name).resolve()
            if target.is_relative_to(project.root):
                copies[(source.parent / name).resolve()] = target
    for path in loaded.prompt_paths().values():
        if not project.is_builtin(path):
            copies[path] = project.root / "prompts" / path.name
    return copies
