"""The verb `viz`: a workflow's graph, as text or Mermaid."""

import re
from typing import Literal

from evalgate.base.values import pluralize
from evalgate.project.folder import Project
from evalgate.project.workflows import load_workflow
from evalgate.report.model import Report
from evalgate.spec import Check, Step, Workflow

Format = Literal["text", "mermaid"]


def draw_workflow(project: Project, name: str, form: Format = "text") -> Report:
    """Report a workflow's steps and their dependencies, as text or as a Mermaid diagram."""
    workflow = load_workflow(project, name).workflow
    steps = [{"id": s.id, "kind": s.kind, "depends_on": s.depends_on} for s in workflow.steps]
    return Report(
        "viz",
        f"{workflow.name}: {pluralize(len(workflow.steps), 'step')}",
        workflow=workflow.name,
        answer=_mermaid(workflow) if form == "mermaid" else _text(workflow),
        data={"steps": steps},
    )


def _does(step: Step) -> str:
    return ", ".join(filter(None, (step.kind, step.role, step.model, *step.tools)))


def _names(checks: tuple[Check, ...]) -> str:
    return ", ".join(check.name or check.type for check in checks)


def _text(workflow: Workflow) -> str:
    blocks = []
    for level in workflow.levels():
        lines = []
        for step in level:
            together = len(level) > 1 and workflow.topology == "parallel"
            lines.append(f"{'+' if together else '*'} {step.id}  ({_does(step)})")
            if step.depends_on:
                lines.append(f"    after: {', '.join(step.depends_on)}")
            if step.checks:
                lines.append(f"    checks, or {step.on_fail}: {_names(step.checks)}")
        blocks.append("\n".join(lines))
    if workflow.checks:
        blocks.append(f"= at the end: {_names(workflow.checks)}")
    return "\n|\nv\n".join(blocks)


def _mermaid(workflow: Workflow) -> str:
    # Ids such as `end` are Mermaid's own words, so nodes are numbered.
    nodes = {step.id: f"s{number}" for number, step in enumerate(workflow.steps, 1)}
    lines = ["flowchart TD"]
    for step in workflow.steps:
        gate = f"checks: {_names(step.checks)}" if step.checks else ""
        lines.append(f"    {nodes[step.id]}[{_label(step.name or step.id, _does(step), gate)}]")
        lines += [f"    {nodes[other]} --> {nodes[step.id]}" for other in step.depends_on]
    if workflow.checks:
        lines.append(f"    verdict{{{{{_label(_names(workflow.checks))}}}}}")
        checked = dict.fromkeys(check.step or workflow.output_step for check in workflow.checks)
        lines += [f"    {nodes[step]} --> verdict" for step in checked if step]
    return "\n".join(lines)


def _label(*lines: str) -> str:
    safe = (re.sub(r"[^\w ,.:/-]", lambda found: f"#{ord(found[0])};", line) for line in lines)
    return '"' + "<br>".join(filter(None, safe)) + '"'
