"""`evalgate advanced mcp`."""

import shlex
from typing import Annotated

from typer import Argument, Option

from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import drive, finish, open_project


def list_servers(
    tools: Annotated[bool, Option("--tools", help="Connect, and list each one's tools.")] = False,
    *,
    where: ProjectOptions,
    output: OutputOptions,
) -> None:
    """List the MCP servers in evalgate.yaml."""
    from evalgate.commands import mcp as mcp_servers

    project = open_project(where)
    if tools:
        finish(drive(lambda _: mcp_servers.list_tools(project), output), output)
    finish(mcp_servers.list_servers(project), output)


def add(
    name: Annotated[str, Argument(help="What steps call it, as in mcp:NAME.")],
    command: Annotated[
        list[str] | None, Argument(help="After --, the command that starts it.")
    ] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Its address.")] = None,
    transport: Annotated[
        str | None, Option(metavar="KIND", help="sse, for a server that predates streamable HTTP.")
    ] = None,
    env: Annotated[
        list[str] | None, Option(metavar="NAME", help="A variable that it may see; repeatable.")
    ] = None,
    header: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="As in 'Authorization: Bearer ${TOKEN}'; repeatable."),
    ] = None,
    role: Annotated[
        list[str] | None, Option("--role", metavar="ROLE", help="Only for this role; repeatable.")
    ] = None,
    *,
    where: ProjectOptions,
    output: OutputOptions,
) -> None:
    """Add an MCP server to evalgate.yaml. Secrets are named, never stored."""
    from evalgate.commands.mcp import add_server

    words = command or []
    report = add_server(
        open_project(where),
        name,
        command=words[0] if len(words) == 1 else shlex.join(words),
        url=url,
        transport=transport,
        env=env or (),
        headers=header or (),
        roles=role or (),
    )
    finish(report, output)


def remove(
    name: Annotated[str, Argument(help="The server's name.")],
    *,
    where: ProjectOptions,
    output: OutputOptions,
) -> None:
    """Remove an MCP server from evalgate.yaml."""
    from evalgate.commands.mcp import remove_server

    finish(remove_server(open_project(where), name), output)
