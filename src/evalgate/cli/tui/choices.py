"""What a field offers. Each of these reads the disk, so the UI calls them in a thread."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from rich.filesize import decimal

from evalgate.base.files.text import display_path
from evalgate.base.files.yaml import read_yaml
from evalgate.cli.tui.action import FieldChoice, Values
from evalgate.models.model import ALIASES
from evalgate.project.folder import YAML, Project
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.spec.step import Effort
from evalgate.trials.reader import trace_files

LISTED = 200


def fixed(*offered: str | FieldChoice) -> Callable[[Project, Values], list[FieldChoice]]:
    """Return a source of choices that always offers these."""
    return lambda *_: [FieldChoice(each) if isinstance(each, str) else each for each in offered]


thinking = fixed("adaptive", "disabled")
efforts = fixed(*get_args(Effort))


def workflows(project: Project, _: Values) -> list[FieldChoice]:
    """Offer the project's and the built-in workflows, with their descriptions."""
    return [
        FieldChoice(name, _description(path)) for name, path in project.workflow_files().items()
    ]


def _description(path: Path) -> str:
    try:
        return str(read_yaml(path).get("description", ""))
    except Exception as error:  # one broken file must not hide the others
        return str(error)


def models(project: Project, _: Values) -> list[FieldChoice]:
    """Offer the project's named models, then the aliases."""
    named = [FieldChoice(name, model.model) for name, model in project.config.models.items()]
    return [*named, *map(FieldChoice._make, reversed(ALIASES.items()))]


def _chosen(project: Project, values: Values) -> LoadedWorkflow:
    return load_workflow(project, values["Workflow"])


def steps(project: Project, values: Values) -> list[FieldChoice]:
    """Offer the steps of the form's workflow."""
    return [FieldChoice(s.id, s.kind) for s in _chosen(project, values).workflow.steps]


def variants(project: Project, values: Values) -> list[FieldChoice]:
    """Offer the variants of the form's workflow."""
    return list(map(FieldChoice, _chosen(project, values).workflow.variants))


def roles(project: Project, values: Values) -> list[FieldChoice]:
    """Offer the roles of the form's workflow."""
    return list(map(FieldChoice, _chosen(project, values).prompts()))


def prompts(project: Project, _: Values) -> list[FieldChoice]:
    """Offer every role that has a prompt file."""
    return list(map(FieldChoice, project.prompt_files()))


def servers(project: Project, _: Values) -> list[FieldChoice]:
    """Offer the project's MCP servers."""
    return list(map(FieldChoice, project.config.mcp_servers))


def rule_files(project: Project, _: Values) -> list[FieldChoice]:
    """Offer the project's and the built-in rule files, by name."""
    folders = project.rules_dir, project.builtin_dir / "gate-rules"
    files = [path for folder in folders for path in sorted(folder.glob("*")) if path.suffix in YAML]
    return list(map(FieldChoice, dict.fromkeys(path.stem for path in files)))


def traces(project: Project, _: Values) -> list[FieldChoice]:
    """The newest comes first."""
    found = trace_files(project.traces_dir) if project.traces_dir.is_dir() else []
    found.sort(key=lambda path: path.stat().st_mtime, reverse=True)
    return [FieldChoice(display_path(path), decimal(path.stat().st_size)) for path in found]


def paths(typed: str) -> list[FieldChoice]:
    """Complete a path, as a shell does."""
    folder, start = os.path.split(typed)
    try:
        with os.scandir(folder or ".") as entries:
            names = [
                entry.name + "/" * entry.is_dir()
                for entry in entries
                if entry.name.startswith(start) and (start or not entry.name.startswith("."))
            ]
    except (OSError, ValueError):  # text that is no path
        return []
    return [FieldChoice(typed.removesuffix(start) + name) for name in sorted(names)[:LISTED]]
