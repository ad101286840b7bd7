"""One client over every release of `mcp` that we accept.

Agent frameworks pin that package to old releases, and evalgate may share their environment.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any

import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, PaginatedRequestParams

_IS_VERSION_1 = not hasattr(mcp, "Client")
_http = import_module("httpx" if _IS_VERSION_1 else "httpx2")

Json = dict[str, Any]


class McpClient:
    """Gives results with the protocol's own field names, which no release changes."""

    def __init__(self, client: Any) -> None:
        self._client = client

    async def list_tools(self, cursor: str | None) -> Json:
        """Return one page of the server's tools."""
        page = {"params": PaginatedRequestParams(cursor=cursor)}
        return _fields(
            await self._client.list_tools(**page if _IS_VERSION_1 else {"cursor": cursor})
        )

    async def call_tool(self, name: str, arguments: Json) -> Json:
        """Return a tool's result. An error of the protocol is raised."""
        return _fields(await self._client.call_tool(name, arguments))


@asynccontextmanager
async def connect(transport: Any) -> AsyncIterator[McpClient]:
    """Open a transport, and greet the server."""
    if _IS_VERSION_1:
        async with transport as streams, mcp.ClientSession(*streams[:2]) as session:
            await session.initialize()
            yield McpClient(session)
    else:
        async with mcp.Client(transport) as client:
            yield McpClient(client)


@asynccontextmanager
async def http_transport(
    url: str, headers: dict[str, str], on_response: Callable[[Any], Awaitable[None]]
) -> AsyncIterator[Any]:
    """Reach a server by streamable HTTP. Where the release can, it outlives a network error."""
    known = inspect.signature(streamable_http_client).parameters
    options: Json = dict.fromkeys(known.keys() & {"keep_open_on_network_error"}, True)
    async with (
        _http.AsyncClient(
            headers=headers, timeout=None, event_hooks={"response": [on_response]}
        ) as http,
        streamable_http_client(url, http_client=http, **options) as streams,
    ):
        yield streams


def blames_arguments(error: BaseException) -> bool:
    """Whether the server refused a call for its arguments, which is the model's fault."""
    return getattr(getattr(error, "error", None), "code", None) == INVALID_PARAMS


def http_status(error: BaseException) -> int | None:
    """Return the status of the HTTP reply that an error is about, if any."""
    return error.response.status_code if isinstance(error, _http.HTTPStatusError) else None


def _fields(result: Any) -> Json:
    fields: Json = result.model_dump(mode="json", by_alias=True)
    return fields
