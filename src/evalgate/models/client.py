"""A back end that speaks a provider's protocol, over plain HTTP or through Anthropic's SDK."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol
from urllib.parse import quote

from evalgate.base.values import to_json
from evalgate.base.variables import fill_headers
from evalgate.models.backend import CallResult, result_of
from evalgate.models.bodies import anthropic, gemini, openai_chat, openai_responses
from evalgate.models.bodies.shared import Json
from evalgate.models.faults import Rejected, provider_error
from evalgate.models.model import Model
from evalgate.models.protocols import ANTHROPIC, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES, WireProtocol
from evalgate.trials.calls import Request

_LONGEST_UNSTREAMED = 21_333  # tokens; Anthropic's own line, past which idle connections drop
# How OpenAI and Azure say that a model, or its tools, are not served as chat completions.
_WANTS_RESPONSES = re.compile(rb"v1/responses|responses api|OperationNotSupported", re.IGNORECASE)
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")


class Response(NamedTuple):
    """What a server sent back."""

    status: int
    raw_headers: Iterable[tuple[bytes, bytes]]
    content: bytes

    def headers(self, containing: bytes = b"") -> dict[str, str]:
        """Return the headers whose names hold this text, by their names in lower case."""
        return {
            name.decode("latin-1").lower(): value.decode("latin-1")
            for name, value in self.raw_headers
            if containing in name.lower()
        }


class Transport(Protocol):
    """Carries requests to one server, with its credentials."""

    async def post(self, path: str, body: Json) -> Response:
        """Return the response, whatever its status. Raises `RetryableError` if none came."""

    async def close(self) -> None:
        """Close every connection."""


@dataclass(frozen=True)
class _Form:
    """One of the ways to put a request to a server."""

    protocol: WireProtocol
    enforce_schema: bool = True
    renames_cap: bool = False  # to max_completion_tokens


class Client:
    """Puts a request in another form if the server refuses the first, and keeps what worked.

    Gateways and deployments have names of their own, so no table can say what each one takes.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._forms: dict[tuple[object, ...], _Form] = {}

    async def send(self, model: Model, request: Request, *, cache_prefix: bool) -> CallResult:
        """Try once. Raises `RetryableError` if another try may succeed, else `CallError`."""
        schema = request.schema and to_json(request.schema)
        kind = (model.id, bool(request.tools), request.effort, schema)
        form = self._forms.get(kind) or _Form(_protocol(model, request))
        response = await self._post(model, request, form, cache_prefix)
        while response.status != 200:
            text = response.content.decode(errors="replace")
            error = provider_error(model, response.status, text, response.headers())
            other = _other_form(model, request, form, response, isinstance(error, Rejected))
            if not other:
                raise error
            response = await self._post(model, request, other, cache_prefix)
            if other.protocol is not form.protocol and response.status in (404, 405):
                raise error  # the first answer says more
            form = other
        self._forms[kind] = form
        parsed = form.protocol.read_reply(response.content, turn=len(request.messages))
        result = result_of(model, parsed, response.content)
        result.limits = response.headers(b"ratelimit")
        return result

    async def close(self) -> None:
        """Close every connection."""
        await self._transport.close()

    async def _post(self, model: Model, request: Request, form: _Form, cache: bool) -> Response:
        enforce = form.enforce_schema
        if form.protocol is ANTHROPIC:
            path = "/v1/messages"
            body = anthropic.body_of(model, request, cache_prefix=cache, enforce_schema=enforce)
            if body["max_tokens"] > _LONGEST_UNSTREAMED:
                body["stream"] = True
        elif form.protocol is GEMINI:
            path, body = _gemini_path(model), gemini.body_of(model, request, enforce_schema=enforce)
        elif form.protocol is OPENAI_RESPONSES:
            path = "/responses"
            body = openai_responses.body_of(model, request, enforce_schema=enforce)
        else:
            if form.renames_cap:
                model = replace(model, max_tokens_field="max_completion_tokens")
            path = "/chat/completions"
            body = openai_chat.body_of(model, request, enforce_schema=enforce)
        return await self._transport.post(path, body)


def extra_headers(model: Model) -> dict[str, str]:
    """Return the user's own headers for a model, by their names in lower case."""
    inherited = environment_headers() if model.inherits_headers else {}
    own = fill_headers(dict(model.headers), model.place)
    return {name.lower(): value for name, value in (inherited | own).items()}


def environment_headers() -> dict[str, str]:
    """Return the headers in ANTHROPIC_CUSTOM_HEADERS, which has one to a line."""
    lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    pairs = (line.split(":", 1) for line in lines if ":" in line)
    return {name.strip(): value.strip() for name, value in pairs}


def _protocol(model: Model, request: Request) -> WireProtocol:
    if model.family != "openai":
        return ANTHROPIC if model.family == "claude" else GEMINI
    at_source = model.is_first_party or model.backend == "azure"
    if model.backend == "openai-responses" or (at_source and _needs_responses(model, request)):
        return OPENAI_RESPONSES
    return OPENAI_CHAT


def _needs_responses(model: Model, request: Request) -> bool:
    """Whether OpenAI is known to refuse this as a chat completion."""
    if not model.is_openais_own or request.stop or "reasoning_effort" in request.params:
        return False
    if re.search(r"-(pro|codex)\b", model.id):
        return True
    found = _GPT_VERSION.match(model.id)
    version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    first_to_refuse = (5, 4) if request.effort else (5, 6)
    return bool(request.tools) and request.effort != "none" and version >= first_to_refuse


def _other_form(
    model: Model, request: Request, form: _Form, response: Response, rejected: bool
) -> _Form | None:
    """Return a form that the server may take. A refused request is not billed."""
    if form.protocol is OPENAI_CHAT and response.status in (400, 404):
        said = response.content
        names_both_caps = b"max_completion_tokens" in said and b"max_tokens" in said
        if names_both_caps and not form.renames_cap and model.max_tokens_field == "max_tokens":
            return replace(form, renames_cap=True)
        if (_WANTS_RESPONSES.search(said) and not request.stop) or _needs_responses(model, request):
            return replace(form, protocol=OPENAI_RESPONSES)
    if rejected and request.schema and form.enforce_schema:
        return replace(form, enforce_schema=False)
    return None


def _gemini_path(model: Model) -> str:
    action = f"models/{quote(model.id.removeprefix('models/'), safe='@')}:generateContent"
    if model.backend == "vertex":
        return f"/projects/{model.project}/locations/{model.region}/publishers/google/{action}"
    return f"/{action}" if re.search(r"/v1\w*$", model.base_url) else f"/v1beta/{action}"
