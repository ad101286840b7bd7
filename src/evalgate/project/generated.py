"""Loads the rules that an analysis wrote for a workflow: ours, and those in eddgate's folder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.files.text import display_path
from evalgate.base.files.yaml import read_yaml
from evalgate.base.values import pluralize
from evalgate.project.eddgate import translate_workflow
from evalgate.project.folder import YAML, Project
from evalgate.spec import Check, Workflow, parse
from evalgate.spec.generated import GeneratedRule, fingerprint


@dataclass
class Generated:
    """What the rules add, by step id."""

    guidance: dict[str, list[str]] = field(default_factory=dict)
    checks: dict[str, list[Check]] = field(default_factory=dict)
    calls_per_minute: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def generated_dir(project: Project) -> Path:
    """Return the folder of generated rules. It may not exist yet."""
    return project.rules_dir / "generated"


def load_generated(project: Project, workflow: Workflow) -> Generated:
    """Return what the enabled generated rules add to this workflow, with a note on each."""
    generated = Generated()
    for path in _rule_files(project):
        data = read_yaml(path)
        if data is None:  # all of it was commented out
            continue
        if not isinstance(data, Located):
            raise UsageError(
                "a generated rule is a mapping. Fix it or delete it.", display_path(path)
            )
        rule = _from_eddgate(data, path, workflow) if "type" in data else parse(GeneratedRule, data)
        if isinstance(rule, str):
            generated.notes.append(f"Not applied: {display_path(path)} {rule}.")
        elif rule and rule.enabled and rule.workflow == workflow.name:
            generated.notes.append(_apply(rule, display_path(path), workflow, generated))
        elif rule and rule.enabled and _letters(rule.workflow) == _letters(workflow.name):
            said = f'is for "{rule.workflow}", and this is "{workflow.name}"'
            generated.notes.append(f"Not applied: {display_path(path)} {said}.")
    return generated


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, normalize("NFKC", name).casefold()))


def _rule_files(project: Project) -> Iterator[Path]:
    for folder in (generated_dir(project), project.root / "eval" / "rules"):
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            if path.suffix in YAML and not path.name.startswith(".") and path.is_file():
                yield path


def _apply(rule: GeneratedRule, file: str, workflow: Workflow, generated: Generated) -> str:
    """Add what the rule holds, and say what that was."""
    step = next((step for step in workflow.steps if step.id == rule.step), None)
    if step is None:
        return f'Not applied: {file} is for step "{rule.step}", which is gone. Delete it.'
    if not set(rule.made_for) <= set(map(fingerprint, (*step.checks, *workflow.checks))):
        return f"Not applied: {file} restates a check that has changed. Generate it again."
    added = []
    if rule.guidance and step.kind == "model":
        lines = generated.guidance.setdefault(step.id, [])
        lines += [line for line in rule.guidance if line not in lines]
        added.append("guidance")
    if rule.checks:
        generated.checks.setdefault(step.id, []).extend(rule.checks)
        added.append(pluralize(len(rule.checks), "check"))
    if rule.calls_per_minute and step.kind == "model":
        pace = generated.calls_per_minute.get(step.id, rule.calls_per_minute)
        generated.calls_per_minute[step.id] = min(pace, rule.calls_per_minute)
        added.append(f"at most {rule.calls_per_minute:g} calls a minute")
    if not added:
        return f'Not applied: {file} is for step "{step.id}", which calls no model.'
    return f'Loaded {file}: {" and ".join(added)} for step "{step.id}".'


def _from_eddgate(data: Located, path: Path, workflow: Workflow) -> GeneratedRule | str | None:
    """Return the rule, or why it is only advice, or None if it is for another workflow."""
    spec = data.get("spec") or {}
    if not isinstance(spec, dict):
        raise UsageError('"spec" must be a mapping. Fix it or delete the file.', data.place("spec"))
    ids = [step.id for step in workflow.steps]
    prefixes = [step_id for step_id in ids if path.stem.startswith(f"{step_id}_")]
    step_id = str(spec.get("step") or max(prefixes, key=len, default=""))
    if step_id not in ids:
        return None
    if data["type"] == "evaluation_threshold":
        return (
            f'advises a threshold of {spec.get("threshold")} for step "{step_id}". '
            "Only an edit of the workflow changes a threshold"
        )
    if spec.get("check") == "max_retries":
        return "limits retries to avoid rate limits, which evalgate backs off from by itself"
    rule: dict[str, Any] = {"workflow": workflow.name, "step": step_id}
    if spec.get("check") == "prompt_reinforcement":
        rule["guidance"] = spec.get("constraint") or data.get("message")
    else:
        written = data.holding({**data, "spec": {k: v for k, v in spec.items() if k != "step"}})
        step = data.holding({"validation": {"rules": [written]}})
        translated = translate_workflow(data.holding({"steps": [step]}), {})
        rule["checks"] = translated["steps"][0]["checks"]
    return parse(GeneratedRule, data.holding(rule))
