"""What a run records about its system, and whether that is still the system."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from evalgate.base.files.text import display_path
from evalgate.base.values import digest
from evalgate.models.model import ordered_key
from evalgate.project.code.environment import env_digest
from evalgate.project.fingerprint import edited_after, fingerprint, watch_run
from evalgate.project.folder import Project
from evalgate.runner.plan import Plan
from evalgate.runner.system import System
from evalgate.runner.trace_file import start_of
from evalgate.trials import Request, Run
from evalgate.trials.record import Origin

UNKNOWN = "unknown"  # the documents of an index that does not say where they came from
_MOST_NAMED = 3


@contextmanager
def watch_origin(plan: Plan) -> Iterator[Origin]:
    """Yield a description of a plan's systems for the trace. Run them inside the block."""
    with watch_run(plan.project) if _reads_files(plan) else nullcontext("") as files:
        yield _origin(plan, files)


def _origin(plan: Plan, files: str) -> Origin:
    options, root = plan.options, plan.project.root
    builtin = plan.project.is_builtin(plan.loaded.path)
    return Origin(
        "" if builtin else os.path.relpath(plan.loaded.path, root),
        {system.variant: found for system in plan.systems if (found := settings_of(system))},
        files,
        _documents(plan.systems[0]),
        list(dict.fromkeys(options.models)),
        options.effort,
        options.thinking,
        os.path.relpath(options.cases.resolve(), root) if options.cases else "",
        list(options.columns),
        env_digest(root) if _reads_files(plan) else "",
    )


def differences(run: Run, plan: Plan, at: tuple[Project, str] | None = None) -> Iterator[str]:
    """Yield what a run cannot show to be the same in a plan, beyond the systems' own digests.

    For the plan of a revision, `at` gives the working project and the commit.
    """
    was = run.origin or Origin("")
    if any(was.settings.get(s.variant, "") != settings_of(s) for s in plan.systems):
        yield "a server's address or the order in a schema has changed"
    if was.documents == UNKNOWN:
        yield "its index does not say what it holds (build it again: `evalgate advanced rag index`)"
    elif _documents(plan.systems[0]) not in ("", was.documents):  # a clone may have no index
        yield "the indexed documents have changed"
    if not _reads_files(plan):
        return
    if was.environment != env_digest((at[0] if at else plan.project).root):
        yield "the settings in .env have changed"
    project, commit = at or (plan.project, None)
    now = fingerprint(project, commit, since=run.commit)
    if not (now and was.files):
        fix = " (outside git there are too many: run `git init`, and ignore the rest)"
        yield f"the project's files have no fingerprint{fix if run.origin else ''}"
    elif now != was.files:
        yield f"the project's files have changed{'' if at else _hint(run, plan)}"


def settings_of(system: System) -> str:
    """Digest what a system's own digest cannot see. It is "" where there is nothing to add."""
    found = []
    for prepared in system.prepared_steps:
        step = prepared.step
        request = Request([], schema=step.output_schema, params=step.params or {})
        named = system.config.models.get(step.model or "")
        found += [ordered_key("", request), named.base_url if named else None]
    return digest(found) if any(found) else ""


def _reads_files(plan: Plan) -> bool:
    system = plan.systems[0]
    cases = (case for case in plan.all_cases if case.checks or case.turns)
    checks = [*system.workflow.checks, *(c for s in system.workflow.steps for c in s.checks)]
    checks += (checker.check for case in cases for checker in system.checkers(case))
    return system.record.opaque or any(check.type == "python" for check in checks)


def _documents(system: System) -> str:
    indexes = sorted({step.retrieve.index for step in system.workflow.steps if step.retrieve})
    if not indexes:
        return ""
    from evalgate.runner.rag.retriever import documents_today

    found = [documents_today(system.root, system.config, index) for index in indexes]
    return UNKNOWN if None in found else digest(found) if any(found) else ""


def _hint(run: Run, plan: Plan) -> str:
    edited = edited_after(plan.project, start_of(run.id), since=run.commit)
    if not 0 < len(edited) <= _MOST_NAMED * 3:  # in a fresh clone every file is new
        return ""
    names = ", ".join(map(display_path, edited[:_MOST_NAMED]))
    return f" (look at {names}; list in .gitignore what your code only writes)"
