"""Servers that speak OpenAI's chat completions."""

from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from evalgate.base.values import as_text, to_json
from evalgate.models.backend import CallResult, limit_headers, result_of, system_text
from evalgate.models.faults import RetryableError, damaged, provider_error, quoted
from evalgate.models.model import Model
from evalgate.models.protocols import OPENAI_CHAT
from evalgate.trials.calls import Message, Request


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
        outcome = result_of(
            model, OPENAI_CHAT.read_reply(text.encode(), turn=len(request.messages)), text
        )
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
