"""Gives a seen call the model that `-m` or a variant names, or says why it cannot."""

from evalgate.base.errors import UsageError
from evalgate.models import RunStopped, resolve_model
from evalgate.models.protocols import OPENAI_CHAT
from evalgate.runner.capture.request import SeenRequest, read_request
from evalgate.spec import Config
from evalgate.trials import Fault

_PROVIDERS = {"claude": "anthropic", "openai": "openai", "gemini": "google"}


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
    if not (swapped := read_request(url, request.headers, body, config)):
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
    return RunStopped(Fault("provider", f'the agent cannot be given "{name}": {why}. {fix}'), 2)
