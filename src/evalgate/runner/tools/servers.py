"""One connection to an MCP server, shared by all the trials of a run."""

import asyncio
import json
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TextIO, cast

from mcp import StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client

from evalgate.base.errors import UsageError, first_error
from evalgate.base.orphans import owner_mark
from evalgate.base.redaction import redact
from evalgate.base.values import as_text, as_value, shorten
from evalgate.runner.tools.mcp_client import (
    Json,
    McpClient,
    blames_arguments,
    connect,
    http_status,
    http_transport,
)
from evalgate.runner.tools.tool import ToolboxError, ToolFailure, ToolHung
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
        self._server = server
        self._root = root
        self._tools: list[ToolSpec] = []
        self._client: McpClient | None = None
        self._failure = ""
        self._status = 0  # of the latest HTTP reply
        self._timeouts = 0
        self._log: IO[bytes] = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - the server's stderr
        self._settled, self._closing = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._hold_open())

    async def tools(self) -> list[ToolSpec]:
        """Wait for the server to start, and return its tools. Raises `UsageError`."""
        await self._settled.wait()
        if self._client is None:
            fix = "Check its settings in evalgate.yaml."
            raise UsageError(
                self._message(f"did not start: {self._failure}", fix), self._server.place
            )
        return self._tools

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """Return a result as text. Raises `ToolFailure`, or `ToolboxError` if the server broke."""
        await self.tools()
        assert self._client is not None
        if self._failure:
            raise ToolboxError(self._message(f"stopped answering: {self._failure}"))
        seconds = self._server.timeout
        try:
            async with asyncio.timeout(seconds):
                result = await self._client.call_tool(tool, arguments)
        except TimeoutError:
            self._timeouts += 1
            if self._timeouts >= MAX_TIMEOUTS_IN_A_ROW:
                self._failure = f"{self._timeouts} calls in a row timed out"
            problem = f'did not finish "{tool}" in {seconds:g} s'
            # A server that we started is part of the system. A distant one may only be busy.
            kind = ToolboxError if self._server.url else ToolHung
            raise kind(self._message(problem, 'If it is slow, raise "timeout".')) from None
        except Exception as error:
            if blames_arguments(error):
                raise ToolFailure(str(error)) from None
            raise ToolboxError(self._message(f'failed in "{tool}": {self._why(error)}')) from None
        self._timeouts = 0
        if result["isError"]:
            raise ToolFailure(_text_of(result).strip() or "the tool failed, and gave no reason")
        return _text_of(result)

    async def close(self) -> None:
        """End the connection, and the server if we started it."""
        self._closing.set()
        if not self._settled.is_set():
            self._task.cancel()
        await asyncio.wait([self._task])
        self._log.close()

    async def _hold_open(self) -> None:
        try:
            async with (
                asyncio.timeout(self._server.start_timeout) as limit,
                connect(self._transport()) as client,
            ):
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

    def _transport(self) -> Any:
        server = self._server
        if not server.url:
            program, *args = server.argv
            local = StdioServerParameters(
                command=program, args=args, env=server.env | owner_mark(), cwd=self._root
            )
            return stdio_client(local, errlog=cast(TextIO, self._log))
        if server.transport == "sse":  # its one stream is silent for as long as no tool is called
            return sse_client(server.url, server.headers, server.start_timeout, 24 * 3600)
        return http_transport(server.url, server.headers, self._note_status)

    async def _note_status(self, response: Any) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    def _why(self, error: BaseException) -> str:
        error = first_error(error)
        if isinstance(error, FileNotFoundError):
            return f'there is no program "{self._server.argv[0]}"'
        self._status = http_status(error) or self._status
        if self._status >= 400:
            return f"it answered HTTP {self._status}"
        return shorten(redact(str(error)), 200).rstrip(".") or type(error).__name__

    def _message(self, problem: str, fix: str = "") -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
        printed = " ".join(redact(self._log.read().decode(errors="replace")).split())[-200:]
        last_words = f'It last printed: "{printed}".' if printed else ""
        return " ".join(filter(None, (f'the MCP server "{self.name}" {problem}.', last_words, fix)))


async def _list_tools(client: McpClient) -> list[ToolSpec]:
    tools: list[ToolSpec] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor)
        tools += (
            ToolSpec(t["name"], t["description"] or "", t["inputSchema"]) for t in page["tools"]
        )
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it lists more than {MAX_TOOLS:,} tools")
        if not (cursor := page["nextCursor"]):
            return tools


def _text_of(result: Json) -> str:
    """Binary content is named, not passed on. Structured content follows if it says more."""
    holders = ((block["type"], block.get("resource", block)) for block in result["content"])
    text = "\n".join(
        holder.get("text", f"[{kind} {holder.get('uri', 'left out')}]") for kind, holder in holders
    )
    structured = result["structuredContent"]
    if not text:
        return as_text(structured)
    if as_value(text) == structured or all(_shows(text, leaf) for leaf in _leaves(structured)):
        return text
    return f"{text}\n{as_text(structured)}"


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    elif value is not None:
        yield value


def _shows(text: str, leaf: Any) -> bool:
    """Whether the text holds a value, as it is or as JSON spells it."""
    return as_text(leaf) in text or as_text([leaf])[1:-1] in text or json.dumps(leaf) in text
