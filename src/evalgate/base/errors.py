"""The errors that end a command with one message and an exit code."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, cast

from evalgate.base.exit_codes import BAD_USAGE, INCONCLUSIVE


class EvalgateError(Exception):
    """A problem that a user can act on. The message gives the place, the problem and the fix."""

    exit_code = BAD_USAGE

    def __init__(self, message: str, place: object = "") -> None:
        super().__init__(f"{place}: {message}" if place else message)


class UsageError(EvalgateError):
    """Bad usage, configuration or input."""


class InconclusiveError(EvalgateError):
    """The data is too thin or too damaged for a verdict."""

    exit_code = INCONCLUSIVE


def require_posix() -> None:
    """Refuse Windows, which lacks the file locks and process groups that a run depends on."""
    if sys.platform == "win32":
        raise UsageError("evalgate does not run on Windows itself. Install and run it inside WSL.")


def first_error(error: BaseException) -> BaseException:
    """Return the error itself, or the first one inside a group of them."""
    # By name, as a worker may run on Python 3.10, where a package supplies the class.
    while any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
        error = cast(Any, error).exceptions[0]
    return error


def describe_error(error: BaseException) -> str:
    """Return an exception's type and message."""
    error = first_error(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def missing_extra(purpose: str, extra: str) -> UsageError:
    """Return the error that says how to install an optional dependency."""
    return UsageError(
        f"{purpose} needs the {extra} extra. Add it with pip install 'PATH[{extra}]' for a "
        f"checkout, or pip install 'evalgate-toolkit[{extra}] @ git+URL'."
    )


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or nothing if none is near."""
    nearest = get_close_matches(word, sorted(choices), n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else ""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or else lists the choices."""
    known = sorted(choices)
    if offer := did_you_mean(word, known):
        return offer
    if not known:
        return "There are none."
    return f"Choose from: {', '.join(known[:30])}{', ...' if len(known) > 30 else ''}."
