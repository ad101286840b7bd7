"""The metrics of an ADK or tRPC evalset as checks on one turn."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.values import as_value
from evalgate.spec.base import snake_case

ADK_METRICS = {"criteria": {"tool_trajectory_avg_score": 1.0, "response_match_score": 0.8}}
TRPC_METRICS = {"criteria": {"tool_trajectory_avg_score": 1.0, "response_match_score": 0.7}}
_TRAJECTORY = "tool_trajectory_avg_score"
_BY_REFERENCE = ("final_response_match_v2", "llm_final_response")
_BY_RUBRICS = ("llm_rubric_response", "rubric_based_final_response_quality_v1")
_SUPPORTED = (_TRAJECTORY, "response_match_score", "final_response_avg_score")
_ALIASES = {
    "match_strategy": "match",
    "text_strategy": "text",
    "json_strategy": "json",
    "default_strategy": "default",
    "tool_strategy": "overrides",
    "strategy": "criterion",
}
# Below these keys, names are the user's own and keep their spelling.
_USERS_OWN = ("args", "response", "state", "ignore_tree")
_ADK_MATCHES = {"EXACT": "exact", "IN_ORDER": "in_order", "ANY_ORDER": "subset"}


class _Settings(msgspec.Struct, forbid_unknown_fields=True):
    """A setting that we do not know might change a verdict, so it is refused."""


class _Text(_Settings):
    match: str = "exact"
    case_insensitive: bool = False
    ignore: bool = False


class _Json(_Settings):
    match: str = "exact"
    ignore_tree: dict[str, Any] = {}
    number_tolerance: float = 1e-6
    ignore: bool = False


class _Response(_Settings):
    text: _Text | None = None
    json: _Json | None = None


class _Tool(_Settings):
    name: _Text = msgspec.field(default_factory=_Text)
    arguments: _Json = msgspec.field(default_factory=_Json)
    result: Any = None


class _Trajectory(_Settings):
    default: _Tool = msgspec.field(default_factory=_Tool)
    overrides: dict[str, _Tool] = {}
    order_sensitive: bool = False
    subset_matching: bool = False


class _RubricText(msgspec.Struct):
    text: str = ""
    text_property: str = ""


class EvalsetRubric(msgspec.Struct):
    """What a judge should find in an answer."""

    content: _RubricText | None = None
    rubric_content: _RubricText | None = None


class _Judge(msgspec.Struct):
    rubrics: list[EvalsetRubric] = []


class _Criterion(_Judge):
    final_response: _Response | None = None
    tool_trajectory: _Trajectory | None = None
    llm_judge: _Judge | None = None
    match_type: str | int = "EXACT"
    ignore_args: bool = False

    @property
    def match(self) -> str | None:
        """Our name for ADK's `match_type`, which may be a number or in any spelling."""
        numbered = dict(enumerate(_ADK_MATCHES.values()))
        if isinstance(self.match_type, int):
            return numbered.get(self.match_type)
        return _ADK_MATCHES.get(re.sub(r"[- ]", "_", self.match_type.strip().upper()))


class EvalsetMetric(_Criterion, kw_only=True):
    """One of an evalset's metrics, with its criterion's settings."""

    metric_name: str
    threshold: float = 1.0


