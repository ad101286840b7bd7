"""A project that is being made from another tool's file, and what could not be carried over."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import place_of
from evalgate.base.files.text import display_path, write_text
from evalgate.base.redaction import redact
from evalgate.base.values import pluralize, shorten
from evalgate.project.cases.appending import as_json_lines
from evalgate.project.config_edit import set_key
from evalgate.project.folder import CONFIG_NAMES, Project
from evalgate.project.yaml_writer import as_yaml
from evalgate.report.model import Report, Section
from evalgate.spec import Config, Workflow, parse

YOUR_AGENT = "agent:answer"  # stands where only the user can say what runs
_MOST_IN_YAML = 500  # cases; YAML is easier to edit, and far slower to read


def slug(text: str) -> str:
    """Turn a label into a name that is safe in a path and on a command line."""
    return re.sub(r"[^\w.]+", "-", text.lower()).strip("-.")[:60].strip("-.")


def unused(name: str, taken: Mapping[str, Any] | set[str]) -> str:
    """Return the name, numbered if it is taken."""
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(one for one in numbered if one not in taken)


class Conversion:
    """Gathers a workflow, its files and its settings. Nothing is written until `finish`."""

    def __init__(self, project: Project, source: Path, name: str) -> None:
        self.project, self.source, self.name = project, source, slug(name) or "imported"
        self.workflow: dict[str, Any] = {}
        self.files: dict[str, str] = {}  # by their paths from the root
        self.settings: dict[tuple[str, ...], Any] = {}  # of evalgate.yaml
        self.next = f"evalgate run {self.name} --dry-run"
        self._lost: dict[tuple[str, str], list[str]] = {}

    def lose(self, what: str, place: str = "", instead: str = "") -> None:
        """Record something that does not carry over, and what can take its place."""
        places = self._lost.setdefault((shorten(redact(what), 110), instead), [])
        places.append(place or display_path(self.source))

    def lose_rest(self, left: Mapping[str, Any], prefix: str = "", origin: Any = None) -> None:
        """Record each key that is left once the known ones were taken out."""
        for key, value in left.items():
            if value not in (None, {}, []):
                self.lose(f'"{prefix}{key}"', place_of(origin or left, [key]))

    def from_root(self, path: Path) -> str:
        """Name a file as a workflow does."""
        return Path(os.path.relpath(path, self.project.root)).as_posix()

    def add_cases(self, rows: list[dict[str, Any]]) -> None:
        """Put the cases in a file of their own, and name it in the workflow."""
        is_short = len(rows) <= _MOST_IN_YAML
        name = f"cases/{self.name}.{'yaml' if is_short else 'jsonl'}"
        self.files[name] = as_yaml(rows) if is_short else as_json_lines(rows)
        self.workflow["cases"] = name

    def add_model(self, name: str, settings: Mapping[str, Any]) -> str:
        """Return the name by which a workflow asks for this model, defining one if it must."""
        given = {key: value for key, value in settings.items() if value}
        if given.keys() == {"backend", "model"}:
            return f"{given['backend']}:{given['model']}"
        taken = {*self.project.config.models, *(k[1] for k in self.settings if k[0] == "models")}
        name = unused(slug(name), taken)
        self.settings["models", name] = given
        return name

    def finish(self, tool: str) -> Report:
        """Write it all, or nothing if a file of the user's is in the way; and report."""
        root, file = self.project.root, f"workflows/{self.name}.yaml"
        order = ["description", "model", "judge_model", "data", "steps", "cases", "checks"]
        workflow = {key: self.workflow.get(key) for key in order} | self.workflow
        workflow = {key: value for key, value in workflow.items() if value}
        parse(Workflow, {"name": self.name, **workflow}, display_path(self.source))
        for keys, value in self.settings.items():
            parse(Config, {keys[0]: {keys[1]: value}}, display_path(self.source))
        lost = [
            {"what": what, "places": list(dict.fromkeys(places)), "instead": instead}
            for (what, instead), places in self._lost.items()
        ]
        rows = [[what, _where(places), instead] for (what, instead), places in self._lost.items()]
        remarks = [f"From {tool}'s {self.from_root(self.source)}."]
        remarks += [f"NOT CARRIED OVER: {what} ({at}). {instead}" for what, at, instead in rows]
        head = "".join(f"# {' '.join(remark.split())}\n" for remark in remarks)
        files = {file: head + as_yaml(workflow), **self.files}
        for path in (root / name for name in files):
            if path.exists():
                problem = "this file exists, and is never replaced. Remove it, or pass --root."
                raise UsageError(problem, display_path(path))
        for keys, value in self.settings.items():
            set_key(root, keys, value)
        for name, text in files.items():
            write_text(root / name, text)
        written = [*files, *CONFIG_NAMES[: bool(self.settings)]]
        sections = [Section(rows=[["wrote", display_path(root / name)] for name in written])]
        if rows:
            sections.append(Section("Not carried over", ["What", "Where", "Instead"], rows))
        rest = f"{pluralize(len(rows), 'thing')} did not" if rows else "Everything"
        return Report(
            "init",
            f'The workflow "{self.name}" is written. {rest} {"carry" if rows else "carried"} over.',
            workflow=self.name,
            sections=sections,
            next=self.next,
            data={"written": written, "kept": [], "not_carried_over": lost},
        )


def _where(places: list[str]) -> str:
    first, *others = dict.fromkeys(places)
    return f"{first} and {len(others):,} more" if others else first
