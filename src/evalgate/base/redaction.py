"""Keeps secrets out of files and messages, and leaves keys, ids, names and numbers as they are."""

import io
import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from evalgate.base.secret_values import (
    SHAPE_HINT,
    SHAPES,
    can_be_masked,
    looks_random,
    pattern_for,
    secrets_in,
    spellings,
)

MASK = "[redacted]"

# In our own records, text under these keys names something, so it is never masked.
NAME_FIELDS = frozenset(
    {"id", "name", "workflow", "workflows", "variant", "case", "tags", "split", "step", "group"}
    | {"type", "kind", "status", "label", "verdict", "role", "purpose", "stop_reason", "effort"}
    | {"backend", "model", "check", "metric", "tool_call_id", "traces", "runs", "commit"}
    | {"digest", "key", "endpoint", "selection", "prompts", "checks", "tag", "reason_kinds"}
    | {"runId", "traceId", "stepId", "workflowName", "evalType"}
)
# Under these keys lie users' own values, where a key called "id" means nothing to us.
VALUE_FIELDS = frozenset(
    {"input", "expected", "output", "variables", "arguments", "blocks", "params", "recheck"}
)
_CREDENTIAL_FIELD = re.compile(
    r"([Aa]pi[_-]?[Kk]ey|(access|auth|refresh)_token|client_secret|access_key"
    r"|API[_-]?KEY|(ACCESS|AUTH|REFRESH)_TOKEN|CLIENT_SECRET|ACCESS_KEY)$"
)
_LONG_SECRET = 20
_ENV_FILES = (".env", ".env.*", "*.env", ".envrc", "*/.env", "*/.env.*")
_ENV_SAMPLES = (".example", ".sample", ".template", ".dist")
_LARGEST_ENV_FILE = 1024 * 1024


class _Known:
    """A set of secrets, prepared for searching."""

    def __init__(self, secrets: Iterable[str], environment: Mapping[Any, Any]) -> None:
        self.environment = dict(environment)
        # Bytes of the environment that are not UTF-8 reach a file as U+FFFD.
        typed = {spelling for secret in secrets for spelling in spellings(secret)}
        typed |= {re.sub("[\ud800-\udfff]", "\ufffd", spelling) for spelling in typed}
        self.in_text = sorted(typed, key=len, reverse=True)
        self.pattern = "|".join([re.escape(MASK), *map(pattern_for, self.in_text)])
        self.suspects = _quick_search(self.in_text)

    def occurs_in(self, text: str) -> bool:
        return any(map(text.__contains__, self.in_text))


def _quick_search(secrets: Iterable[str]) -> Callable[[bytes], bool]:
    """Return a test of UTF-8 text or JSON that is false only if it holds no secret.

    Every trial passes through it. pydantic's Rust engine looks for all of the patterns in one
    pass, about fifteen times faster than `re`.
    """
    from pydantic_core import SchemaValidator, core_schema

    starts = {secret[:32].encode(errors="replace").decode() for secret in secrets}
    starts |= {msgspec.json.encode(start)[1:-1].decode() for start in starts}
    literals = ("".join(f"\\x{{{ord(each):x}}}" for each in start) for start in starts)
    schema = core_schema.str_schema(pattern="|".join([SHAPE_HINT, *literals]))
    return SchemaValidator(schema).isinstance_python


_registered: set[str] = set()
_current: list[_Known] = []  # empty when it must be prepared again
_lock = threading.RLock()


def register_secret(value: str) -> None:
    """Mask this value from now on, whatever variable or file it came from."""
    value = value.strip()
    if value not in _registered and can_be_masked(value):
        with _lock:
            _registered.add(value)
            _current.clear()


def register_variables(variables: Mapping[str, object]) -> None:
    """Mask the secrets among variables that are not in this process's environment.

    Pass any variables: harmless ones, and values that are not text, are passed over.
    """
    for name, value in variables.items():
        for secret in secrets_in(name, value) if isinstance(value, str) else ():
            register_secret(secret)


def register_env_files(root: Path) -> None:
    """Mask the secrets in the .env files that a project's code may load. Nothing is set."""
    found = [path for pattern in _ENV_FILES for path in root.glob(pattern)]
    for path in [*found, *(folder / ".env" for folder in root.parents)]:
        with suppress(OSError):  # what we cannot read, the project's code cannot either
            wanted = path.suffix not in _ENV_SAMPLES and path.is_file()
            if wanted and path.stat().st_size <= _LARGEST_ENV_FILE:
                register_variables(read_env_file(path))


def read_env_file(path: Path) -> Mapping[str, str | None]:
    """Return the variables in a .env file. Nothing is set."""
    import logging

    from dotenv import dotenv_values

    log = logging.getLogger("dotenv.main")  # a line that it cannot parse is not ours to report
    was_disabled, log.disabled = log.disabled, True
    try:
        return dotenv_values(stream=io.StringIO(path.read_text("utf-8-sig", errors="replace")))
    finally:
        log.disabled = was_disabled