def normalised(value: Any) -> Any:
    """Spell an evalset's keys one way, and drop its nulls."""
    if isinstance(value, list):
        return [normalised(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    found = {}
    for key, item in value.items():
        name = _ALIASES.get(name := snake_case(key), name)
        if name == "overrides" and isinstance(item, Mapping):
            found[name] = {tool: normalised(settings) for tool, settings in item.items()}
        elif item is not None:
            found[name] = item if name in _USERS_OWN else normalised(item)
    return found


def listed_metrics(config: Any, place: str) -> list[dict[str, Any]]:
    """Return each metric with its criterion's settings in one mapping, whether it can run or not.

    They are a `metrics` list or a `criteria` mapping, at the top or under `evaluate`.
    """
    with _refusing(place):
        config = msgspec.convert(normalised(config), dict[str, Any])
        config = msgspec.convert(config.get("evaluate", config), dict[str, Any])
        listed = msgspec.convert(config.get("metrics", []), list[dict[str, Any]])
        for name, given in msgspec.convert(config.get("criteria", {}), dict[str, Any]).items():
            settings = given if isinstance(given, dict) else {"threshold": given}
            listed.append({"metric_name": name, **settings})
        criteria = [msgspec.convert(one.pop("criterion", {}), dict[str, Any]) for one in listed]
    return [one | criterion for one, criterion in zip(listed, criteria, strict=True)]


@contextmanager
def _refusing(place: str) -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        raise UsageError(f"the metrics cannot be read: {error}. Correct it.", place) from None


def read_metrics(config: Any, place: str) -> list[EvalsetMetric]:
    """Read the metrics, and refuse by name one that cannot be run here."""
    with _refusing(place):
        metrics = msgspec.convert(listed_metrics(config, place), list[EvalsetMetric])
    if not metrics:
        raise UsageError("there are no metrics. List them under `metrics` or `criteria`.", place)
    for metric in metrics:
        if problem := _unsupported(metric):
            advice = "Remove it, and put a check in the workflow instead."
            raise UsageError(f'the metric "{metric.metric_name}" {problem}. {advice}', place)
    return metrics


def _unsupported(metric: EvalsetMetric) -> str:
    if metric.metric_name not in (*_SUPPORTED, *_BY_REFERENCE, *_BY_RUBRICS):
        return "cannot be run here"
    if metric.match is None:
        return f'has the unknown match_type "{metric.match_type}"'
    text = metric.final_response.text if metric.final_response else None
    if text and text.match not in ("exact", "contains", "regex"):
        return f'has the unknown match "{text.match}"'
    if settings := metric.tool_trajectory:
        for tool in (settings.default, *settings.overrides.values()):
            if tool.name != _Text():
                return "matches the names of tools loosely, which cannot be done here"
            if not tool.arguments.ignore and tool.arguments != settings.default.arguments:
                return "compares one tool's arguments in its own way, which cannot be done here"
    return ""


def turn_checks(
    metrics: list[EvalsetMetric],
    answer: str | None,
    tools: list[dict[str, Any]] | None,
    own: list[EvalsetRubric],
) -> Iterator[dict[str, Any]]:
    """`answer` and `tools` are what is expected, or None where the evalset does not say.

    `own` are the rubrics of the case and the turn. Raises ValueError for a judge with no rubric.
    """
    for metric in metrics:
        checks: list[dict[str, Any]] = []
        if metric.metric_name == _TRAJECTORY:
            checks = [] if tools is None else [_trajectory_check(metric, tools)]
        elif metric.metric_name in _BY_RUBRICS:
            if not (checks := _judges((metric.llm_judge or metric).rubrics)) and not own:
                raise ValueError(f'has no rubric for the metric "{metric.metric_name}". Add one.')
        elif answer is None:
            continue
        elif metric.metric_name in _BY_REFERENCE:
            checks = [{"type": "reference"}]
        elif metric.metric_name == "response_match_score":
            checks = [{"type": "rouge", "threshold": metric.threshold}]
        else:
            checks = list(_response_checks(metric.final_response or _Response(), answer))
        yield from (check | {"required": metric.threshold > 0} for check in checks)
    yield from _judges(own)


def _judges(rubrics: list[EvalsetRubric]) -> list[dict[str, Any]]:
    texts = (rubric.content or rubric.rubric_content or _RubricText() for rubric in rubrics)
    written = filter(None, (text.text or text.text_property for text in texts))
    return [{"type": "judge", "rubric": rubric, "tool_calls": "auto"} for rubric in written]


def _response_checks(settings: _Response, answer: str) -> Iterator[dict[str, Any]]:
    text = settings.text or (None if settings.json else _Text())
    if text and not text.ignore:
        if text.match == "regex":
            yield {"type": "regex", "pattern": "(?i)" * text.case_insensitive + answer}
        elif text.match == "contains":
            yield {"type": "contains", "ignore_case": text.case_insensitive}
        else:
            yield {"type": "equals", "exact": not text.case_insensitive}
    if settings.json and not settings.json.ignore:
        yield {"type": "json_match", "value": as_value(answer), **_leeway(settings.json)}


def _trajectory_check(metric: EvalsetMetric, tools: list[dict[str, Any]]) -> dict[str, Any]:
    if (settings := metric.tool_trajectory) is None:
        names = [{"name": tool["name"]} for tool in tools]
        wanted = names if metric.ignore_args else tools
        return {"type": "tool_calls", "value": wanted, "match": metric.match}
    matches = ("in_order", "exact") if settings.order_sensitive else ("subset", "any_order")
    value = [
        {"name": tool["name"]}
        if settings.overrides.get(tool["name"], settings.default).arguments.ignore
        else tool
        for tool in tools
    ]
    match = matches[not settings.subset_matching]
    return {"type": "tool_calls", "value": value, "match": match} | _leeway(
        settings.default.arguments
    )


def _leeway(settings: _Json) -> dict[str, Any]:
    return {"tolerance": settings.number_tolerance, "ignore": list(_paths(settings.ignore_tree))}


def _paths(tree: Mapping[str, Any]) -> Iterator[str]:
    for key, below in tree.items():
        if isinstance(below, Mapping):
            yield from (f"{key}.{path}" for path in _paths(below))
        elif below:
            yield key
