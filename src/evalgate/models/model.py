"""From the name that a user typed to a back end, an address and a full model id."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import digest
from evalgate.models.providers import (
    PROVIDERS,
    has_anthropic_login,
    is_makers_url,
    key_variable,
    project_of,
    region_of,
    usual_url,
    variable,
)
from evalgate.spec.config import Config
from evalgate.spec.models import TIMEOUT, Backend, NamedModel, Price
from evalgate.trials.calls import Attachment, Request

ALIASES = {
    "fable": "claude-fable-5-2",
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}
# Other tools' spellings of a back end's name.
_SPELLINGS = {
    "google": "gemini",
    "vertex_ai": "vertex",
    "openai:responses": "openai-responses",
    "openai/responses": "openai-responses",
}
_PREFIXED = re.compile(rf"({'|'.join([*_SPELLINGS, *PROVIDERS])})[:/](.+)")
_OPENAIS = re.compile(r"gpt-\d|o\d\b")
_CLAUDES = ("anthropic", "claude-cli", "bedrock", "vertex", "foundry")
Family = Literal["claude", "openai", "gemini"]


@dataclass(frozen=True)
class Model:
    """A model and the way to it. It names credentials, and never holds them."""

    name: str  # as the user typed it
    backend: Backend
    id: str
    base_url: str  # empty if nothing says where a cloud account is
    key_env: str | None = None  # None: this server is sent no key
    needs_key: bool = False
    timeout: float = TIMEOUT
    max_tokens_field: str = "max_tokens"
    prompt_caching: bool = True
    price: Price | None = field(default=None, hash=False)  # the user's own
    place: str = field(default="", compare=False)
    headers: tuple[tuple[str, str], ...] = ()  # as written, with any ${NAME}
    inherits_headers: bool = False  # whether ANTHROPIC_CUSTOM_HEADERS is meant for this server
    region: str = ""
    project: str = ""
    uses_login: bool = False  # Anthropic's profile or workload identity, or Entra ID, is the key

    @cached_property
    def endpoint(self) -> str:
        """A digest of the server. At a gateway, headers can choose what lies behind it."""
        return digest([self.backend, self.base_url, *self.headers])

    @cached_property
    def family(self) -> Family:
        """Whose protocol and settings the model takes."""
        if self.backend in ("openai", "openai-responses", "azure"):
            return "openai"
        on_vertex = self.backend == "vertex" and self.id.startswith("gemini")
        return "gemini" if self.backend == "gemini" or on_vertex else "claude"

    @cached_property
    def is_first_party(self) -> bool:
        """Whether the server is Anthropic's, OpenAI's or Google's own API."""
        return is_makers_url(self.base_url)

    @property
    def is_openais_own(self) -> bool:
        """Whether the id is that of a model which OpenAI makes and hosts."""
        return bool(_OPENAIS.match(self.id))

    @property
    def address(self) -> str:
        """The server as a message shows it, without any password or query."""
        return re.sub(r"(?<=//)[^/]*@|[?#].*", "", self.base_url)

    @property
    def api_key(self) -> str:
        """The key as the environment holds it now, or nothing."""
        return variable(self.key_env) if self.key_env else ""

    def request_key(self, request: Request) -> str:
        """Name a request. Back ends of one family share names, so each replays the others."""
        named = _without_paths(request)
        if named.room_to_think:  # a reply that was recorded under the lower cap still serves
            named = replace(named, room_to_think=False)
        return ordered_key(digest([self.family, self.id, named]), request)

    def max_tokens(self, request: Request) -> int:
        """Every call has an output cap, as a budget needs one. Thinking counts towards it."""
        asked = request.max_tokens or 0
        if asked and not request.room_to_think:
            return asked
        if request.effort in ("xhigh", "max"):
            return asked + 32_000
        thinking = request.thinking if isinstance(request.thinking, int) else 0
        return asked + thinking + max(4096 if self.family == "openai" else 8192, 3 * asked)


def _without_paths(request: Request) -> Request:
    """An attached file is known by its content, wherever it lies."""
    if not any(message.attachments for message in request.messages):
        return request

    def bare(file: Attachment) -> Attachment:
        return Attachment(file.media_type, file.digest) if file.digest else file

    messages = [replace(m, attachments=[*map(bare, m.attachments)]) for m in request.messages]
    return replace(request, messages=messages)


def ordered_key(key: str, request: Request | None) -> str:
    """Complete a digest, which sorts mappings, with the order of the request's schemas.

    A model writes properties in the order given, so another order is another request.
    A key that is complete already stays as it is.
    """
    if "_" in key or not request:
        return key
    order = list(
        _property_names([request.schema, request.params, *(t.schema for t in request.tools)])
    )
    return f"{key}_{digest(order)[:8]}" if order else key


