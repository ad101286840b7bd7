"""Loads a workflow with its prompts and cases."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError, did_you_mean, suggest
from evalgate.base.files.located import Located
from evalgate.base.files.text import display_path, read_text
from evalgate.base.files.yaml import parse_yaml, read_yaml
from evalgate.project.eddgate import translate_workflow
from evalgate.project.folder import PROMPT_ENDINGS, Project, refuse_twins
from evalgate.spec import Case, CasesFile, Role, Step, Variant, Workflow, parse
from evalgate.spec.case import parse_case

_COLUMNS = sorted(CasesFile.model_fields.keys() - {"place", "path"})
_CASES_SECONDS = 600.0  # for importing a module of cases


@dataclass(frozen=True)
class LoadedWorkflow:
    """A validated workflow, with the project and file that it came from."""

    project: Project
    path: Path
    workflow: Workflow
    notes: list[str] = field(default_factory=list)
    # What a program gave directly: cases, and Python steps by id.
    cases: Sequence[Case] | None = None
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # Another revision, with its cases loaded, whose checks run with its own code and judges.
    judged_by: "LoadedWorkflow | None" = None

    def load_cases(self, other: Path | None = None, columns: Sequence[str] = ()) -> list[Case]:
        """Return the workflow's cases, or those of another file."""
        from evalgate.project.cases import load_cases

        if self.cases is not None and other is None:
            return list(self.cases)
        source: Any = str(other.absolute()) if other else self.workflow.cases
        if source is None:
            problem = "the workflow has no cases. Add `cases: FILE`, or pass --cases or -i."
            raise UsageError(problem, display_path(self.path))
        if checkout := self.project.checkout:
            source = _with_own_files(source, checkout.moved_in)
        if isinstance(source, str) and source.endswith(".py"):
            source = self._cases_of_module(source)
        if columns:
            file = {"path": source} if isinstance(source, str) else source
            if not isinstance(file, Mapping) or "path" not in file:
                raise UsageError("--column needs one file of cases. Name it with --cases.")
            source = {**file, **named_columns(columns)}
        root, place = self.project.root, self.workflow.place
        return load_cases(source, self.path.parent, root, place, note=self.notes.append)

    def _cases_of_module(self, file: str) -> list[Case]:
        root, place = self.project.root, self.workflow.place
        path = self.find_file(file, place).resolve()
        if not path.is_relative_to(root):
            raise UsageError(f"{display_path(path)} lies outside the project. Pass --root.", place)
        module = path.relative_to(root).as_posix()
        written = self.project.code.load("cases", module, place, _CASES_SECONDS)
        return [parse_case(fields, fields.get("place", file)) for fields in written]

    def prompt_paths(self, variant: Variant | None = None) -> dict[str, Path]:
        """Return the file of each role's system prompt under a variant."""
        files = self.project.prompt_files(self.path)
        paths = {}
        for step in self.workflow.steps:
            if step.role in files:
                paths[step.role] = refuse_twins(files[step.role], PROMPT_ENDINGS)
            elif step.role and step.system is None:
                problem = f'the role "{step.role}" has no prompt. Write prompts/{step.role}.md.'
                raise UsageError(f"{problem} {did_you_mean(step.role, files)}".strip(), step.place)
        roles = {step.role for step in self.workflow.steps if step.role}
        for role, path in variant.prompts.items() if variant else ():
            assert variant
            if role not in roles:
                problem = f'no step has the role "{role}". {suggest(role, roles)}'
                raise UsageError(problem, variant.place)
            paths[role] = self.find_file(path, variant.place)
        return paths

    def prompts(self, variant: Variant | None = None) -> dict[str, str]:
        """Return the text of each role's prompt under a variant. A file wins over inline text."""
        inline = {s.role: s.system for s in self.workflow.steps if s.role and s.system is not None}
        return inline | {role: read_text(path) for role, path in self.prompt_paths(variant).items()}

    def find_file(self, path: str, place: str) -> Path:
        """Find a file that the workflow names: from the project's root, or near the workflow."""
        path = self.project.checkout.moved(path) if self.project.checkout else path
        for folder in (self.project.root, self.path.parent, self.path.parent.parent):
            if (folder / path).is_file():
                return folder / path
        raise UsageError(f'there is no file "{path}". Give its path from the project root.', place)


def _with_own_files(source: Any, moved: Callable[[str], str]) -> Any:
    """Have a revision's `cases` name its own files. Inline cases stay as they are."""
    if isinstance(source, list):
        source[:] = [_with_own_files(item, moved) for item in source]
    elif isinstance(source, dict) and source.keys() <= {*_COLUMNS, "path"} and "path" in source:
        source["path"] = _with_own_files(source["path"], moved)
    return moved(source) if isinstance(source, str) else source


def load_workflow(project: Project, name_or_path: str) -> LoadedWorkflow:
    """Read and validate a workflow, with its roles applied. Its cases are not read yet."""
    path = project.find_workflow(name_or_path)
    data = read_yaml(path)
    if not isinstance(data, Located):
        problem = "a workflow is a mapping, such as `steps: [{id: answer}]`."
        listed = " If these are cases, name the file under a workflow's `cases`."
        raise UsageError(problem + listed * isinstance(data, list), display_path(path))
    data = translate_workflow(data, project.config.step_type_models)
    data.setdefault("name", path.stem)
    workflow = parse(Workflow, data)
    if roles := load_roles(project):
        steps = tuple(_in_role(step, roles.get(step.role or "")) for step in workflow.steps)
        workflow = workflow.model_copy(update={"steps": steps})
    return LoadedWorkflow(project, path, workflow)


def declared_name(path: Path) -> str:
    """Return the name that a workflow file gives itself, even if the rest of it is broken."""
    with suppress(UsageError):
        if line := re.search(r"^name:.*", read_text(path), re.MULTILINE):
            data = parse_yaml(line[0], "")
            return str((isinstance(data, dict) and data.get("name")) or path.stem)
    return path.stem


def load_roles(project: Project) -> dict[str, Role]:
    """Read the project's role files, and return the roles by id."""
    roles = (
        parse(Role, read_yaml(path), display_path(path)) for path in project.role_files().values()
    )
    return {role.id: role for role in roles}


def _in_role(step: Step, role: Role | None) -> Step:
    """Fill in what the step leaves open from its role file."""
    if role is None or step.kind != "model":
        return step
    settings = {
        "system": role.system_prompt,
        "model": step.model or role.model,
        "tools": step.tools or role.tools,
        "constraints": (*role.constraints, *step.constraints),
    }
    return step.model_copy(update=settings)


def named_columns(given: Sequence[str]) -> dict[str, str]:
    """Read `--column FIELD=NAME` options. Raises `UsageError`."""
    return dict(map(_column, given))


def _column(given: str) -> tuple[str, str]:
    key, equals, name = given.partition("=")
    if not equals or key not in _COLUMNS:
        raise UsageError(f"--column {given} should read FIELD=NAME. {suggest(key, _COLUMNS)}")
    return key, name
