"""A request that was seen in users' code: its model, its key for replay, and its credentials."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from evalgate.base.redaction import register_secret
from evalgate.base.values import digest, to_json
from evalgate.models import Model
from evalgate.models.model import price_by_id
from evalgate.models.protocols import ParsedRequest, WireProtocol, protocol_for
from evalgate.models.replay import Miss, is_public
from evalgate.runner.capture.embeddings import EMBEDDINGS
from evalgate.spec import Config
from evalgate.spec.models import Backend
from evalgate.trials import Request

_ROUTE = re.compile(
    r"(/v1/messages|/chat/completions|/responses|/embeddings|/model/.+|/projects/.+"
    r"|(/v1\w*)?/(models|tunedModels)/[^/]+)/?$"
)
_CREDENTIAL = re.compile(r"authorization|(^|[-_]|api)(key|token|secret|auth)$")
_SHAPING_HEADER = re.compile(r"(anthropic|openai)-(version|beta)")
# Hints for a provider's cache, and ids that a client makes up: neither changes the reply.
_INCIDENTAL = (
    *("cache_control", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    *("user", "safety_identifier"),
)
_CONVERSATION = ("messages", "input", "contents")
_CALL_ID = re.compile(rb'("(?:id|call_id|tool_call_id|tool_use_id)":")([^"]{16,})(?=")')
# APIs that ask a model, and that no parser here reads: by the path alone, or if a model is named.
_UNREAD_ROUTE = re.compile(r"(/model/(?!.*embed).+/(converse|invoke)[\w-]*|enerateContent)/?$")
_LIKELY_ROUTE = re.compile(r"/(chat|generate|completions|interactions|messages|responses)/?$")


@dataclass
class SeenRequest:
    """`url` and `body` are as they go out. `key` and `fields` come from them before masking."""

    protocol: WireProtocol
    url: str
    headers: Mapping[str, str]
    body: bytes
    model: Model

    @cached_property
    def _parsed(self) -> ParsedRequest | None:
        return _parse(self.protocol, self.url, self.body)

    @property
    def is_readable(self) -> bool:
        """Whether the body is wholly of its protocol. A long one is slow to read."""
        return self._parsed is not None

    @property
    def parsed(self) -> ParsedRequest:
        """What it asks, which is nothing if it is not readable."""
        return self._parsed or ParsedRequest(self.model.id, Request([]))

    @cached_property
    def key(self) -> str:
        """The digest of the whole request."""
        return f"{digest(self._digests)}_seen"  # complete, as `ordered_key` has it

    @property
    def fields(self) -> dict[str, str]:
        """A short digest of each part, to name the one that differs."""
        return {name: whole[:8] for name, whole in self._digests.items()}

    @cached_property
    def _digests(self) -> dict[str, str]:
        address = urlsplit(self.url)
        query = (pair for pair in parse_qsl(address.query) if not _is_credential(pair[0]))
        parts = {
            "the URL": [address.path[_route_start(address.path) :], *query],
            **{
                f"the {n} header": v
                for n, v in self.headers.items()
                if _SHAPING_HEADER.fullmatch(n)
            },
            **_body_parts(json.loads(self.body)),
        }
        return _digests(parts, self.parsed)

    @property
    def is_signed(self) -> bool:
        """Whether the provider would reject it if any of it were changed."""
        return self.headers.get("authorization", "").startswith("AWS4")

    @property
    def obstacle(self) -> Miss | None:
        """Why the request may not hold the whole system, if so."""
        if self.parsed.stored:
            return Miss("remote", self.parsed.stored[0])
        if not self.model.is_first_party:
            return Miss("endpoint", self.model.address)
        return None if is_public(self.model.id) else Miss("endpoint", self.model.id)


def read_request(
    url: str, headers: Mapping[str, str], body: bytes, config: Config
) -> SeenRequest | None:
    """Return a model call, or None for any other request. Its credentials become secrets."""
    address = urlsplit(url)
    query = parse_qsl(address.query)
    for secret in (*_credentials([*headers.items(), *query]), address.password or ""):
        register_secret(secret)
    if not (protocol := EMBEDDINGS if EMBEDDINGS.recognises(url) else protocol_for(url)):
        return None
    if not (name := protocol.model_named(url, body)):
        if not (parsed := _parse(protocol, url, body)):
            return None
        name = parsed.model
    start = _route_start(address.path)
    base_url = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path[:start]}"
    backend = _backend(protocol, base_url, address.path[start:])
    model = Model(name, backend, name, base_url, price=price_by_id(name, config))
    return SeenRequest(protocol, url, headers, body, model)


def _parse(protocol: WireProtocol, url: str, body: bytes) -> ParsedRequest | None:
    try:
        return protocol.read_request(url, body)
    except ValueError:
        return None


def _route_start(path: str) -> int:
    return route.start() if (route := _ROUTE.search(path)) else len(path)


def asks_a_model(url: str, body: bytes) -> bool:
    """Whether a request that could not be read is a model call all the same."""
    path = urlsplit(url).path
    return bool(_UNREAD_ROUTE.search(path) or (_LIKELY_ROUTE.search(path) and b'"model"' in body))


def _backend(protocol: WireProtocol, base_url: str, route: str) -> Backend:
    if route.startswith(("/model/", "/projects/")):
        return "bedrock" if route.startswith("/model/") else "vertex"
    at_azure = ".azure.com/" in f"{base_url}/"
    if protocol.provider == "anthropic":
        return "foundry" if at_azure else "anthropic"
    if protocol.provider == "google":
        return "gemini"
    return "azure" if at_azure else "openai-responses" if route == "/responses" else "openai"


@lru_cache(maxsize=1024)
def _is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name := name.lower())) and "idempotency" not in name


def _credentials(named: list[tuple[str, Any]]) -> Iterator[str]:
    """A signature has several parts, differs in each request, and opens nothing."""
    for name, value in named:
        if _is_credential(name) and isinstance(value, str) and 0 < len(value.split()) <= 2:
            yield value.split()[-1]


def _body_parts(sent: dict[str, Any]) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for name, value in sent.items():
        if name == "metadata" and isinstance(value, dict):
            value = {key: each for key, each in value.items() if key != "user_id"}
        elif name in ("tools", "mcp_servers") and isinstance(value, list):
            value = [_without_credentials(tool) for tool in value]
        if name in _CONVERSATION and isinstance(value, list) and value:
            parts |= {f"{name}[{at}]": turn for at, turn in enumerate(_without_hints(value))}
        elif name not in _INCIDENTAL:
            parts[name] = _without_hints(value) if name in ("system", "tools") else value
    return parts


def _without_hints(blocks: Any) -> Any:
    """Hints stand on messages, their blocks and tools. Anywhere deeper, the name is the user's."""
    for block in blocks if isinstance(blocks, list) else ():
        if isinstance(block, dict):
            block.pop("cache_control", None)
            _without_hints(block.get("content"))
    return blocks


def _without_credentials(tool: Any) -> Any:
    """A provider can be given the login to an MCP server, and its reply may echo that."""
    if not isinstance(tool, dict):
        return tool
    headers = tool["headers"] if isinstance(tool.get("headers"), dict) else {}
    for secret in _credentials([*tool.items(), *headers.items()]):
        register_secret(secret)
    for holder in (tool, headers):
        for name in [*filter(_is_credential, holder)]:
            del holder[name]
    return tool


def _digests(parts: Mapping[str, Any], parsed: ParsedRequest) -> dict[str, str]:
    """Digest each part with its keys in order. A tool call's id counts only by its position."""
    asked = (call.id.encode() for turn in parsed.request.messages for call in turn.tool_calls)
    positions = {name: b"#%d" % at for at, name in enumerate(asked)}

    def by_position(found: re.Match[bytes]) -> bytes:
        return found[1] + positions.get(found[2], found[2])

    def of(part: Any) -> str:
        text = to_json(part)
        return digest((_CALL_ID.sub(by_position, text) if positions else text).decode())

    return {name: of(part) for name, part in parts.items()}
