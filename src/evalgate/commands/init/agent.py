"""`init --agent`: a workflow and a CI file for an agent that already exists."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, repository_of, write_text
from evalgate.base.values import pluralize, shorten
from evalgate.ci.recipe import github_recipe
from evalgate.commands.analyze.next_commands import command
from evalgate.commands.init.conversion import slug
from evalgate.commands.init.first_check import first_check, meaning, snapshot_obstacle
from evalgate.models.providers import PROVIDERS
from evalgate.project.folder import Project
from evalgate.project.revision import main_branch
from evalgate.project.workflows import LoadedWorkflow, named_columns
from evalgate.project.yaml_writer import as_yaml
from evalgate.report.model import Report, Section
from evalgate.report.wording import dollars
from evalgate.runner.active import open_run
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import make_plan
from evalgate.runner.system import Job
from evalgate.spec import Case, Workflow, parse
from evalgate.trials import Call, Trial

# The first file that the project has says how CI installs its dependencies.
_INSTALLS = {
    "uv.lock": "python -m pip install uv && uv sync --locked --project {folder}",
    "requirements.txt": "python -m pip install -r {folder}/requirements.txt",
    "pyproject.toml": "python -m pip install -e {folder}",
}
_NO_CHECK = """\
# Say what is right. For example:
# checks: [{type: judge, rubric: It answers the question.}]
"""


async def init_agent(
    project: Project, agent: str, cases: Path, columns: Sequence[str], observer: Observer
) -> Report:
    """Try the first case and chat, then write the files. None is replaced, or left by a mistake."""
    module, _, function = agent.rpartition(":")
    name = slug(module.removesuffix(".py").replace("/", ".").rpartition(".")[2] or function)
    path = project.root / "workflows" / f"{name}.yaml"
    if existing := project.workflow_files(builtin=False).get(name):
        raise UsageError("this workflow exists. Edit it, or remove it.", display_path(existing))
    found = cases if cases.exists() else project.root / cases
    source: Any = Path(os.path.relpath(found.absolute(), project.root)).as_posix()
    source = {"path": source, **named_columns(columns)} if columns else source
    written: dict[str, Any] = {"steps": [{"id": "agent", "python": agent}], "cases": source}
    loaded = LoadedWorkflow(project, path, parse(Workflow, {"name": name, **written}, "--agent"))
    plan = make_plan(project, loaded, RunOptions())
    system, tried = plan.systems[0], plan.cases[0]
    _require_parts(tried, found)
    # Only a conversation shows whether the agent gets its earlier turns.
    chat = next((case for case in plan.cases if case.history or len(case.turns) > 1), tried)
    plan.cases = [replace(case, checks=()) for case in {c.id: c for c in (tried, chat)}.values()]
    trials: list[Trial] = []
    async with open_run(plan, "step", observer) as run:
        for case in plan.cases:
            await run.execute([Job(system, case, 0)], trials.append)
            if trials[-1].fault:
                problem = f'the agent gave no answer to case "{case.id}", so nothing was written'
                raise UsageError(f"{problem}: {trials[-1].reason}", agent)
    trial = trials[0]
    calls = [c for c in trial.all_calls() if c.purpose == "step" and c.backend != "unseen"]
    check, fails = await first_check(plan.all_cases, tried, trial.output, system.judges.builder)
    is_checked = check or any(case.checks for case in plan.all_cases)
    may_judge = check["type"] == "reference" if check else not is_checked
    if may_judge and calls and calls[0].backend != "anthropic":
        written["judge_model"] = f"{calls[0].backend}:{calls[0].model}"
    text = as_yaml(written | ({"checks": [check]} if check else {}))
    write_text(path, text + ("" if is_checked else _NO_CHECK))
    files = [path, *_write_ci_file(project, name, calls)]
    rows = [*_seen(trial, calls), ["python", project.code.interpreter().path]]
    notes = [meaning(check) + " Change `checks` if that is not what you mean."] if check else []
    if fails:
        notes.append("The answer above does not pass. Look at it before you take a snapshot.")
    if obstacle := snapshot_obstacle(project, name):
        notes.append(obstacle)
    next_words = ("run", name, "--no-gate") if obstacle else ("test", "snapshot", name)
    notes.append("The CI file runs evalgate's action. Its first lines say where it must be.")
    return Report(
        "init",
        f'The workflow "{name}" is written, with {pluralize(len(plan.all_cases), "case")}.',
        workflow=name,
        sections=[
            Section(f"Tried {shorten(tried.id, 40)}", rows=rows),
            Section(rows=[["wrote", display_path(file)] for file in files]),
        ],
        notes=[*notes, *run.notes],
        next=command(project, *next_words),
        totals=run.totals,
        traces=[run.trace],
        data={"written": [os.path.relpath(file, project.root) for file in files], "kept": []},
    )


def _require_parts(case: Case, file: Path) -> None:
    """With no input the agent gets the whole row, where an unknown column may hold the answer."""
    if case.input is None and not (case.turns or case.checks) and case.expected is None:
        names = ", ".join(case.variables)
        flags = "--column input=NAME --column expected=NAME"
        problem = f"no column is known as the input or the expected answer: {names}."
        raise UsageError(f"{problem} Say which they are, with {flags}.", display_path(file))


def _seen(trial: Trial, calls: list[Call]) -> list[list[str]]:
    given = trial.case.variables if trial.case.input is None else trial.case.input
    rows = [["input", shorten(given, 100)], ["answer", shorten(trial.output, 100)]]
    if trial.case.expected is not None:
        rows.append(["expected", shorten(trial.case.expected, 100)])
    attempts = [attempt for step in trial.steps for attempt in step.attempts]
    if unseen := sorted({host for attempt in attempts for host in attempt.unseen}):
        rows.append(["not read", shorten(", ".join(unseen), 100)])
    if not calls:
        lacking = "Cost and tool calls are unknown, and nothing can be replayed."
        return [*rows, ["model calls", f"None was seen. {lacking}"]]
    usage, models = trial.usage, ", ".join(dict.fromkeys(call.model for call in calls))
    tokens = "tokens unknown" if usage.tokens is None else pluralize(usage.tokens, "token")
    cost = "cost unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    tools = [call.name for attempt in attempts for call in attempt.tool_calls]
    prompt = next((call.request.system for call in calls if call.request), "")
    return [
        *rows,
        ["model calls", f"{len(calls):,} to {models}; {tokens}, {cost}"],
        ["tool calls", shorten(", ".join(tools), 100) or "none"],
        ["system prompt", shorten(prompt, 100) or "none"],
    ]


def _write_ci_file(project: Project, name: str, calls: list[Call]) -> list[Path]:
    top = repository_of(project.root) or project.root
    names = (f".github/workflows/{stem}.yml" for stem in ("evalgate", f"evalgate-{name}"))
    if not (path := next((top / file for file in names if not (top / file).exists()), None)):
        return []
    known = {**os.environ, **project.code.variables}
    choices = (p.key_variables for b, p in PROVIDERS.items() if b in {c.backend for c in calls})
    keys = [next((n for n in names if n in known), names[0]) for names in choices if names]
    installs = (
        command.format(folder=shlex.quote(f"./{folder.relative_to(top)}".removesuffix("/.")))
        for folder in (project.root, top)
        for file, command in _INSTALLS.items()
        if (folder / file).is_file()
    )
    root = project.root.relative_to(top).as_posix()
    branch = main_branch(top)
    write_text(path, github_recipe(name, root, keys, branch=branch, install=next(installs, "")))
    return [path]
