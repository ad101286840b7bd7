"""What each command does before and after its verb."""

import os
import stat
import sys
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

import typer

from evalgate.base.errors import EvalgateError
from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.streams import divert_prints, emit, holds_trials, stdout

if TYPE_CHECKING:
    from evalgate.project.folder import Project
    from evalgate.report.model import Report
    from evalgate.runner.observer import Observer

T = TypeVar("T")


class Attached(Protocol):
    """Takes the terminal's place at both ends of a command."""

    def drive(self, verb: Callable[["Observer"], Coroutine[Any, Any, T]]) -> T:
        """Run a verb to its end with an observer of its own, and return its result."""

    def show(self, report: "Report", output: OutputOptions) -> None:
        """Take the report in place of printing it."""


attached: ContextVar[Attached | None] = ContextVar("attached", default=None)
command_exits: ContextVar[ExitStack | None] = ContextVar("command_exits", default=None)
_given_root: ContextVar[Path | None] = ContextVar("given_root", default=None)


def open_project(where: ProjectOptions) -> "Project":
    """Return the project that the flags name. Raises UsageError for a missing folder."""
    from evalgate.project.folder import Project

    project = Project(where.root, where.workflows_dir, where.prompts_dir)
    if not (exits := command_exits.get()):
        return project
    exits.callback(_given_root.reset, _given_root.set(project.root if where.root else None))
    if where.root:
        exits.enter_context(_naming_root(project.root))
    return exits.enter_context(project)


@contextmanager
def _naming_root(root: Path) -> Iterator[None]:
    """The commands that an error's message quotes need the same `--root`."""
    try:
        yield
    except EvalgateError as error:
        from evalgate.commands.analyze.next_commands import with_root_in

        error.args = (with_root_in(str(error), root),)
        raise


def drive(verb: Callable[["Observer"], Coroutine[Any, Any, T]], output: OutputOptions) -> T:
    """Run a verb with its progress on stderr. Afterwards, write to stdout with `emit`."""
    from evalgate.cli.progress import TerminalObserver
    from evalgate.cli.signals import run_until_signal

    if other := attached.get():
        return other.drive(verb)
    divert_prints()
    with TerminalObserver(quiet=output.quiet) as observer:
        return run_until_signal(verb(observer))


def finish(report: "Report", output: OutputOptions) -> NoReturn:
    """Show the report, write its files, and exit with its verdict."""
    if root := _given_root.get():
        from evalgate.commands.analyze.next_commands import with_root, with_root_in

        report.next = with_root(report.next, root)
        for step in report.alternatives:
            step.command = with_root(step.command, root)
        report.notes = [with_root_in(note, root) for note in report.notes]
        for section in report.sections:
            section.text = with_root_in(section.text, root)
    other = attached.get()
    (other.show if other else _print)(report, output)
    publish(report, output.reports)
    raise typer.Exit(report.exit_code)


def _print(report: "Report", output: OutputOptions) -> None:
    piped_trials = holds_trials()
    if output.json and not piped_trials:
        emit(report.to_json())
    elif output.json:
        print(report.to_json(), file=sys.stderr)
    else:
        if report.answer and not piped_trials:
            emit(_answer(report.answer))
        if not output.quiet or report.exit_code:
            _show(report, on_stderr=output.quiet or piped_trials or report.answer is not None)


def publish(report: "Report", paths: Sequence[Path]) -> None:
    """Write the report's files and, on GitHub Actions, its summary and annotations."""
    from evalgate.report.files import write_reports

    write_reports(report, paths)
    if os.environ.get("GITHUB_ACTIONS") == "true" and (report.verdict or report.exit_code):
        from evalgate.report import github

        for line in github.annotations(report):
            print(line, file=sys.stderr)
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            github.append_summary(report, Path(summary))


def _show(report: "Report", *, on_stderr: bool) -> None:
    from evalgate.report.terminal import render

    if on_stderr:
        print(render(report, sys.stderr), file=sys.stderr)
    else:
        emit(render(report, stdout()), utf8=False)


def _answer(text: str) -> str:
    """An answer is data and stays exact, unless a terminal or a CI log would act on it."""
    from evalgate.base.redaction import redact
    from evalgate.report.safe_text import for_terminal

    stream = stdout()
    logged = "GITHUB_ACTIONS" in os.environ and not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return for_terminal(text) if stream.isatty() or logged else redact(text)
