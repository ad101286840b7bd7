"""Keeps the values of secrets out of files and messages."""

import json
import os
import re
import threading
from collections.abc import Mapping

MASK = "[redacted]"
# In the name of a header or a variable that a user passes on, any of these suggests a secret.
SECRET_WORD = re.compile(r"key|token|secret|passw|credential|auth|cookie", re.IGNORECASE)
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)$", re.IGNORECASE)
# Shorter values are placeholders such as "dummy"; masking those would damage ordinary text.
_SHORTEST_SECRET = 8
_registered: set[str] = set()
_last_known: list[str] = []
_read = threading.Event()


def register_secret(value: str) -> None:
    """Mask this value from now on, whatever variable or file it came from."""
    if value not in _registered:
        _registered.add(value)
        _read.clear()


def register_variables(variables: Mapping[str, str]) -> None:
    """Mask the secrets among variables that are not in this process's environment."""
    for name, value in variables.items():
        if _SECRET_NAME.search(name):
            register_secret(value)


def known_secrets() -> list[str]:
    """Return every secret as typed and as JSON spells it, longest first."""
    named = {value for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    values = {v.strip() for v in named | _registered if len(v.strip()) >= _SHORTEST_SECRET}
    spellings = values | {json.dumps(value, ensure_ascii=False)[1:-1] for value in values}
    _last_known[:] = found = sorted(spellings, key=len, reverse=True)
    _read.set()
    return found


def last_known_secrets() -> list[str]:
    """Spare a hot path the reading of the environment. Every run starts by reading it."""
    return _last_known if _read.is_set() else known_secrets()


def redact(text: str, secrets: list[str] | None = None) -> str:
    """Mask secrets in text. Hot paths pass `known_secrets()`, computed once."""
    for secret in known_secrets() if secrets is None else secrets:
        text = text.replace(secret, MASK)
    return text
