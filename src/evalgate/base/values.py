"""JSON values: as text, from text, by path and by digest."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from evalgate.base.redaction import redact

_FENCED = re.compile(r"\A\s*```(?:json)?[ \t]*\n(.*)\n\s*```\s*\Z", re.DOTALL | re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_PATH_PART = re.compile(r"[^.\[\]]+")
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode


def as_text(value: Any) -> str:
    """Text stays as it is, nothing becomes empty, and anything else becomes JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def as_value(output: Any) -> Any:
    """Return the object or list that text wholly is, fenced or not; otherwise the output itself."""
    if not isinstance(output, str):
        return output
    text = fenced[1] if (fenced := _FENCED.match(output)) else output
    if not text.lstrip().startswith(("{", "[")):
        return output
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return output


def at_path(value: Any, path: str) -> Any:
    """Follow a path such as `items[0].name` or `items.0.name`. Raises LookupError."""
    if isinstance(value, Mapping) and path in value:
        return value[path]
    for part in _PATH_PART.findall(path.removeprefix("$.")):
        if isinstance(value, list) and re.fullmatch(r"-?[0-9]+", part):
            value = value[int(part)]
        elif isinstance(value, Mapping):
            value = value[part]
        else:
            raise LookupError(part)
    return value


def to_json(value: Any, *, sort_keys: bool = False) -> bytes:
    """Encode records and plain values as UTF-8 JSON. A lone surrogate becomes U+FFFD."""
    encode = _encode_sorted if sort_keys else _encode
    try:
        return encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        return encode(json.loads(_SURROGATE.sub("\ufffd", text)))


def digest(value: Any) -> str:
    """Return a short, stable fingerprint of a JSON value."""
    return hashlib.sha256(to_json(value, sort_keys=True)).hexdigest()[:16]


def shorten(value: Any, width: int = 60) -> str:
    """Return a value on one line, cut to `width` characters."""
    text = as_text(value)
    if len(text) > width:  # the start of a secret that was cut would not be recognised later
        text = redact(text)
    line = " ".join(text[: width * 8].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def pluralize(number: int, noun: str, plural: str = "") -> str:
    """Return a count with its noun, such as "1 case" or "1,200 cases"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
