"""${NAME} in settings, which stands for an environment variable."""

import os
import re
from collections.abc import Mapping

from evalgate.base.errors import UsageError
from evalgate.base.redaction import register_secret
from evalgate.base.secret_values import SECRET_WORD

REFERENCE = re.compile(r"\$\{(\w+)\}")


def fill(text: str, place: str, *, secret: bool = False) -> str:
    """Put in each variable's value. Raises `UsageError` for one that is not set."""

    def value_of(reference: re.Match[str]) -> str:
        name = reference[1]
        if not (value := os.environ.get(name, "").strip()):
            raise UsageError(f"the environment variable {name} is not set. Export it.", place)
        if secret or SECRET_WORD.search(name):
            register_secret(value)
        return value

    return REFERENCE.sub(value_of, text)


def fill_environment(texts: Mapping[str, str], place: str) -> dict[str, str]:
    """Fill variables or headers. One with a name like a secret's is masked from then on."""
    filled = {}
    for name, text in texts.items():
        secret = bool(SECRET_WORD.search(name))
        filled[name] = fill(text, place, secret=secret)
        if secret:
            register_secret(filled[name])
    return filled


def fill_headers(texts: Mapping[str, str], place: str) -> dict[str, str]:
    """Fill HTTP headers, and refuse a value that a header cannot hold."""
    headers = fill_environment(texts, place)
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"the header {name} must be one line of ASCII text.", place)
    return headers
