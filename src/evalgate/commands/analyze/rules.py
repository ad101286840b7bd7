"""The `analyze --generate-rules` verb: turns clusters into files that the next run loads."""

import io
import json
import re
import textwrap
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from evalgate.analyze import CAUSES, Analysis, Cluster
from evalgate.analyze.pace import Pace
from evalgate.base.files.text import display_path, read_text, write_text
from evalgate.base.redaction import redact_json
from evalgate.base.values import digest, pluralize, to_json
from evalgate.commands.analyze.next_commands import command, workflow_argument
from evalgate.commands.analyze.remedies import remedy
from evalgate.commands.analyze.scope import Scope, ScopeReader
from evalgate.project.folder import Project
from evalgate.project.generated import generated_dir
from evalgate.project.rules import workflow_file
from evalgate.project.workflows import load_workflow
from evalgate.report.model import Report, Section
from evalgate.spec import Workflow

_SEAL = "# seal: "
_PLAIN_NAME = re.compile(r"[a-z0-9_-]{1,40}")
_FEWEST_FAILURES = 2  # one failure is no pattern


@dataclass
class _Draft:
    """One file: everything for one cause at one step."""

    workflow: str
    step: str
    cause: str
    failures: int = 0
    guidance: list[str] = field(default_factory=list)
    checks: list[dict[str, Any]] = field(default_factory=list)
    calls_per_minute: int | None = None
    made_for: list[str] = field(default_factory=list)

    @property
    def additions(self) -> dict[str, Any]:
        keys = ("guidance", "checks", "calls_per_minute")
        return {key: getattr(self, key) for key in keys if getattr(self, key)}

    @property
    def file_name(self) -> str:
        return f"{_slug(self.workflow)}.{_slug(self.step)}.{self.cause}.yaml"


def generate(project: Project, scope: Scope, *, dry_run: bool = False) -> Report:
    """Write a rule file for each cause that has a remedy. A file that was edited is kept."""
    reading, analysis, pace = ScopeReader(project, scope), Analysis(), Pace()
    for trial in reading:
        analysis.add(trial)
        pace.add(trial)
    workflow_of = cache(partial(_workflow, project))
    drafts: dict[tuple[str, str, str], _Draft] = {}
    left: list[tuple[Cluster, str]] = []
    for cluster in analysis.clusters:
        key = cluster.workflow, cluster.step, cluster.cause
        draft = drafts.get(key) or _Draft(*key)
        if why_not := _extend(draft, cluster, workflow_of(cluster.workflow), pace):
            left.append((cluster, why_not))
        else:
            drafts[key] = draft

    rules: list[dict[str, Any]] = []
    sections = []
    for draft in drafts.values():
        path = generated_dir(project) / draft.file_name
        state = _save(path, _sealed(draft), dry_run)
        rules.append({"file": display_path(path), "state": state, **vars(draft)})
        said = "You edited this file, so it stays. Delete it to get a new one."
        text = said if state == "kept" else _yaml(draft.additions)
        sections.append(Section(f"{display_path(path)} ({state})", text=text, syntax="verbatim"))
    sections.append(_without_rule(left))
    report = Report("generate-rules", _headline(rules, analysis, dry_run), sections=sections)
    report.notes, report.traces = reading.notes, reading.files
    report.read_trials = reading.again
    report.data = {"rules": rules, "skipped": [_skipped(*each) for each in left]}
    if rules and not dry_run:
        report.notes.append("The next run loads these. Keep those that help, and commit them.")
        if file := workflow_file(project, rules[0]["workflow"]):
            report.next = command(project, "run", workflow_argument(project, file))
    return report


def _workflow(project: Project, name: str) -> Workflow | None:
    file = workflow_file(project, name)
    return load_workflow(project, str(file)).workflow if file else None


