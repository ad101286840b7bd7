"""What a generated rule says for each cause.

Guidance is made of our own sentences and the workflow's own checks. No input, output, expected
answer, judge's reason or error text is in it, so none of those can become an instruction.
"""

from typing import Any

from evalgate.analyze import Cluster
from evalgate.analyze.causes import SHAPE_CHECKS
from evalgate.base.values import as_text, shorten
from evalgate.spec import Check, Step, Workflow
from evalgate.spec.generated import fingerprint

_BARE = "Reply with the answer alone: no introduction, explanation, quotes or full stop."
_JSON = "Reply with valid JSON alone, with no code fence and no text before or after it."
_GUIDANCE = {
    "empty": "Never reply with nothing. If you cannot answer, say what is missing.",
    "truncation": "Keep the reply short, and put the answer first.",
    "ungrounded": "State only what the material you were given supports, and cite it. "
    "If it lacks the answer, say so.",
    "wrong_tool": "Call a tool only if its description fits the request, and call it rather than "
    "guess what it would return.",
    "wrong_arguments": "Take each tool argument from the request, in the type and unit that the "
    "tool's schema gives. Add none that was not asked for.",
    "tool_loop": "Never repeat a tool call. Answer as soon as you have what you need.",
}
_FORMATS = {
    "json": _JSON,
    "markdown": "Write the reply in Markdown, with a heading.",
    "url": "Reply with one URL alone.",
}
_LONGEST = 600
_REPAIR = "repair_"


def remedy(cluster: Cluster, workflow: Workflow | None) -> dict[str, list[Any]]:
    """Return the lists of a rule that answers a cluster, by their keys. All may be empty."""
    step = next((s for s in workflow.steps if s.id == cluster.step), None) if workflow else None
    score = cluster.examples[0].failure.score
    check = _failed_check(cluster, workflow, step) if workflow and step else None
    general = [_GUIDANCE[cluster.cause]] if cluster.cause in _GUIDANCE else []
    guidance = list(general)
    if cluster.cause == "format" and score:
        if check and (shape := _shape(check)):
            guidance.append(shape)
        elif score.type in ("equals", "number", "enum", "json_match"):
            guidance.append(_JSON if score.type == "json_match" else _BARE)
    if cluster.cause in ("format", "low_quality", "ungrounded"):
        # A case's own check may spell out its answer, so only the workflow's are quoted.
        messages = [check.message] if check and check.message else []
        if cluster.examples[0].trial.run.kind == "imported":
            messages = sorted(cluster.messages)[:5]
        guidance += [
            f'Earlier replies were rejected with "{shorten(message, 200)}". Avoid that.'
            for message in messages
            if score and score.type not in ("equals", "choice", "number", "json_match", "reference")
        ]
    if cluster.cause == "low_quality" and check and (rubric := check.options.get("rubric")):
        guidance += _rubric(rubric)
    name = cluster.check.removeprefix(f"{cluster.step}.{_REPAIR}")
    checks = _repair(check, step, name) if cluster.cause == "format" else []
    restated = check and (checks or guidance != general)
    return {
        "guidance": guidance,
        "checks": checks,
        "made_for": [fingerprint(check)] if check and restated else [],
    }


def _failed_check(cluster: Cluster, workflow: Workflow, step: Step) -> Check | None:
    """Find the check behind a cluster by its score's name: STEP.NAME, with -2 for a namesake."""
    score = cluster.examples[0].failure.score
    if score is None:
        return None
    name = score.name.removeprefix(f"{step.id}.")
    checks = workflow.checks if name == score.name else step.checks
    if name.startswith(_REPAIR):  # an earlier rule's copy of a final check
        name, checks = name.removeprefix(_REPAIR), workflow.checks
    seen: dict[str, int] = {}
    for check in checks:
        base = check.name or check.type
        seen[base] = seen.get(base, 0) + 1
        if name == (base if seen[base] == 1 else f"{base}-{seen[base]}"):
            return check if check.type == score.type else None
    imported = cluster.examples[0].trial.run.kind == "imported"
    alike = (c for c in checks if c.type == score.type and (c.message or "") == score.message)
    return next(alike, None) if imported else None


def _shape(check: Check) -> str:
    """Say in words what a check of an output's shape asks for."""
    options = check.options
    if check.negate or _varies(options):
        return ""
    subject = f'The JSON field "{check.field}"' if check.field else "The reply"
    bounds = " and ".join(
        f"{words} {options[key]}"
        for key, words in (("min", "at least"), ("max", "at most"))
        if options.get(key) is not None
    )
    match check.type:
        case "enum" if check.field:
            said = f"{subject} must be exactly one of: {_listed(options.get('values'))}."
        case "enum":
            said = "Reply with exactly one of these labels and nothing else: "
            said += f"{_listed(options.get('values'))}. Write no sentence and no explanation."
        case "required_fields" | "schema":
            said = f"{_JSON} Fill in these fields: {_listed(options.get('fields'))}."
        case "json_schema" if isinstance(options.get("schema"), dict):
            said = f"{_JSON} It must fit this schema: {as_text(options['schema'])}"
        case "json_schema":
            said = _JSON
        case "format":
            said = _FORMATS.get(as_text(options.get("format")), "")
        case "length" if bounds:
            said = f"{subject} must be {bounds} characters long."
        case "range" if bounds:
            said = f"{subject} must be a number of {bounds}."
        case "regex" if options.get("pattern"):
            said = f"{subject} must match the regular expression {options['pattern']}"
        case "not_empty":
            said = f"{subject} must not be empty."
        case _:
            said = ""
    return said if len(said) <= _LONGEST else ""


def _listed(values: Any) -> str:
    if isinstance(values, dict):
        return ", ".join(f"{name} ({as_text(kind)})" for name, kind in values.items())
    return ", ".join(map(as_text, values)) if isinstance(values, list) else as_text(values)


def _rubric(rubric: Any) -> list[str]:
    points = [as_text(point) for point in (rubric if isinstance(rubric, list) else [rubric])]
    return [
        f"The reply must meet this standard: {' '.join(point.split())}"
        for point in points
        if not _varies(point) and len(point) <= _LONGEST
    ]


def _varies(written: Any) -> bool:
    """A placeholder differs by case, and may stand for the expected answer."""
    return "{{" in as_text(written) or "{%" in as_text(written)


def _repair(check: Check | None, step: Step | None, name: str) -> list[dict[str, Any]]:
    """Run a final check of shape on the step too, where one more try can still put it right.

    It is the same check, so it fails no reply that the workflow would have passed.
    """
    if not step or not check or check in step.checks or check.type not in SHAPE_CHECKS:
        return []
    if _varies(check.options) or (check.type == "regex" and "pattern" not in check.options):
        return []  # it may need `expected`, which a repair must not learn of
    written = check.model_dump(exclude_defaults=True, exclude={"step", "name"})
    return [{**written, "name": _REPAIR + name, "on_fail": "retry", "max_retries": 1}]
