"""What every protocol's parser does, and what it gives back."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from evalgate.base.values import to_json
from evalgate.models.protocols.provider_tools import provider_work
from evalgate.models.protocols.streams import is_stream, read_events
from evalgate.trials.calls import Reply, Request, ToolCall, Usage

Json = dict[str, Any]
# What reading JSON of the wrong shape raises.
_MISSHAPEN = (
    *(ValueError, TypeError, LookupError, AttributeError, RecursionError),
    msgspec.ValidationError,
)
_MODEL_FIELD = re.compile(rb'("model"\s*:\s*)"(?:[^"\\]|\\.)*"')


class _Named(Struct):
    model: str = ""


class ParsedRequest(Struct):
    """A request body in our own terms. Fields that `Request` has no name for are left out."""

    model: str
    request: Request
    stream: bool = False
    # What it uses that lives at the provider, by the protocol's own names: a stored prompt, file,
    # cache or container, or a tool that the provider runs. The body is then not the whole system.
    stored: list[str] = []
    continues: bool = False  # earlier turns are held by the provider, and are not in the body

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tool calls of earlier turns, in order, each with its result if that was sent.

        A result whose call is held by the provider comes as a call with an id and no name.
        """
        calls: list[ToolCall] = []
        waiting: dict[str, ToolCall] = {}
        for message in self.request.messages:
            for asked in message.tool_calls:
                calls.append(replace(asked))
                waiting[asked.id] = calls[-1]
            if message.role == "tool":
                if not (call := waiting.pop(message.tool_call_id, None)):
                    calls.append(call := ToolCall("", id=message.tool_call_id))
                call.result, call.is_error = message.content, message.is_error
        return calls


class ParsedReply(Struct):
    """As much of a reply as arrived. Output tokens include reasoning, and input tokens the cache.

    The stop reason is empty unless the reply is `whole`.
    """

    reply: Reply = field(default_factory=lambda: Reply(stop_reason=""))
    usage: Usage = field(default_factory=Usage)  # with a cost only where the server stated one
    id: str = ""  # the provider's
    model: str = ""  # that answered, as the provider names it
    whole: bool = False  # the model finished, and there is no error
    error: Any = None  # the provider's error, which can come inside an HTTP 200
    searches: int = 0  # web searches that the provider ran


class WireProtocol(ABC):
    """Reads the requests and replies of one protocol."""

    name: ClassVar[str]
    provider: ClassVar[str]  # who defined it: anthropic, openai or google
    _route: ClassVar[re.Pattern[str]]  # the end of the path; its `model` group may name the model

    def recognises(self, url: str) -> bool:
        """Whether a POST to this URL or path asks for a reply in this protocol."""
        return self._match(url) is not None

    def model_named(self, url: str, body: bytes) -> str:
        """Return the model that a request names, or "", much faster than `read_request` can."""
        try:
            named = msgspec.json.decode(body, type=_Named).model
        except _MISSHAPEN:
            return ""
        route = self._match(url)
        return unquote(route["model"]) if route and route["model"] else named

    def read_request(self, url: str, body: bytes) -> ParsedRequest:
        """Read a request. Raises `ValueError` if the body is not of this protocol."""
        try:
            fields = json.loads(body)
            parsed = self._read_request(fields)
            # Nothing but `convert` checks the types of a record's fields.
            parsed.request = msgspec.json.decode(to_json(parsed.request), type=Request)
            route = self._match(url)
            if route and route["model"]:
                parsed.model = unquote(route["model"])
            parsed.stream = bool(fields.get("stream") or (route and route["stream"]))
            if isinstance(parsed.model, str):
                return parsed
        except _MISSHAPEN:
            pass
        raise ValueError(f"the body is not a request of {self.name}")

    def read_reply(self, body: bytes, *, turn: int = 0) -> ParsedReply:
        """Read a reply's JSON, or all or part of its event stream. Never raises.

        `body` has no content encoding. A tool call with no id is named after `turn`, the number
        of messages in the request, and `read_request` names it alike when it is sent back.
        """
        try:
            if not is_stream(body):
                return self.read_json(json.loads(body.decode(errors="replace")), turn=turn)
            events, intact = read_events(body)
            parsed = self.read_json(self._assemble(events), turn=turn)
        except _MISSHAPEN:
            return ParsedReply()
        if not intact:
            parsed.whole, parsed.reply.stop_reason = False, ""
        return parsed

    def read_json(self, body: Any, *, turn: int = 0) -> ParsedReply:
        """Read a reply that is already decoded, as `read_reply` does."""
        try:
            parsed = self._read_reply(body)
        except _MISSHAPEN:
            parsed = ParsedReply()
        if isinstance(body, dict) and body.get("error"):
            parsed.error = body["error"]
        if parsed.error or not parsed.whole:
            parsed.whole, parsed.reply.stop_reason = False, ""
        name_tool_calls(parsed.reply.tool_calls, turn)
        calls, parsed.reply.sources = provider_work(body)
        # Some servers show a search only in the usage.
        parsed.reply.provider_calls = calls or [ToolCall("web_search")] * bool(parsed.searches)
        return parsed

    def swap_model(self, url: str, body: bytes, model: str) -> tuple[str, bytes]:
        """Return the URL and body with another model's name, and every other byte as it was.

        Raises `ValueError` if neither names a model. A signature over them, such as Bedrock's,
        no longer holds.
        """
        route, swapped = self._match(url), _with_model(body, model)
        if route and route["model"]:
            start, end = route.span("model")
            return url[:start] + quote(model, safe=":@") + url[end:], swapped or body
        if swapped is None:
            raise ValueError("the request names no model")
        return url, swapped

    def _match(self, url: str) -> re.Match[str] | None:
        return self._route.search(url.partition("?")[0].rstrip("/"))

    @abstractmethod
    def _read_request(self, body: Json) -> ParsedRequest: ...

    @abstractmethod
    def _read_reply(self, body: Any) -> ParsedReply: ...

    @abstractmethod
    def _assemble(self, events: list[Json]) -> Json:
        """Return the body that these events would have been without streaming."""


def name_tool_calls(calls: list[ToolCall], turn: int) -> list[ToolCall]:
    """Give an id to each call that the provider left without one."""
    for number, call in enumerate(calls):
        call.id = call.id or f"call_{turn}_{number}"
    return calls


def _with_model(body: bytes, model: str) -> bytes | None:
    """Change the top-level `model` alone: a schema or a tool's arguments can have one too."""
    fields = json.loads(body)
    if not (isinstance(fields, dict) and isinstance(fields.get("model"), str)):
        return None
    for found in _MODEL_FIELD.finditer(body):
        swapped = body[: found.end(1)] + to_json(model) + body[found.end() :]
        if json.loads(swapped) == fields | {"model": model}:
            return swapped
    return None