def _extend(draft: _Draft, cluster: Cluster, workflow: Workflow | None, pace: Pace) -> str:
    """Add a cluster's remedy to its draft, or say why it has none."""
    kinds = {step.id: step.kind for step in cluster.examples[0].trial.steps}
    if workflow:
        kinds = {step.id: step.kind for step in workflow.steps}
    if kinds.get(cluster.step) != "model":
        return f"Rules apply to model steps only. {cluster.fix}"
    if cluster.count < _FEWEST_FAILURES:
        return "One failure is no pattern."
    if cluster.cause == "rate_limit":
        if cluster.retried == cluster.count:
            return "Another try got past each one, so pacing would only slow the run."
        draft.calls_per_minute = pace.safe_rate(cluster.workflow, cluster.step)
        if not draft.calls_per_minute:
            return "Few calls came before the limit, so pacing would not help. Check the quota."
    else:
        found = remedy(cluster, workflow)
        if not any(found.values()):
            return cluster.fix
        for key, items in found.items():
            held = getattr(draft, key)
            held += [item for item in items if item not in held]
    draft.failures += cluster.count
    return ""


def _slug(name: str) -> str:
    """Names that differ only in case or punctuation must not share a file."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    return f"{re.sub('[^a-z0-9_]+', '-', name.lower())[:40].strip('-')}-{digest(name)[:6]}"


def _yaml(data: dict[str, Any]) -> str:
    writer, page = YAML(pure=True), io.StringIO()
    writer.width = 64  # it is passed by a word at most
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(json.loads(redact_json(to_json(data))), page)  # as plain values
    return re.sub(r"(?m) +$", "", page.getvalue())


def _sealed(draft: _Draft) -> str:
    seen = f"{pluralize(draft.failures, 'failure')} ({CAUSES[draft.cause].title.lower()})"
    about = (
        f"Written by `evalgate analyze --generate-rules` after {seen}. "
        "Once you edit this file it is never overwritten. `enabled: false` turns it off."
    )
    text = textwrap.fill(about, 88, initial_indent="# ", subsequent_indent="# ") + "\n"
    text += _yaml({"workflow": draft.workflow, "step": draft.step, **draft.additions})
    text += _yaml({"made_for": draft.made_for}) if draft.made_for else ""
    return f"{text}{_SEAL}{digest(text)}\n"


def _save(path: Path, text: str, dry_run: bool) -> str:
    state = "new"
    if path.exists():
        old = read_text(path)
        body, _, seal = old.rpartition(_SEAL)
        if seal.strip() != digest(body):
            return "kept"
        state = "unchanged" if old == text else "updated"
    if state != "unchanged" and not dry_run:
        write_text(path, text)
    return state


def _headline(rules: list[dict[str, Any]], analysis: Analysis, dry_run: bool) -> str:
    count = sum(cluster.count for cluster in analysis.clusters)
    if not count:
        return "No failures, so no rules"
    if not rules:
        return f"No rule fits the {pluralize(count, 'failure')}"
    written = pluralize(sum(rule["state"] in ("new", "updated") for rule in rules), "rule")
    covered = sum(rule["failures"] for rule in rules)
    verb = "Would write" if dry_run else "Wrote"
    return f"{verb} {written}; rules now answer {covered:,} of {pluralize(count, 'failure')}"


def _without_rule(left: list[tuple[Cluster, str]]) -> Section:
    """One row for each cause, with the advice for its largest cluster."""
    counts: Counter[str] = Counter()
    advice: dict[str, str] = {}
    for cluster, why_not in left:
        counts[cluster.cause] += cluster.count
        advice.setdefault(cluster.cause, why_not)
    rows = [[f"{CAUSES[cause].title} ({n:,})", advice[cause]] for cause, n in counts.most_common()]
    return Section("No rule for", rows=rows)


def _skipped(cluster: Cluster, why_not: str) -> dict[str, Any]:
    names = ("workflow", "step", "cause", "count")
    return {**{name: getattr(cluster, name) for name in names}, "advice": why_not}
