"""The verbs `list workflows` and `list roles`."""

from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, read_text
from evalgate.base.values import pluralize, shorten
from evalgate.project.folder import Project
from evalgate.project.workflows import load_roles, load_workflow
from evalgate.report.model import Report, Section


def list_workflows(project: Project) -> Report:
    """Report every workflow. One that cannot be loaded is listed with its problem."""
    entries = []
    for name, path in project.workflow_files().items():
        entry: dict[str, object] = {"name": name, "source": _source(project, path)}
        try:
            workflow = load_workflow(project, str(path)).workflow
            entry |= {"steps": len(workflow.steps), "description": workflow.description}
        except UsageError as error:
            entry |= {"steps": None, "description": "", "problem": str(error)}
        entries.append(entry)
    rows = [
        [
            str(entry["name"]),
            "?" if entry["steps"] is None else str(entry["steps"]),
            "built-in" if entry["source"] == "built-in" else "project",
            str(entry.get("problem") or entry["description"]),
        ]
        for entry in entries
    ]
    return Report(
        "list",
        pluralize(len(entries), "workflow"),
        sections=[Section(columns=["name", "steps", "from", "does"], rows=rows)],
        data={"workflows": entries},
    )


def list_roles(project: Project) -> Report:
    """Report every role, with its source and the start of its prompt."""
    roles = {
        role.id: ("roles/", role.description or role.system_prompt)
        for role in load_roles(project).values()
    }
    for name, path in project.prompt_files().items():
        if name not in roles or not project.is_builtin(path):
            roles[name] = (_source(project, path), read_text(path))
    entries = [
        {"name": name, "source": source, "starts": shorten(text, 60)}
        for name, (source, text) in roles.items()
    ]
    rows = [
        [
            e["name"],
            "built-in" if e["source"] == "built-in" else "project",
            shorten(e["starts"], 40),
        ]
        for e in entries
    ]
    return Report(
        "list",
        pluralize(len(entries), "role"),
        sections=[Section(columns=["name", "from", "starts"], rows=rows)],
        data={"roles": entries},
    )


def _source(project: Project, path: Path) -> str:
    return "built-in" if project.is_builtin(path) else display_path(path)
