"""Changes a seen call: its model for `-m` or a variant, its system prompt for coverage."""

import json
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.exit_codes import BAD_USAGE
from evalgate.base.passages import passages, without_spans
from evalgate.base.values import to_json
from evalgate.models import RunStopped, resolve_model
from evalgate.models.protocols import OPENAI_CHAT
from evalgate.runner.capture.request import SeenRequest, read_request
from evalgate.runner.system import LeftOut
from evalgate.spec import Config
from evalgate.trials import Fault

_PROVIDERS = {"claude": "anthropic", "openai": "openai", "gemini": "google"}
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_SYSTEM_ROLES = ("system", "developer")
_EMPTY = "."  # providers refuse an empty block


def with_model(request: SeenRequest, name: str, config: Config) -> SeenRequest:
    """Return the request with only its model's name changed. Raises `RunStopped`."""
    model_id = _id_at_its_server(request, name, config)
    if model_id == request.model.id:
        return request
    if request.is_signed:
        raise cannot_swap(name, "its requests are signed, and a changed one would be rejected")
    try:
        url, body = request.protocol.swap_model(request.url, request.body, model_id)
    except ValueError as error:
        raise cannot_swap(name, str(error)) from None
    swapped = read_request(url, request.headers, body, config)
    if not (swapped and swapped.is_readable):
        raise cannot_swap(name, "a request cannot hold that name")
    return swapped


def _id_at_its_server(request: SeenRequest, name: str, config: Config) -> str:
    try:
        wanted = resolve_model(name, config)
    except UsageError:  # a name that only the agent's server knows, and it will say if not
        return name
    used, named = request.model, config.models.get(name)
    if named and named.base_url and _origin(wanted.address) != _origin(used.address):
        raise cannot_swap(name, f"it calls {used.address}, and that model is at {wanted.address}")
    if request.protocol is OPENAI_CHAT and not used.is_first_party:
        # A gateway serves every maker's models, and may name them as MAKER/MODEL.
        return name if "/" in used.id and name.partition("/")[2] == wanted.id else wanted.id
    if _PROVIDERS[wanted.family] != request.protocol.provider:
        raise cannot_swap(name, f'it calls "{used.id}" through another provider\'s API')
    return wanted.id


def _origin(address: str) -> list[str]:
    return address.replace("//localhost", "//127.0.0.1").split("/")[:3]


def cannot_swap(name: str, why: str) -> RunStopped:
    """Return the error that refuses a model which would otherwise be ignored."""
    fix = "Choose another model, or have the agent read `context.model` or EVALGATE_MODEL."
    return RunStopped(
        Fault("provider", f'the agent cannot be given "{name}": {why}. {fix}'), BAD_USAGE
    )


def without_passages(request: SeenRequest, left_out: LeftOut, config: Config) -> SeenRequest:
    """Return the request with only its system prompt changed. Raises `RunStopped`."""
    body = json.loads(request.body)
    before = to_json(body)
    for key in body.keys() & _SYSTEM_KEYS:
        body[key] = _shortened(body[key], left_out)
    for turns in (body.get("messages"), body.get("input")):
        for turn in turns if isinstance(turns, list) else ():
            if isinstance(turn, dict) and turn.get("role") in _SYSTEM_ROLES:
                turn.update(_shortened(turn, left_out))
    if (after := to_json(body)) == before:
        return request
    if request.is_signed:
        problem = "the agent's requests are signed, so its system prompt cannot be changed."
        fix = "Give the step a `role`, and have the agent read `context.prompts`."
        raise RunStopped(Fault("provider", f"{problem} {fix}"), BAD_USAGE)
    return read_request(request.url, request.headers, after, config) or request


def _shortened(content: Any, left_out: LeftOut) -> Any:
    if isinstance(content, list):
        return [_shortened(part, left_out) for part in content]
    if isinstance(content, dict):
        held = content.keys() & {"text", "content", "parts"}
        return content | {key: _shortened(content[key], left_out) for key in held}
    if not isinstance(content, str) or not content:
        return content
    found = [each for each in passages(content) if each.text in left_out.texts]
    left_out.taken.update(each.text for each in found)
    rest = without_spans(content, [(each.start, each.end) for each in found])
    return rest if rest.strip() or not found else _EMPTY
