"""The routes."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from evalgate.base.errors import EvalgateError, suggest
from evalgate.base.redaction import redact_json
from evalgate.base.values import shorten, to_json
from evalgate.cli.server.guard import RequestGuard
from evalgate.cli.server.queue import QueueFullError, RunQueue
from evalgate.cli.server.runs import describe_run, newest_run_ids
from evalgate.commands.run.dry_run import dry_run_report
from evalgate.models.model import ALIASES
from evalgate.project.folder import Project
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan

BODY_LIMIT = 1024 * 1024
LISTED_RUNS = 200


class Posted(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    """The body of `POST /run`."""

    workflow: str
    input: str
    model: str | None = None
    dry_run: bool = False


def build_app(
    project: Project, queue: RunQueue, token: str | None = None, hosts: Collection[str] = ()
) -> Starlette:
    """Return the ASGI app. It closes the queue when it shuts down."""
    api = _Api(project, queue)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(queue.close)

    return Starlette(
        routes=[
            Route("/health", api.health),
            Route("/workflows", api.workflows),
            Route("/run", api.post_run, methods=["POST"]),
            Route("/runs", api.runs),
            Route("/runs/{id}", api.run),
            Route("/runs/{id}/cancel", api.cancel, methods=["POST"]),
        ],
        middleware=[Middleware(RequestGuard, token, hosts)],
        exception_handlers=dict.fromkeys((HTTPException, EvalgateError, OSError), _refusal),
        lifespan=lifespan,
    )


class _Api:
    def __init__(self, project: Project, queue: RunQueue) -> None:
        self._project, self._queue = project, queue
        self._version, self._started = version("evalgate-toolkit"), time.monotonic()
        # One thread reads files, so that a burst of requests leaves /health its share of time.
        self._disk = ThreadPoolExecutor(1)

    async def _off_loop(self, work: Callable[[], Any]) -> Any:
        return await asyncio.wrap_future(self._disk.submit(work))

    async def health(self, _: Request) -> Response:
        uptime = round(time.monotonic() - self._started, 1)
        return _json({"status": "ok", "version": self._version, "uptime": uptime})

    async def workflows(self, _: Request) -> Response:
        return _json({"workflows": list(await self._off_loop(self._project.workflow_files))})

    async def post_run(self, request: Request) -> Response:
        posted = await _posted(request)
        response: Response = await self._off_loop(lambda: self._accept(posted))
        return response

    def _accept(self, posted: Posted) -> Response:
        files = self._project.workflow_files()
        if posted.workflow not in files:
            name = shorten(posted.workflow)
            raise HTTPException(400, f'there is no workflow "{name}". {suggest(name, files)}')
        model, offered = posted.model, [*ALIASES, *self._project.config.models]
        if model and model not in offered and not re.fullmatch(r"claude-[a-z0-9-]{1,60}", model):
            raise HTTPException(
                400, f"the model must be a Claude id, or one of: {', '.join(offered)}."
            )
        path = files[posted.workflow]
        if posted.dry_run:
            options = RunOptions(posted.input, models=[model] if model else [])
            with self._project as project:
                plan = dry_run_report(make_plan(project, str(path), options))
            return _json(
                {"runId": None, "status": "completed", "message": plan.headline, **plan.data}
            )
        try:
            run_id = self._queue.submit(posted.workflow, path, posted.input, model)
        except QueueFullError:
            raise HTTPException(
                429, "the queue is full. Try again.", {"retry-after": "1"}
            ) from None
        return _json({"runId": run_id, "status": "running", "message": f"Poll /runs/{run_id}"}, 202)

    async def runs(self, _: Request) -> Response:
        def listed() -> list[Any]:
            traces = self._project.traces_dir
            ids = newest_run_ids(traces, LISTED_RUNS)
            return [run for i in ids if (run := describe_run(i, traces, self._queue, whole=False))]

        return _json({"runs": await self._off_loop(listed)})

    async def run(self, request: Request) -> Response:
        run_id, traces = request.path_params["id"], self._project.traces_dir
        run = await self._off_loop(lambda: describe_run(run_id, traces, self._queue, whole=True))
        if run is None:
            raise HTTPException(404, "there is no such run. GET /runs lists them.")
        return _json(run)

    async def cancel(self, request: Request) -> Response:
        cancelled = self._queue.cancel(request.path_params["id"])
        response = await self.run(request)
        if not cancelled:
            raise HTTPException(409, "the run has already ended.")
        return response


async def _posted(request: Request) -> Posted:
    if (
        request.headers.get("content-type", "").partition(";")[0].strip().lower()
        != "application/json"
    ):
        raise HTTPException(415, "send JSON, with Content-Type: application/json.")
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > BODY_LIMIT:
            raise HTTPException(413, f"the body is over the limit of {BODY_LIMIT:,} bytes.")
    try:
        posted = msgspec.json.decode(body, type=Posted)
    except (msgspec.DecodeError, UnicodeError) as error:
        shape = '{"workflow": NAME, "input": TEXT}'
        raise HTTPException(400, f"{shorten(str(error), 200)}. Send {shape}.") from None
    if not posted.input.strip():
        raise HTTPException(400, '"input" is empty. Send some text.')
    return posted


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(redact_json(to_json(content)), status, headers, "application/json")


async def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, error.headers)
    return _json({"error": str(error)}, 400 if isinstance(error, EvalgateError) else 503)