def _property_names(value: object) -> Iterator[list[str]]:
    if isinstance(value, dict):
        if isinstance(names := value.get("properties"), dict) and len(names) > 1:
            yield list(names)
        value = [value[key] for key in sorted(value, key=str)]
    for part in value if isinstance(value, list | tuple) else ():
        yield from _property_names(part)


def resolve_model(name: str, config: Config, place: str = "") -> Model:
    """Return the model that a name stands for. It needs no key. Raises `UsageError`."""
    named = config.models.get(name) or _unnamed(name, config, place)
    backend, model_id, region = named.backend, _full_id(named), region_of(named)
    url = _base_url(name, named, region)
    # A file can name any server, so the default key goes only where the environment points.
    key_env = named.api_key_env or (None if named.base_url else key_variable(backend))
    has_no_key = not (named.base_url or named.api_key_env or variable(key_env or ""))
    unchosen = "backend" not in named.model_fields_set and not named.headers
    if has_no_key and unchosen and shutil.which("claude"):
        backend = "claude-cli"
    uses_login = has_no_key and (
        backend == "foundry" or (backend == "anthropic" and has_anthropic_login())
    )
    at_openai = backend == "azure" or is_makers_url(url) or ".azure.com/" in f"{url}/"
    usual_field = "max_completion_tokens" if at_openai else "max_tokens"
    meant_for_it = not named.base_url or key_env in PROVIDERS["anthropic"].key_variables
    return Model(
        name=name,
        backend=backend,
        id=model_id,
        base_url=url,
        key_env=key_env,
        needs_key=not uses_login and _needs_key(named, backend, url),
        timeout=named.timeout,
        max_tokens_field=named.max_tokens_field or usual_field,
        prompt_caching=named.prompt_caching,
        price=config.prices.get(name) or price_by_id(model_id, config),
        place=place,
        headers=tuple(named.headers.items()),
        inherits_headers=backend in _CLAUDES and meant_for_it,
        region=region,
        project=project_of(named),
        uses_login=uses_login,
    )


def _unnamed(name: str, config: Config, place: str) -> NamedModel:
    if prefixed := _PREFIXED.fullmatch(name):
        backend = _SPELLINGS.get(prefixed[1], prefixed[1])
        return NamedModel.model_validate({"backend": backend, "model": prefixed[2]})
    if name in ALIASES or name.startswith("claude-"):
        return NamedModel(model=name)
    if _OPENAIS.match(name) or name.startswith("gemini-"):
        return NamedModel(backend="openai" if _OPENAIS.match(name) else "gemini", model=name)
    raise UsageError(
        f'unknown model "{name}". {suggest(name, [*ALIASES, *config.models])} '
        f'For a model on an OpenAI-compatible server, write "openai:{name}".',
        place,
    )


def _full_id(named: NamedModel) -> str:
    if named.backend not in _CLAUDES:
        return named.model
    full_id = ALIASES.get(named.model, named.model)
    short_for_bedrock = named.backend == "bedrock" and full_id.startswith("claude-")
    return f"global.anthropic.{full_id}" if short_for_bedrock else full_id


def _base_url(name: str, named: NamedModel, region: str) -> str:
    url = (named.base_url or usual_url(named.backend, region)).rstrip("/")
    if url and not _is_web_address(url):
        in_file = f'"base_url" of model "{name}"'
        source = in_file if named.base_url else PROVIDERS[named.backend].url_variable
        raise UsageError(
            f"{source} is not a web address. Write it like http://localhost:8000/v1.",
            named.place if named.base_url else "",
        )
    if named.backend == "azure":  # its portal shows the address of one deployment's route
        url = re.sub(r"/openai/[^?]*(?:completions|responses)(?:\?.*)?$", "/openai", url)
    if named.backend == "azure" and url and urlsplit(url).path in ("", "/openai"):
        return url.removesuffix("/openai") + "/openai/v1"
    return url


def _needs_key(named: NamedModel, backend: Backend, url: str) -> bool:
    if named.api_key_env or backend == "foundry":
        return True
    if backend in ("bedrock", "vertex"):  # the cloud's own login never goes where a file points
        return bool(named.base_url)
    if backend == "claude-cli":
        return False
    return is_makers_url(url) or (backend in ("anthropic", "azure") and not named.base_url)


def price_by_id(model_id: str, config: Config) -> Price | None:
    """Return the price that evalgate.yaml gives a model's full id, if any."""
    prices = config.prices.items()
    return next((price for name, price in prices if ALIASES.get(name, name) == model_id), None)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
