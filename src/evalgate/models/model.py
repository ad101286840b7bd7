"""From the name that a user typed to a back end, an address and a full model id."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import digest
from evalgate.spec.config import Config
from evalgate.spec.models import TIMEOUT, Backend, NamedModel, Price
from evalgate.trials.calls import Request

ALIASES = {
    "fable": "claude-fable-5-2",
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}
_PREFIXED = re.compile(r"(anthropic|openai|claude-cli)[:/](.+)")
_MAKERS_URLS = {"ANTHROPIC": "https://api.anthropic.com", "OPENAI": "https://api.openai.com/v1"}


@dataclass(frozen=True)
class Model:
    name: str  # as the user typed it
    backend: Backend
    id: str
    base_url: str
    key_env: str | None = None  # None: this server is sent no key
    needs_key: bool = False
    timeout: float = TIMEOUT
    max_tokens_field: str = "max_tokens"
    prompt_caching: bool = True
    price: Price | None = field(default=None, hash=False)  # the user's own
    place: str = field(default="", compare=False)

    @cached_property
    def endpoint(self) -> str:
        return digest([self.backend, self.base_url])

    @property
    def is_first_party(self) -> bool:
        """Whether the server is Anthropic's or OpenAI's own."""
        return self.base_url in _MAKERS_URLS.values()

    @property
    def address(self) -> str:
        """The server as a message shows it, without any password or query."""
        return re.sub(r"(?<=//)[^/]*@|[?#].*", "", self.base_url)

    @property
    def api_key(self) -> str:
        return os.environ.get(self.key_env, "").strip() if self.key_env else ""

    def request_key(self, request: Request) -> str:
        """Name a request. Both Claude back ends share names, so either replays the other."""
        maker = "openai" if self.backend == "openai" else "claude"
        return ordered_key(digest([maker, self.id, request]), request)

    def max_tokens(self, request: Request) -> int:
        """Every call has an output cap, as a budget needs one. Thinking counts towards it."""
        if request.max_tokens:
            return request.max_tokens
        if request.effort in ("xhigh", "max"):
            return 32_000
        thinking = request.thinking if isinstance(request.thinking, int) else 0
        return thinking + (4096 if self.backend == "openai" else 8192)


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
    named = config.models.get(name) or _unnamed(name, config, place)
    backend = named.backend
    maker = "OPENAI" if backend == "openai" else "ANTHROPIC"
    model_id = named.model if backend == "openai" else ALIASES.get(named.model, named.model)
    url = named.base_url or os.environ.get(f"{maker}_BASE_URL", "").strip() or _MAKERS_URLS[maker]
    url = url.rstrip("/")
    if not _is_web_address(url):
        source = f'"base_url" of model "{name}"' if named.base_url else f"{maker}_BASE_URL"
        raise UsageError(
            f"{source} is not a web address. Write it like http://localhost:8000/v1.",
            named.place if named.base_url else "",
        )
    # A file can name any server, so the default key goes only where the environment points.
    key_env = named.api_key_env or (None if named.base_url else _default_key_env(maker))
    unchosen = "backend" not in named.model_fields_set and not (named.base_url or named.api_key_env)
    if unchosen and not os.environ.get(key_env or "", "").strip() and shutil.which("claude"):
        backend = "claude-cli"
    is_first_party = url == _MAKERS_URLS[maker]
    keyless = backend == "claude-cli" or (
        not is_first_party and (backend == "openai" or not key_env)
    )
    usual_field = "max_completion_tokens" if is_first_party else "max_tokens"
    return Model(
        name=name,
        backend=backend,
        id=model_id,
        base_url=url,
        key_env=key_env,
        needs_key=bool(named.api_key_env) or not keyless,
        timeout=named.timeout,
        max_tokens_field=named.max_tokens_field or usual_field,
        prompt_caching=named.prompt_caching,
        price=config.prices.get(name) or _price_by_id(model_id, config),
        place=place,
    )


def _unnamed(name: str, config: Config, place: str) -> NamedModel:
    if prefixed := _PREFIXED.fullmatch(name):
        return NamedModel.model_validate({"backend": prefixed[1], "model": prefixed[2]})
    if name in ALIASES or name.startswith("claude-"):
        return NamedModel(model=name)
    raise UsageError(
        f'unknown model "{name}". {suggest(name, [*ALIASES, *config.models])} '
        f'For a model on an OpenAI-compatible server, write "openai:{name}".',
        place,
    )


def _price_by_id(model_id: str, config: Config) -> Price | None:
    prices = config.prices.items()
    return next((price for name, price in prices if ALIASES.get(name, name) == model_id), None)


def _default_key_env(maker: str) -> str:
    usual = f"{maker}_API_KEY"
    has_token = maker == "ANTHROPIC" and os.environ.get("ANTHROPIC_AUTH_TOKEN")
    return "ANTHROPIC_AUTH_TOKEN" if has_token and not os.environ.get(usual) else usual


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
