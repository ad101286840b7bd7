"""From the tool names on a step to tools that a model can call."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import digest
from evalgate.project.code import ProjectCode
from evalgate.runner.tools.builtin import builtin_tools
from evalgate.runner.tools.functions import python_tool
from evalgate.runner.tools.tool import Tool, ToolboxError, ToolFailure, for_model
from evalgate.runner.tools.variables import filled_server
from evalgate.spec import Config, Step
from evalgate.spec.tools import McpServer
from evalgate.trials import ToolCall, ToolSpec

if TYPE_CHECKING:
    from evalgate.runner.tools.servers import Connection

_LONGEST_NAME = 64  # providers take only short names of letters, digits, _ and -


class Toolbox:
    """The tools of one run. Each MCP server is connected once, when it is first needed."""

    def __init__(
        self,
        config: Config,
        root: Path,
        answers: Iterable[Path] = (),
        code: ProjectCode | None = None,
    ) -> None:
        """File tools do not see `answers`. Python tools run in `code`."""
        self._code = code or ProjectCode(root, config.python)
        self.config = config
        self._answers = {str(path.resolve()).casefold() for path in answers}
        self._root = root
        self._connections: dict[str, Connection] = {}
        self._by_step: dict[tuple[str | None, tuple[str, ...]], dict[str, Tool]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    def check(self, step: Step) -> None:
        """Refuse what can be seen to be wrong without connecting."""
        for name in step.tools:
            if reference := self._mcp_reference(name):
                self._check_access(reference[0], step)
            else:
                self._local_tools(name, step.place)

    async def specs(self, step: Step) -> list[ToolSpec]:
        """Return the descriptions of the tools that a step may call."""
        return [tool.spec for tool in (await self._tools(step)).values()]

    async def run(self, step: Step, call: ToolCall, workspace: Path | None) -> None:
        """Fill in the call's result. The model's mistakes are results too, marked as errors."""
        tools = await self._tools(step)
        arguments = {} if call.arguments is None else call.arguments
        started = time.perf_counter()
        try:
            if call.name not in tools:
                raise ToolFailure(f'There is no tool "{call.name}". {suggest(call.name, tools)}')
            if not isinstance(arguments, dict):
                raise ToolFailure("The arguments must be a JSON object.")
            call.result = for_model(await tools[call.name].run(arguments, workspace))
        except ToolFailure as failure:
            call.result, call.is_error = for_model(str(failure)), True
        finally:
            call.seconds = time.perf_counter() - started
        try:
            self._code.guard.verify()
        except UsageError as error:
            raise ToolboxError(str(error)) from None

    def server(self, name: str, place: str = "") -> McpServer:
        """Return a server's settings, once the variables that it names are known to be set."""
        servers = self.config.mcp_servers
        if name not in servers:
            advice = suggest(name, servers) if servers else ""
            fix = f"{advice} Add one with `evalgate advanced mcp add`.".strip()
            raise UsageError(f'evalgate.yaml has no MCP server "{name}". {fix}', place)
        filled_server(servers[name])
        return servers[name]

    def connection(self, name: str) -> "Connection":
        """Return the connection to an MCP server. All steps share one for each server."""
        from evalgate.runner.tools.servers import Connection

        if name not in self._connections:
            server, guard = filled_server(self.server(name)), self._code.guard
            own = {"command": guard.command(server.argv, self._root)}
            server = server.model_copy(update=own | {"env": guard.environment(server.env)})
            self._connections[name] = Connection(name, server, self._root)
        return self._connections[name]

    def _mcp_reference(self, name: str) -> tuple[str, str] | None:
        """Return the server and the tool, which is empty for all of them."""
        if name == "web_search":
            name = self.config.tools.web_search or name
        server, _, tool = name.removeprefix("mcp:").partition(":")
        return (server, tool) if name.startswith("mcp:") else None

    def _check_access(self, server: str, step: Step) -> None:
        allowed = self.server(server, step.place).allowed_roles
        if allowed and step.role not in allowed:
            role = f'the role "{step.role}"' if step.role else "no role"
            problem = f'step "{step.id}" has {role}, but the MCP server "{server}" is only for'
            fix = "Change the role, or allowed_roles in evalgate.yaml."
            raise UsageError(f"{problem} {', '.join(allowed)}. {fix}", step.place)

    def _local_tools(self, name: str, place: str) -> list[Tool]:
        if name == "web_search":
            return [Tool(ToolSpec(name), _left_to_the_provider)]
        if name.startswith("python:"):
            seconds = self.config.tools.timeout
            return [python_tool(name.removeprefix("python:"), self._code, seconds, place)]
        return builtin_tools(name, self._root, self.config.tools, place, self._answers)

    async def _tools(self, step: Step) -> dict[str, Tool]:
        key = (step.role, step.tools)
        if key not in self._by_step:
            tools = [tool for name in step.tools for tool in await self._resolve(name, step)]
            self._by_step[key] = _by_unique_name(tools)
        return self._by_step[key]

    async def _resolve(self, name: str, step: Step) -> list[Tool]:
        if not (reference := self._mcp_reference(name)):
            return self._local_tools(name, step.place)
        server, wanted = reference
        self._check_access(server, step)
        connection = self.connection(server)
        offered = await connection.tools()
        chosen = [_mcp_tool(connection, spec) for spec in offered if wanted in ("", spec.name)]
        if not chosen:
            advice = suggest(wanted, (spec.name for spec in offered))
            problem = f'the MCP server "{server}" has no tool "{wanted or "at all"}".'
            raise UsageError(f"{problem} {advice}", step.place)
        return [_renamed(chosen[0], name)] if name == "web_search" else chosen


async def _left_to_the_provider(arguments: dict[str, Any], workspace: Path | None) -> str:
    fix = "Name an MCP tool as `tools: {web_search: mcp:SERVER:TOOL}` in evalgate.yaml."
    raise ToolboxError(f"this provider does not run web_search. {fix}")


def _mcp_tool(connection: "Connection", spec: ToolSpec) -> Tool:
    return Tool(spec, lambda arguments, _: connection.call(spec.name, arguments), connection.name)


def _renamed(tool: Tool, name: str) -> Tool:
    return tool._replace(spec=msgspec.structs.replace(tool.spec, name=name))


def _by_unique_name(tools: list[Tool]) -> dict[str, Tool]:
    """A tool keeps its own name, which checks refer to, unless another one has it too."""
    distinct = {(tool.origin, tool.spec.name): tool for tool in tools}
    uses = Counter(name for _, name in distinct)
    named: dict[str, Tool] = {}
    for (origin, own), tool in distinct.items():
        name = f"{origin}__{own}" if origin and uses[own] > 1 else own
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if name in named or len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME - 9]}_{digest([origin, own])[:8]}"
        named[name] = _renamed(tool, name)
    return named
