"""Servers that speak OpenAI's chat completions."""

import json
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec

from evalgate.base.values import as_text, as_value, to_json
from evalgate.models.backend import CallResult, limit_headers, split_reasoning, system_text
from evalgate.models.faults import RetryableError, damaged, provider_error, quoted
from evalgate.models.model import Model
from evalgate.trials.calls import Message, Reply, Request, ToolCall, Usage

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}


class _Function(msgspec.Struct):
    name: str
    arguments: Any = None


class _ToolCall(msgspec.Struct):
    function: _Function
    id: str | None = None


class _Part(msgspec.Struct):
    type: str
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None
    error: Any = None


class _Details(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    cost: Any = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class Client:
    def __init__(self, model: Model) -> None:
        headers = {"content-type": "application/json"}
        if model.api_key:
            headers["authorization"] = f"Bearer {model.api_key}"
        url = urlsplit(model.base_url)
        self._url = url._replace(path=f"{url.path}/chat/completions").geturl()
        # Looked up once: aiohttp's `trust_env` would do it in a thread for every call.
        proxy = None if proxy_bypass(url.netloc) else getproxies().get(url.scheme)
        self._session = aiohttp.ClientSession(
            headers=headers,
            proxy=proxy,
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(sock_connect=10),
        )

    async def send(self, model: Model, request: Request, *, cache_prefix: bool) -> CallResult:
        body = to_json(_body(model, request))
        try:
            async with self._session.post(self._url, data=body, allow_redirects=False) as response:
                text = (await response.read()).decode(errors="replace")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, ValueError) as error:
            raise RetryableError("unreachable", quoted(model, str(error))) from None
        except aiohttp.ClientError as error:
            raise damaged(model, str(error)) from None
        if response.status != 200:
            raise provider_error(model, response.status, text, response.headers)
        outcome = _outcome(model, text, turn=len(request.messages))
        outcome.limits = limit_headers(response.raw_headers)
        return outcome

    async def close(self) -> None:
        await self._session.close()


def _body(model: Model, request: Request) -> dict[str, Any]:
    messages = [_turn(message) for message in request.messages if message.role != "system"]
    if system := system_text(request, with_schema=True):
        messages.insert(0, {"role": "system", "content": system})
    body: dict[str, Any] = {"model": model.id, "messages": messages}
    body[model.max_tokens_field] = model.max_tokens(request)
    if request.effort:
        body["reasoning_effort"] = request.effort
    if request.stop:
        body["stop"] = request.stop
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in request.tools
        ]
    elif request.schema:  # on local servers, a forced format leaves no way to call a tool
        named = {"name": "output", "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return body | request.params


def _turn(message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        turn["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        turn["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments or {})},
            }
            for call in message.tool_calls
        ]
    return turn


def _outcome(model: Model, text: str, turn: int) -> CallResult:
    try:
        completion = msgspec.convert(json.loads(text), _Completion)
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise damaged(model, text) from None
    choice = completion.choices[0] if completion.choices else _Choice()
    if error := completion.error or choice.error:
        raise provider_error(model, 200, {"error": error})
    said_nothing = choice.finish_reason is None and choice.message == _Message()
    if said_nothing or choice.finish_reason in ("error", "abort"):
        raise damaged(model, text)
    used = completion.usage or _Usage()
    details = used.prompt_tokens_details or _Details()
    usage = Usage(
        used.prompt_tokens,
        used.completion_tokens,
        details.cached_tokens or 0,
        details.cache_write_tokens or 0,
        float(used.cost) if isinstance(used.cost, int | float) else None,
    )
    return CallResult(_reply(choice, turn), usage)


def _reply(choice: _Choice, turn: int) -> Reply:
    message = choice.message
    content = message.content or message.refusal or ""
    if isinstance(content, list):
        content = "".join(part.text for part in content if part.type == "text")
    text, reasoning = split_reasoning(content, message.reasoning or message.reasoning_content or "")
    # Arguments that are not JSON stay as text, for the tool to refuse.
    calls = [
        ToolCall(c.function.name, as_value(c.function.arguments or {}), c.id or f"call_{turn}_{n}")
        for n, c in enumerate(message.tool_calls or ())
    ]
    usual = "refusal" if message.refusal else "tool_use" if calls else "end_turn"
    return Reply(text, reasoning, calls, _STOP_REASONS.get(choice.finish_reason or "", usual))