def _known() -> _Known:
    # `os.environ` decodes each entry as it is read, which costs more than writing a trial.
    environment = getattr(os.environ, "_data", os.environ)
    for known in _current[:1]:
        if known.environment == environment:
            return known
    with _lock:
        seen = dict(environment)
        found = {s for name, value in os.environ.items() for s in secrets_in(name, value)}
        found = set(filter(can_be_masked, found))
        _registered.update(filter(looks_random, found))  # code may remove a key once it has read it
        known = _Known(found | _registered, seen)
        _current[:] = [known]
    return known


def redact_known(text: str) -> str:
    """Mask only the values of known secrets, for text in which a made-up key must stay."""
    known = _known()
    return re.sub(known.pattern, MASK, text) if known.occurs_in(text) else text


def redact(text: str) -> str:
    """Mask known secrets in any spelling, and whatever has the shape of a key or password.

    This is for free text. Mask before cutting or escaping, and never mask serialised data.
    """
    suspect = may_hold_secret(text.encode(errors="replace"))
    return _without_shapes(redact_known(text)) if suspect else text


def _without_shapes(text: str) -> str:
    return re.sub(SHAPES, _mask_last_group, text)


def _mask_last_group(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


def redact_name(name: str) -> str:
    """Return an id, name or tag as a page shows it: masked only where it holds a long secret.

    A short secret is in a name by coincidence. A long one was pasted there.
    """
    known = _known()
    if not known.occurs_in(name):
        return name
    return re.sub(known.pattern, lambda f: MASK if len(f[0]) >= _LONG_SECRET else f[0], name)


def redactor(names: Iterable[str] = ()) -> Callable[[str], str]:
    """Return `redact` for text that mentions these names, which stay as they are."""
    known = _known()
    holding = set(filter(known.occurs_in, names))
    kept = sorted((name for name in holding if redact_name(name) == name), key=len, reverse=True)
    if not kept:
        return redact
    either = "|".join(map(re.escape, kept))
    pattern = re.compile(f"(?<![A-Za-z0-9])({either})(?![A-Za-z0-9])|{known.pattern}")
    return lambda text: _without_shapes(pattern.sub(lambda found: found[1] or MASK, text))


def may_hold_secret(encoded: bytes) -> bool:
    """Tell quickly whether UTF-8 text or JSON needs a closer look. False is certain."""
    return _known().suspects(encoded)


def redact_value(value: Any) -> Any:
    """Return a user's JSON value with all its text masked. Numbers stay.

    Keys stay too, unless one is itself a generated secret, as in a table of tokens.
    """
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        return [redact_value(each) for each in value]
    if not isinstance(value, dict):
        return value
    masked: dict[Any, Any] = {}
    for key, each in value.items():
        name = str(key)
        if isinstance(each, str) and _CREDENTIAL_FIELD.search(name) and looks_random(each):
            each = MASK
        if len(name) >= 16 and (hidden := _redact_key(name)) != name:
            key = f"{hidden} {len(masked) + 1}" if hidden in masked else hidden
        masked[key] = redact_value(each)
    return masked


def _redact_key(key: str) -> str:
    return redact(key) if looks_random(key) else redact_name(key)


def redact_record(record: Any, mask: Callable[[str], str] = redact) -> Any:
    """Return one of our own records, given as plain JSON values, with its free text masked.

    Keys, numbers and `NAME_FIELDS` stay. A field that this does not know is taken as free text.
    """
    if isinstance(record, str):
        return mask(record)
    if isinstance(record, list):
        return [redact_record(each, mask) for each in record]
    if not isinstance(record, dict):
        return record
    return {key: _redact_field(key, value, mask) for key, value in record.items()}


def _redact_field(key: str, value: Any, mask: Callable[[str], str]) -> Any:
    if key not in VALUE_FIELDS:
        return value if _names_under(key, value) else redact_record(value, mask)
    try:
        return redact_value(value)
    except RecursionError:
        return MASK


def _names_under(key: str, value: Any) -> Collection[str]:
    names = value if isinstance(value, list) else [value]
    return names if key in NAME_FIELDS and all(isinstance(n, str) for n in names) else ()


def names_in(record: Any) -> Iterator[str]:
    """Yield the ids, names and tags in one of our own records, given as plain JSON values."""
    if isinstance(record, list):
        for each in record:
            yield from names_in(each)
    elif isinstance(record, dict):
        for key, value in record.items():
            if key not in VALUE_FIELDS:
                yield from _names_under(key, value) or names_in(value)


def redact_json(encoded: bytes) -> bytes:
    """Apply `redact_record` to encoded JSON. Without a secret, the same bytes come back."""
    if not may_hold_secret(encoded):
        return encoded
    record = msgspec.json.decode(encoded)
    masked = redact_record(record)
    return encoded if masked == record else msgspec.json.encode(masked)
