"""What the trials of a run share: connections, and users' class steps."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evalgate.base.errors import UsageError, describe_error
from evalgate.base.processes import narrow_environment
from evalgate.base.threads import call_off_loop
from evalgate.models import Caller, RunStopped
from evalgate.runner.observer import Observer
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.system import System
from evalgate.spec import Config, Step
from evalgate.trials import Request, ToolSpec

if TYPE_CHECKING:
    import httpx2

    from evalgate.runner.rag import Retriever
    from evalgate.runner.tools import Toolbox


class Services:
    """Opens only what the workflow uses. Enter, prepare and leave it in one task."""

    def __init__(
        self,
        caller: Caller,
        observer: Observer,
        config: Config,
        root: Path,
        answers: Iterable[Path],
        *,
        batched: bool = False,
    ) -> None:
        self.caller, self.observer, self.batched = caller, observer, batched
        self._config, self._root, self._answers = config, root, answers
        self._exits = AsyncExitStack()
        self._toolbox: Toolbox | None = None
        self._prepared: set[PreparedStep] = set()
        self.stopped: RunStopped | None = None  # once set, no more trials start
        self.tools: dict[PreparedStep, list[ToolSpec]] = {}
        self.functions: dict[PreparedStep, Callable[..., Any]] = {}

    async def __aenter__(self) -> Self:
        await self._exits.enter_async_context(self.caller)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    @property
    def toolbox(self) -> "Toolbox":
        assert self._toolbox is not None
        return self._toolbox

    @cached_property
    def retriever(self) -> "Retriever":
        from evalgate.runner.rag import Retriever

        retriever = Retriever(self._root, self.toolbox)
        self._exits.callback(retriever.close)
        return retriever

    @cached_property
    def http(self) -> "httpx2.AsyncClient":
        from http.cookiejar import CookieJar, DefaultCookiePolicy

        import httpx2

        # A cookie would carry one case's conversation into the next.
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        limits = httpx2.Limits(max_connections=None)
        client = httpx2.AsyncClient(timeout=None, cookies=no_cookies, limits=limits)
        self._exits.push_async_callback(client.aclose)
        return client

    async def prepare(self, systems: Iterable[System]) -> None:
        """Find whatever would stop these systems, before any of them spends money."""
        for prepared in (prepared for system in systems for prepared in system.prepared_steps):
            if prepared not in self._prepared:
                await self.prepare_step(prepared)

    async def prepare_step(self, prepared: PreparedStep) -> None:
        self._prepared.add(prepared)
        step = prepared.step
        if (step.tools or step.retrieve) and self._toolbox is None:
            from evalgate.runner.tools import Toolbox

            toolbox = Toolbox(self._config, self._root, self._answers)
            self._toolbox = await self._exits.enter_async_context(toolbox)
        if step.tools:
            self.toolbox.check(step)
            self.tools[prepared] = await self.toolbox.specs(step)
        if prepared.model:
            self.caller.check(prepared.model, request_for(step, self.tools.get(prepared, [])))
        if step.retrieve:
            self.retriever.check(step.retrieve.index, step.place)
        check_variables(step)
        if prepared.function:
            self.functions[prepared] = await self._started(prepared.function, step.place)

    async def _started(self, function: Callable[..., Any], place: str) -> Callable[..., Any]:
        if not inspect.isclass(function):
            return function
        try:
            adapter: Any = function()
            if hasattr(adapter, "setup"):
                await call_off_loop(adapter.setup)
        except (Exception, SystemExit) as error:
            problem = f"{function.__name__} could not be set up: {describe_error(error)}"
            raise UsageError(problem, place) from None
        if hasattr(adapter, "teardown"):
            self._exits.push_async_callback(self._tear_down, adapter)
        run: Callable[..., Any] = adapter.run
        return run

    async def _tear_down(self, adapter: Any) -> None:
        try:
            await call_off_loop(adapter.teardown)
        except (Exception, SystemExit) as error:  # the trials are finished, and stand
            self.observer.note(f"{type(adapter).__name__}.teardown: {describe_error(error)}")


def request_for(step: Step, tools: list[ToolSpec], system_prompt: str = "") -> Request:
    """Return a model step's request, with no messages yet."""
    return Request(
        messages=[],
        system=system_prompt,
        tools=tools,
        max_tokens=step.max_tokens,
        effort=step.effort,
        thinking=step.thinking,
        stop=list(step.stop or ()),
        schema=step.output_schema,
        params=step.params or {},
    )


def check_variables(step: Step) -> None:
    """Refuse a step that names an environment variable which is not set."""
    narrow_environment(step.env, step.place)
    if step.http:
        from evalgate.runner.steps.http import target

        target(step.http)
