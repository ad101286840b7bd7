from contextlib import suppress
from typing import Annotated

import typer

from evalgate.base.errors import UsageError
from evalgate.cli.options import ProjectOptions
from evalgate.cli.shell import open_project

TOKEN_VARIABLE = "EVALGATE_SERVER_TOKEN"
SHORTEST_TOKEN = 16


def serve(
    *,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option("-p", "--port", min=0, max=65535)] = 3000,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that clients call it by.")
    ] = None,
    concurrency: Annotated[
        int, typer.Option("-j", "--concurrency", min=1, help="Runs at once.")
    ] = 8,
    queue: Annotated[int, typer.Option(min=0, help="Runs that may wait.")] = 256,
    max_budget_usd: Annotated[float | None, typer.Option(min=0, help="For each run.")] = None,
    where: ProjectOptions,
) -> None:
    """Run workflows over HTTP.

    If EVALGATE_SERVER_TOKEN is set, every request must send it as a bearer token.
    """
    import os
    import socket
    import sys

    import uvicorn

    from evalgate.cli.server.app import build_app
    from evalgate.cli.server.guard import is_loopback
    from evalgate.cli.server.queue import RunQueue

    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if (token or not is_loopback(host)) and len(token) < SHORTEST_TOKEN:
        fix = f"Set {TOKEN_VARIABLE} to at least {SHORTEST_TOKEN} random characters."
        raise UsageError(f"serving on {host} needs a bearer token. {fix}")
    project = open_project(where)
    _ = project.config  # a broken one is refused now
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise UsageError(f"cannot listen: {error.strerror}. Try another --port.") from None
    runs = RunQueue(project, concurrency, queue, max_budget_usd)
    app = build_app(project, runs, token or None, [host, *(allow_host or ())])
    name = f"[{host}]" if ":" in host else host
    typer.echo(f"Serving on http://{name}:{listener.getsockname()[1]}", err=True)
    config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
    # After each read or write, the server waits this long for a busy run's thread to give way.
    sys.setswitchinterval(0.0002)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
