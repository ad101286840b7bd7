"""Rule files, and which of them apply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.located import place_of
from evalgate.base.files.text import display_path
from evalgate.base.files.yaml import read_yaml
from evalgate.project.folder import YAML, Project
from evalgate.project.workflows import LoadedWorkflow, declared_name, load_workflow
from evalgate.spec import Rule, Spec, parse

DEFAULT_RULES = "default"
_ENDINGS = (*YAML, ".json")


class RuleFile(Spec):
    """What a rule file holds."""

    name: str = ""
    description: str = ""
    rules: tuple[Rule, ...] = ()


@dataclass
class RuleSet:
    """Rules, with the files that they came from."""

    rules: list[Rule] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # as a report names them


def read_rules(path: Path) -> list[Rule]:
    """Read one rule file. An empty one is refused."""
    data = read_yaml(path)
    written = {"rules": data} if isinstance(data, list) else {} if data is None else data
    rules = parse(RuleFile, written, display_path(path)).rules
    if not rules:
        raise UsageError(
            "there are no rules here, so nothing would be checked. "
            'Add one, such as `rules: [{metric: pass_rate, condition: ">= 0.8"}]`.',
            place_of(data) or display_path(path),
        )
    return list(rules)


def named_rules(project: Project, files: Sequence[Path]) -> RuleSet:
    """Read rule files, each given by its path or by its name in a gate-rules folder."""
    found = RuleSet()
    for path in (path for given in files for path in _paths(project, given)):
        found.rules += read_rules(path)
        built_in = path.parent == project.builtin_dir / "gate-rules" != project.rules_dir
        place = path.relative_to(project.root) if path.is_relative_to(project.root) else path
        found.sources.append(f"the built-in {path.name}" if built_in else str(place))
    return found


def own_rules(project: Project, name: str, loaded: LoadedWorkflow | None) -> RuleSet:
    """Return a workflow's `rules`, and those of gate-rules/NAME.yaml."""
    stems = (name, loaded.path.stem) if loaded else (name,)
    found = named_rules(project, rule_files(project.rules_dir, *stems))
    if loaded and loaded.workflow.rules:
        found.rules[:0] = loaded.workflow.rules
        found.sources.insert(0, loaded.path.name)
    return found


def workflow_file(project: Project, name: str) -> Path | None:
    """Find the file of the workflow that traces call by this name, which need not be its own.

    The file need not be a valid workflow.
    """
    files = project.workflow_files()
    nearest_first = (files[stem] for stem in sorted(files, key=lambda stem: stem != name))
    return next((path for path in nearest_first if _name_in(path) == name), None)


def workflow_named(project: Project, name: str) -> LoadedWorkflow | None:
    """Load the workflow that traces call by this name. Other workflows' mistakes do not matter."""
    path = workflow_file(project, name)
    return load_workflow(project, str(path)) if path else None


def rule_files(folder: Path, *names: str) -> list[Path]:
    """Return every rule file of these names, whatever its letter case and ending."""
    wanted = {f"{name}{ending}".casefold() for name in names for ending in _ENDINGS}
    return [path for path in sorted(folder.glob("*")) if path.name.casefold() in wanted]


def _name_in(path: Path) -> str:
    try:
        data = read_yaml(path)
    except UsageError:
        return declared_name(path)
    return str(data.get("name", path.stem)) if isinstance(data, dict) else path.stem


def _paths(project: Project, given: Path) -> list[Path]:
    if given.suffix or len(given.parts) > 1 or given.is_file():
        return [given]
    folders = project.rules_dir, project.builtin_dir / "gate-rules"
    for folder in folders:
        if found := rule_files(folder, given.name):
            return found
    known = {path.stem for f in folders for path in f.glob("*") if path.suffix in _ENDINGS}
    raise UsageError(f'there is no rule file "{given.name}". {suggest(given.name, known)}')
