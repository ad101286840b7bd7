"""Keeps the values of secrets out of files and messages."""

import json
import os
import re

MASK = "[redacted]"
# In the name of a header or a variable that a user passes on, any of these suggests a secret.
SECRET_WORD = re.compile(r"key|token|secret|passw|credential|auth|cookie", re.IGNORECASE)
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)$", re.IGNORECASE)
# Shorter values are placeholders such as "dummy"; masking those would damage ordinary text.
_SHORTEST_SECRET = 8
_registered: set[str] = set()


def register_secret(value: str) -> None:
    """Mask this value from now on, whatever variable or file it came from."""
    _registered.add(value)


def known_secrets() -> list[str]:
    """Return every secret as typed and as JSON spells it, longest first."""
    named = {value for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    values = {v.strip() for v in named | _registered if len(v.strip()) >= _SHORTEST_SECRET}
    spellings = values | {json.dumps(value, ensure_ascii=False)[1:-1] for value in values}
    return sorted(spellings, key=len, reverse=True)


def redact(text: str, secrets: list[str] | None = None) -> str:
    """Mask secrets in text. Hot paths pass `known_secrets()`, computed once."""
    for secret in known_secrets() if secrets is None else secrets:
        text = text.replace(secret, MASK)
    return text
