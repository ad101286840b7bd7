"""Keeps users' and models' text from acting on a terminal or a CI log."""

import re

from evalgate.base.redaction import redact

_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LOG_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(##)(?=(?:vso)?\[)", re.MULTILINE)


def printable(text: str) -> str:
    """Spell out control characters, such as the one that starts an escape sequence."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def without_log_commands(text: str) -> str:
    """Break up what a CI runner would obey, such as a line that starts with `::error::`."""
    return _LOG_COMMAND.sub(r"\g<0> ", text)


def for_terminal(text: str) -> str:
    """Return text with no secret, control character or CI command in it."""
    return without_log_commands(printable(redact(text)))
