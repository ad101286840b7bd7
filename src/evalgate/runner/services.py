"""What the trials of a run share: connections, and users' class steps."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from evalgate.base.errors import UsageError
from evalgate.base.processes import narrow_environment
from evalgate.models import Caller, RunStopped
from evalgate.project.code import CodeFailure, StepCall
from evalgate.project.folder import Project
from evalgate.runner.observer import Observer
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.shared_verdicts import SharedVerdicts
from evalgate.runner.system import System
from evalgate.runner.unmendable import Unmendable
from evalgate.spec import Step
from evalgate.trials import Request, ToolSpec

if TYPE_CHECKING:
    import httpx2

    from evalgate.runner.capture.shared import Capture
    from evalgate.runner.rag import Retriever
    from evalgate.runner.tools import Toolbox


class Services:
    """Opens only what the workflow uses. Enter, prepare and leave it in one task."""

    def __init__(
        self,
        caller: Caller,
        observer: Observer,
        project: Project,
        answers: Iterable[Path],
        *,
        batched: bool = False,
    ) -> None:
        self.caller, self.observer, self.batched = caller, observer, batched
        self._project, self._answers = project, answers
        self._exits = AsyncExitStack()
        self._toolbox: Toolbox | None = None
        self.unmendable = Unmendable()
        self._prepared: set[PreparedStep] = set()
        self.stopped: RunStopped | None = None  # once set, no more trials start
        self.verdicts = SharedVerdicts()
        self.tools: dict[PreparedStep, list[ToolSpec]] = {}
        self.functions: dict[PreparedStep, Callable[[StepCall], Awaitable[dict[str, Any]]]] = {}
        self.settings_read: dict[str, set[str]] = {}  # by variant, once a Python step has answered

    async def __aenter__(self) -> Self:
        await self._exits.enter_async_context(self.caller)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    @property
    def toolbox(self) -> "Toolbox":
        """The run's tools. There are none until a step that needs them has been prepared."""
        assert self._toolbox is not None
        return self._toolbox

    @cached_property
    def capture(self) -> "Capture":
        """What the steps that run users' code share."""
        from evalgate.runner.capture.shared import Capture

        return Capture(self.caller, self.observer, self._exits)

    @cached_property
    def retriever(self) -> "Retriever":
        """The run's retriever, opened at first use."""
        from evalgate.runner.rag import Retriever

        retriever = Retriever(self._project.root, self.toolbox)
        if today := self._project.today:
            retriever.copy_indexes(today.root)
        self._exits.callback(retriever.close)
        return retriever

    @cached_property
    def http(self) -> "httpx2.AsyncClient":
        """The client that HTTP steps share. It keeps no cookies."""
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
        """Open what a step needs, so that a wrong setting is refused before any trial."""
        self._prepared.add(prepared)
        step = prepared.step
        if (step.tools or step.retrieve) and self._toolbox is None:
            from evalgate.runner.tools import Toolbox

            project = self._project
            toolbox = Toolbox(project.config, project.root, self._answers, project.code)
            self._toolbox = await self._exits.enter_async_context(toolbox)
        if step.tools:
            self.toolbox.check(step)
            self.tools[prepared] = await self.toolbox.specs(step)
        if prepared.model:
            self.caller.check(prepared.model, request_for(step, self.tools.get(prepared, [])))
        if step.retrieve:
            self.retriever.check(step.retrieve.index, step.place)
        check_variables(step, self._project)
        if prepared.function:
            started = prepared.function.started(self.observer.note)
            try:
                self.functions[prepared] = await self._exits.enter_async_context(started)
            except CodeFailure as failure:
                raise UsageError(str(failure), step.place) from None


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


def step_environment(step: Step, project: Project) -> dict[str, str]:
    """Return what a command sees: a few basics, the project's .env, and what the step lists."""
    named = (name for name in step.env if name not in project.code.variables)
    return project.code.child_environment(narrow_environment(named, step.place))


def check_variables(step: Step, project: Project) -> None:
    """Refuse a step that names an environment variable which is not set."""
    if step.env:
        step_environment(step, project)
    if step.http:
        from evalgate.runner.steps.http import target

        target(step.http)
