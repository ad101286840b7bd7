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


class RuleFile(Spec):
    name: str = ""
    description: str = ""
    rules: tuple[Rule, ...] = ()


@dataclass
class RuleSet:
    rules: list[Rule] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # as a report names them


def read_rules(path: Path) -> list[Rule]:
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
    for given in files:
        path = given if given.suffix or len(given.parts) > 1 else _by_name(project, given.name)
        found.rules += read_rules(path)
        built_in = path.parent == project.builtin_dir / "gate-rules" != project.rules_dir
        place = path.relative_to(project.root) if path.is_relative_to(project.root) else path
        found.sources.append(f"the built-in {path.name}" if built_in else str(place))
    return found


def own_rules(project: Project, name: str, loaded: LoadedWorkflow | None) -> RuleSet:
    """Return a workflow's `rules`, and those of gate-rules/NAME.yaml."""
    stems = {name, loaded.path.stem} if loaded else {name}
    files = [path for stem, path in _rule_files(project.rules_dir).items() if stem in stems]
    found = named_rules(project, files)
    if loaded and loaded.workflow.rules:
        found.rules[:0] = loaded.workflow.rules
        found.sources.insert(0, loaded.path.name)
    return found


def workflow_named(project: Project, name: str) -> LoadedWorkflow | None:
    """Find the workflow that traces call by this name, which need not be its file's."""
    files = project.workflow_files()
    for stem in sorted(files, key=lambda stem: stem != name):
        try:
            loaded = load_workflow(project, str(files[stem]))
        except UsageError:
            if name in (stem, declared_name(files[stem])):
                raise
            continue  # another workflow's mistake
        if loaded.workflow.name == name:
            return loaded
    return None


def _by_name(project: Project, name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    files = _rule_files(project.builtin_dir / "gate-rules") | _rule_files(project.rules_dir)
    if name not in files:
        raise UsageError(f'there is no rule file "{name}". {suggest(name, files)}')
    return files[name]


def _rule_files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*")) if path.suffix in YAML}
