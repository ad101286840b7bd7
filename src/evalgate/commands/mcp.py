"""Lists, adds and removes the MCP servers in `evalgate.yaml`."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from typing import Any

from evalgate.base.errors import EvalgateError, UsageError, suggest
from evalgate.base.redaction import redact_known
from evalgate.base.values import pluralize, shorten
from evalgate.base.variables import REFERENCE
from evalgate.project.config import load_config
from evalgate.project.config_edit import set_key
from evalgate.project.folder import Project
from evalgate.report.model import Report, Section
from evalgate.runner.tools import Toolbox
from evalgate.spec import parse
from evalgate.spec.tools import McpServer

_QUOTED = "in single quotes so that your shell leaves it alone"
_NAME = r"(?:key|token|secret|password|passwd|pwd|credentials?|auth|authorization|cookie|sig)"
_SCHEME = r"(?:bearer|basic|token)"
_SIGNS = re.compile(
    rf"""
    -{_NAME}\ (?![-\0])\S | -(?:api|access|auth){_NAME}\ (?![-\0])\S      # --api-key VALUE
    | {_NAME}"?(?:=|:\ |:(?={_SCHEME})|":\ ?)"?(?!{_SCHEME}\ \0)[^\0\s&"]  # ?token=VALUE
    | -(?:key|token):[^\0\s]                                               # X-Api-Key:VALUE
    | \bbearer\ (?!\0)\S
    | ://[^/\s:@]*:[^/\s@\0]+@                                             # user:password@host
    | (?<![\w-])(?:sk-|sk_|pcsk_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[\w-]{{16}}
    | (?<![@\#a-z0-9])(?<!sha256:)(?=[a-z]*[0-9])[a-z0-9]{{32}}            # but not a pinned commit
    """,
    re.IGNORECASE | re.VERBOSE,
)


def list_servers(project: Project) -> Report:
    """Report the configured MCP servers, without starting any."""
    servers = [_summary(*entry) for entry in load_config(project.root).mcp_servers.items()]
    if not servers:
        following = "evalgate advanced mcp add NAME -- COMMAND"
        return Report("mcp", "no MCP servers", next=following, data={"servers": []})
    rows = [
        [s["name"], s["transport"], s["address"], ", ".join(s["allowed_roles"]) or "all"]
        for s in servers
    ]
    table = Section(columns=["name", "transport", "address", "roles"], rows=rows)
    headline = pluralize(len(servers), "MCP server")
    return Report("mcp", headline, sections=[table], data={"servers": servers})


async def list_tools(project: Project) -> Report:
    """List the servers, and connect to each to ask for its tools."""
    report = list_servers(project)
    async with Toolbox(load_config(project.root), project.root) as toolbox:

        async def section(server: dict[str, Any]) -> Section:
            name = server["name"]
            try:
                tools = await toolbox.connection(name).tools()
            except EvalgateError as error:
                server["error"], report.verdict = str(error), "inconclusive"
                return Section(name, text=str(error))
            server["tools"] = [tool.name for tool in tools]
            return Section(
                name, rows=[[f"mcp:{name}:{t.name}", shorten(t.description)] for t in tools]
            )

        report.sections += await asyncio.gather(*map(section, report.data["servers"]))
    return report


def add_server(
    project: Project,
    name: str,
    *,
    command: str | None = None,
    url: str | None = None,
    transport: str | None = None,
    env: Sequence[str] = (),
    headers: Sequence[str] = (),
    roles: Sequence[str] = (),
) -> Report:
    """No refusal repeats what was typed, since that may be a secret."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        raise UsageError("a server's name is made of up to 40 letters, digits, - and _.")
    if name in load_config(project.root).mcp_servers:
        fix = f"Remove it first with `evalgate advanced mcp remove {name}`."
        raise UsageError(f'there is already an MCP server "{name}". {fix}')
    given = {"command": command, "url": url, "transport": transport, "env": _variables(env)}
    given |= {"headers": dict(map(_header, headers)), "allowed_roles": list(roles)}
    settings = {key: value for key, value in given.items() if value}
    server = parse(McpServer, settings)
    if _address_holds_secret(server):
        fix = f"Keep it in a variable, and write ${{NAME}} in its place, {_QUOTED}."
        raise UsageError(f"the {'URL' if url else 'command'} seems to hold a secret. {fix}")
    set_key(project.root, ["mcp_servers", name], settings)
    return Report(
        "mcp",
        f'added "{name}" to evalgate.yaml; a step uses it with tools: [mcp:{name}]',
        next="evalgate advanced mcp list --tools",
        data={"servers": [_summary(name, server)]},
    )


def remove_server(project: Project, name: str) -> Report:
    """Take a server out of evalgate.yaml. An unknown name raises `UsageError`."""
    servers = load_config(project.root).mcp_servers
    if name not in servers:
        raise UsageError(f'there is no MCP server "{name}". {suggest(name, servers)}')
    set_key(project.root, ["mcp_servers", name], None)
    return Report("mcp", f'removed "{name}" from evalgate.yaml', data={"removed": name})


def _summary(name: str, server: McpServer) -> dict[str, Any]:
    address = server.url or shlex.join(server.argv)
    return {
        "name": name,
        "transport": server.transport or ("http" if server.url else "stdio"),
        "address": "(not shown: it holds a secret)" if _address_holds_secret(server) else address,
        "env": list(server.env),
        "headers": list(server.headers),
        "allowed_roles": list(server.allowed_roles),
    }


def _variables(given: Sequence[str]) -> Any:
    pairs = [item.partition("=") for item in given]
    # A name in capitals is unlikely to be the value that a shell put in place of $NAME.
    named = all(re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name) for name, _, _ in pairs)
    if not named or not all(_is_reference(value) for _, equals, value in pairs if equals):
        fix = f"Export the variable, and pass --env NAME; or NAME=${{OTHER}}, {_QUOTED}."
        raise UsageError(f"--env takes a variable's name, never its value. {fix}")
    if any(equals for _, equals, _ in pairs):
        return {name: value or f"${{{name}}}" for name, _, value in pairs}
    return list(given)


def _header(given: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in given.partition(":"))
    if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and _is_reference(value)):
        fix = f"Write it as 'Authorization: Bearer ${{NAME}}', {_QUOTED}."
        raise UsageError(f"--header takes its value from a variable. {fix}")
    return name, value


def _address_holds_secret(server: McpServer) -> bool:
    """Whether a server's URL or command seems to hold a secret itself, not a variable's name."""
    address = REFERENCE.sub("\0", server.url or " ".join(server.argv))
    return redact_known(address) != address or bool(_SIGNS.search(address))


def _is_reference(value: str) -> bool:
    """Tell whether a header's or variable's value is ${NAME}, with at most a scheme before it."""
    return bool(re.fullmatch(rf"(?:[A-Za-z-]{{1,10}} )?{REFERENCE.pattern}", value))
