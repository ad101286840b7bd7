"""Turns whatever ends a command early into one message and an exit code."""

import logging
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import typer

from evalgate.base.errors import EvalgateError, InconclusiveError, UsageError, first_error
from evalgate.cli.shell import command_exits, publish
from evalgate.cli.streams import emit, holds_trials
from evalgate.report.files import check_paths
from evalgate.report.model import Report
from evalgate.report.safe_text import for_terminal


class _Masking(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return for_terminal(super().format(record))


@contextmanager
def reported(command: str, *, as_json: bool, reports: Sequence[Path]) -> Iterator[None]:
    """Nothing here exits 0 or 1: those are verdicts."""
    if logging.lastResort:  # where libraries' warnings go, such as asyncio's about a lost task
        logging.lastResort.setFormatter(_Masking())
    try:
        with ExitStack() as exits:
            exits.callback(command_exits.reset, command_exits.set(exits))
            yield
    except (typer.Exit, typer.TyperException):
        raise
    except (Exception, KeyboardInterrupt) as error:
        failure = _explain(error)
        message = for_terminal(str(failure))
        with suppress(OSError):
            print(message, file=sys.stderr)
        report = Report(command, message, data={"error": message})
        if isinstance(failure, InconclusiveError):
            report.verdict = "inconclusive"
        else:
            report.misconfigured = True
        if as_json and not holds_trials():
            emit(report.to_json())
        with suppress(Exception):  # an earlier run's files must not speak for this one
            check_paths(reports)
            publish(report, reports)
        raise typer.Exit(failure.exit_code) from None


def _explain(error: BaseException) -> EvalgateError:
    error = first_error(error)
    if isinstance(error, EvalgateError):
        return error
    if isinstance(error, KeyboardInterrupt | typer.Abort):
        return InconclusiveError("Interrupted, so there is no verdict.")
    if isinstance(error, BrokenPipeError):
        return InconclusiveError("The output pipe was closed, so there is no verdict.")
    if isinstance(error, OSError) and error.strerror:
        fix = "Check the path, its permissions and the free space."
        return UsageError(f"{error.strerror.lower()}. {fix}", error.filename or "")
    details = "".join(traceback.format_exception(error))
    return EvalgateError(f"{details}This is a bug in evalgate. Please report it.")
