"""One connection to an MCP server, shared by all the trials of a run."""

import asyncio
import logging
import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import IO, Any, TextIO, cast

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError, RequestTimeoutError
from mcp.types import INVALID_PARAMS, CallToolResult

from evalgate.base.errors import UsageError, first_error
from evalgate.base.orphans import owner_mark
from evalgate.base.redaction import redact
from evalgate.base.values import as_text, shorten
from evalgate.runner.tools.tool import ToolboxError, ToolFailure
from evalgate.runner.tools.variables import filled_server
from evalgate.spec.tools import McpServer
from evalgate.trials import ToolSpec

MAX_TOOLS = 2000
MAX_TIMEOUTS_IN_A_ROW = 3
_LOG_TAIL = 4000  # bytes

# The package logs with tracebacks what it also raises; we report it once, in a line.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Connection:
    """The client must be entered and left in one task, so a task of its own holds it open."""

    def __init__(self, name: str, server: McpServer, root: Path) -> None:
        self.name = name
        self._server = filled_server(server)
        self._root = root
        self._tools: list[ToolSpec] = []
        self._client: Client | None = None
        self._failure = ""
        self._status = 0  # of the latest HTTP reply
        self._timeouts = 0
        self._log: IO[bytes] = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - the server's stderr
        self._settled, self._closing = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._hold_open())

    async def tools(self) -> list[ToolSpec]:
        await self._settled.wait()
        if self._client is None:
            fix = "Check its settings in evalgate.yaml."
            raise UsageError(
                self._message(f"did not start: {self._failure}", fix), self._server.place
            )
        return self._tools

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        await self.tools()
        assert self._client is not None
        if self._failure:
            raise ToolboxError(self._message(f"stopped answering: {self._failure}"))
        seconds = self._server.timeout
        try:
            async with asyncio.timeout(seconds):
                result = await self._client.call_tool(tool, arguments)
        except (TimeoutError, RequestTimeoutError):
            self._timeouts += 1
            if self._timeouts >= MAX_TIMEOUTS_IN_A_ROW:
                self._failure = f"{self._timeouts} calls in a row timed out"
            problem = f'did not finish "{tool}" in {seconds:g} s'
            raise ToolboxError(self._message(problem, 'If it is slow, raise "timeout".')) from None
        except Exception as error:
            if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                raise ToolFailure(str(error)) from None
            raise ToolboxError(self._message(f'failed in "{tool}": {self._why(error)}')) from None
        self._timeouts = 0
        if result.is_error:
            raise ToolFailure(_text_of(result))
        return _text_of(result)

    async def close(self) -> None:
        self._closing.set()
        if not self._settled.is_set():
            self._task.cancel()
        await asyncio.wait([self._task])
        self._log.close()

    async def _hold_open(self) -> None:
        try:
            async with (
                asyncio.timeout(self._server.start_timeout) as limit,
                AsyncExitStack() as stack,
            ):
                transport = await self._transport(stack)
                client = await stack.enter_async_context(Client(transport))
                self._tools = await _list_tools(client)
                limit.reschedule(None)
                self._client = client
                self._settled.set()
                await self._closing.wait()
        except TimeoutError:
            self._failure = f'no answer in {self._server.start_timeout:g} s ("start_timeout")'
        except Exception as error:
            self._failure = self._why(error)
        finally:
            self._settled.set()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if not server.url:
            program, *args = server.argv
            local = StdioServerParameters(
                command=program, args=args, env=server.env | owner_mark(), cwd=self._root
            )
            return stdio_client(local, errlog=cast(TextIO, self._log))
        if server.transport == "sse":  # its one stream is silent for as long as no tool is called
            return sse_client(server.url, server.headers, server.start_timeout, 24 * 3600)
        http = httpx2.AsyncClient(
            headers=server.headers, timeout=None, event_hooks={"response": [self._note_status]}
        )
        await stack.enter_async_context(http)
        return streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    def _why(self, error: BaseException) -> str:
        error = first_error(error)
        if isinstance(error, FileNotFoundError):
            return f'there is no program "{self._server.argv[0]}"'
        if isinstance(error, httpx2.HTTPStatusError):
            self._status = error.response.status_code
        if self._status >= 400:
            return f"it answered HTTP {self._status}"
        return shorten(redact(str(error)), 200).rstrip(".") or type(error).__name__

    def _message(self, problem: str, fix: str = "") -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
        printed = " ".join(redact(self._log.read().decode(errors="replace")).split())[-200:]
        last_words = f'It last printed: "{printed}".' if printed else ""
        return " ".join(filter(None, (f'the MCP server "{self.name}" {problem}.', last_words, fix)))


async def _list_tools(client: Client) -> list[ToolSpec]:
    tools: list[ToolSpec] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += (ToolSpec(t.name, t.description or "", t.input_schema) for t in page.tools)
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it lists more than {MAX_TOOLS:,} tools")
        if not (cursor := page.next_cursor):
            return tools


def _text_of(result: CallToolResult) -> str:
    """Images and other binary content are named, not passed on."""
    if not result.content:
        return as_text(result.structured_content)
    holders = ((block.type, getattr(block, "resource", block)) for block in result.content)
    return "\n".join(
        getattr(holder, "text", f"[{kind} {getattr(holder, 'uri', 'left out')}]")
        for kind, holder in holders
    )
