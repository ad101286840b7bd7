"""The verb `doctor`: every problem of a project at once, with no paid call."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal

from evalgate.base.errors import EvalgateError, UsageError
from evalgate.base.values import pluralize
from evalgate.commands.run.report import check_rules
from evalgate.models import Caller, CallError, Model, describe_model, resolve_model, retirement
from evalgate.models.support import require_settings
from evalgate.project.code.functions import is_built_in
from evalgate.project.folder import Project
from evalgate.project.generated import load_generated
from evalgate.project.rules import own_rules, read_rules
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.report.model import Outcome, Report, Section
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.runner.rag import Retriever
from evalgate.runner.services import check_variables, request_for
from evalgate.runner.system import System
from evalgate.runner.system_choice import build_systems
from evalgate.runner.tools import Toolbox, ToolboxError
from evalgate.spec import DEFAULT_VARIANT, Case, Config, Step
from evalgate.trials.record import OWN_CODE_KINDS

RETIREMENT_NOTICE = timedelta(days=90)
Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Diagnostic:
    """One thing that `doctor` looked at, and what it found."""

    level: Level
    subject: str
    message: str


async def examine(project: Project, *, offline: bool) -> Report:
    """With `offline`, nothing is connected to, and a missing key is only a warning."""
    examination = _Examination(project, offline)
    await examination.everything()
    findings = list(examination.findings)
    problems, warnings = (
        sum(f.level == level for f in findings) for level in ("problem", "warning")
    )
    return Report(
        "doctor",
        f"{pluralize(problems, 'problem')}, {pluralize(warnings, 'warning')}",
        sections=[Section(rows=[[f.level, f.subject, f.message] for f in findings])],
        outcomes=[
            Outcome("doctor", f.subject, "failed" if f.level == "problem" else "passed", f.message)
            for f in findings
        ],
        data={"ok": not problems, "findings": findings},
        misconfigured=bool(problems),
    )


class _Examination:
    def __init__(self, project: Project, offline: bool) -> None:
        self.project, self.offline = project, offline
        self.findings: dict[Diagnostic, None] = {}
        self.models: dict[str, Model] = {}

    def say(self, level: Level, subject: str, message: str) -> None:
        self.findings[Diagnostic(level, subject, message)] = None

    @contextmanager
    def checking(self, subject: str, level: Level = "problem") -> Iterator[None]:
        try:
            yield
        except (EvalgateError, ToolboxError) as error:
            self.say(level, subject, str(error))
        except CallError as error:
            self.say(level, subject, error.fault.message)

    @property
    def access(self) -> Level:
        """A fork's pull request gets no secrets, and its files can still be checked."""
        return "warning" if self.offline else "problem"

    async def everything(self) -> None:
        project = self.project
        try:
            config = project.config
        except UsageError as error:
            self.say("problem", "config", str(error))
            config = project.config = Config()
        for path in sorted(project.rules_dir.glob("*.y*ml")):
            with self.checking("rules"):
                read_rules(path)
        files = project.workflow_files(builtin=False)
        async with Toolbox(config, project.root, code=project.code) as toolbox:
            for name, path in files.items():
                with self.checking(name):
                    await self.workflow(name, load_workflow(project, str(path)), toolbox)
            for name in config.mcp_servers:
                with self.checking(f"mcp:{name}", self.access):
                    toolbox.server(name)
                    if not self.offline:
                        tools = await toolbox.connection(name).tools()
                        self.say("ok", f"mcp:{name}", pluralize(len(tools), "tool"))
        if not files:
            self.say(self.no_workflows, "workflows", "there are none. Start with `evalgate init`.")
            with self.checking("model"):
                await self.model(resolve_model(config.model, config), "warning")
        for model in self.models.values():
            await self.model(model, self.access)

    @property
    def no_workflows(self) -> Level:
        return "problem" if self.offline else "warning"  # in CI, that is a wrong folder

    async def workflow(self, name: str, loaded: LoadedWorkflow, toolbox: Toolbox) -> None:
        workflow, before = loaded.workflow, len(self.findings)
        cases: list[Case] = []
        if workflow.cases is None:
            self.say("warning", name, "it has no cases, so it runs only with -i or --cases.")
        else:
            with self.checking(name):
                cases = loaded.load_cases()
        for step in workflow.steps:
            with self.checking(name):
                alone = workflow.model_copy(update={"steps": (step,)})
                replace(loaded, workflow=alone).prompts()
            with self.checking(name):
                toolbox.check(step)
        with self.checking(name):
            load_generated(self.project, workflow)
        with self.checking(name):
            check_rules(own_rules(self.project, workflow.name, loaded).rules, workflow, cases)
        with self.checking(name):
            if workflow.recording:
                loaded.find_file(workflow.recording, workflow.place)
        for variant in dict.fromkeys([DEFAULT_VARIANT, *workflow.variants]):
            options = RunOptions(variants=[variant])
            with self.checking(name):
                (system,) = build_systems(loaded, options)
                await self.system(name, system, cases, toolbox)
                if cases:
                    make_plan(self.project, replace(loaded, cases=cases), options).require_checks()
        if not any(f.level == "problem" for f in list(self.findings)[before:]):
            sizes = f"{pluralize(len(workflow.steps), 'step')}, {pluralize(len(cases), 'case')}"
            self.say("ok", name, sizes + (", replayed from a recording" * bool(workflow.recording)))

    async def system(self, name: str, system: System, cases: list[Case], toolbox: Toolbox) -> None:
        judged = {m for case in cases or [Case()] for c in system.checkers(case) for m in c.models}
        live = [system.judge_model(judge) for judge in judged]
        for prepared in system.prepared_steps:
            step = prepared.step
            with self.checking(name, self.access):
                check_variables(step, self.project)
            with self.checking(name, self.access):
                if step.retrieve:
                    Retriever(self.project.root, toolbox).check(step.retrieve.index, step.place)
            with self.checking(name):
                self.own_code(name, step)
            with self.checking(name):
                tools = [] if self.offline else await toolbox.specs(step)
                if prepared.model:
                    live.append(prepared.model)
                    require_settings(prepared.model, request_for(step, tools))
        if not system.workflow.recording:
            self.models |= {model.name: model for model in live}

    def own_code(self, name: str, step: Step) -> None:
        """Say which Python a step runs under, and whether its model calls will be seen."""
        if step.kind not in OWN_CODE_KINDS or is_built_in(step.python or ""):
            return
        found = {}
        if step.python:
            code = self.project.code
            found = code.load("environment", step.python, step.place, step.timeout)
            python, source = code.interpreter()
            self.say("ok", "python", f"{python} ({found['version']}), which is {source}")
        level, text = _visibility(step, found.get("watched", []), found.get("unwatched", []))
        self.say(level, name, f'step "{step.id}": {text}')

    async def model(self, model: Model, level: Level) -> None:
        retires = retirement(model)
        with self.checking(model.name, level):
            Caller().check(model)
            found = None if self.offline else await describe_model(model)
            retires = found.retires if found and found.retires else retires
            asked = "" if found else "; not asked whether it serves it"
            self.say("ok", model.name, f"{model.id} through {model.backend}{asked}")
        if retires and retires <= date.today():
            self.say("problem", model.name, f"it retired on {retires}. Choose another model.")
        elif retires and retires <= date.today() + RETIREMENT_NOTICE:
            self.say("warning", model.name, f"it retires on {retires}. Test another with -m.")


def _visibility(step: Step, watched: list[str], unwatched: list[str]) -> tuple[Level, str]:
    if step.http or not step.capture:
        why = "they are made behind the endpoint" if step.http else "it has `capture: false`"
        return "ok", f"its model calls will not be seen, as {why}."
    if step.command:
        names = "ANTHROPIC_BASE_URL, OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL"
        return "ok", f"its model calls will be seen if it is Python or Node, or reads {names}."
    missed = f" Those through {' or '.join(unwatched)} will not." * bool(unwatched)
    if watched:
        return "ok", f"its model calls through {' or '.join(watched)} will be seen.{missed}"
    clients = "httpx, httpx2, aiohttp or requests"
    text = f"it has not imported {clients} yet, and only calls through those will be seen."
    return "warning" if unwatched else "ok", text + missed
