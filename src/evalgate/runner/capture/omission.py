"""Leaves instructions out of a seen call's system prompt, for `advanced coverage`."""

import json
from collections.abc import Collection
from typing import Any

from evalgate.base.passages import passages, without_spans
from evalgate.base.values import to_json
from evalgate.models import RunStopped
from evalgate.runner.capture.request import SeenRequest, read_request
from evalgate.spec import Config
from evalgate.trials import Fault

_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_SYSTEM_ROLES = ("system", "developer")
_EMPTY = "."  # providers refuse an empty block


def without_passages(request: SeenRequest, texts: Collection[str], config: Config) -> SeenRequest:
    """Return the request with only its system prompt changed. Raises `RunStopped`."""
    body = json.loads(request.body)
    before = to_json(body)
    for key in body.keys() & _SYSTEM_KEYS:
        body[key] = _shortened(body[key], texts)
    for turns in (body.get("messages"), body.get("input")):
        for turn in turns if isinstance(turns, list) else ():
            if isinstance(turn, dict) and turn.get("role") in _SYSTEM_ROLES:
                turn.update(_shortened(turn, texts))
    if (after := to_json(body)) == before:
        return request
    if request.is_signed:
        problem = "the agent's requests are signed, so its system prompt cannot be changed."
        fix = "Give the step a `role`, and have the agent read `context.prompts`."
        raise RunStopped(Fault("provider", f"{problem} {fix}"), 2)
    return read_request(request.url, request.headers, after, config) or request


def _shortened(content: Any, texts: Collection[str]) -> Any:
    if isinstance(content, list):
        return [_shortened(part, texts) for part in content]
    if isinstance(content, dict):
        held = content.keys() & {"text", "content", "parts"}
        return content | {key: _shortened(content[key], texts) for key in held}
    if not isinstance(content, str) or not content:
        return content
    spans = [(each.start, each.end) for each in passages(content) if each.text in texts]
    rest = without_spans(content, spans)
    return rest if rest.strip() or not spans else _EMPTY
