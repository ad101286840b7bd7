"""Users' objects as JSON values, and as pickles for those that must stay objects."""

import base64
import dataclasses
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, NoReturn
from uuid import UUID

_SCALARS = (str, int, float, bool, type(None))


def _refuse(value: Any) -> NoReturn:
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def plain(value: Any, fallback: Callable[[Any], Any] = _refuse) -> Any:
    """Return a copy made of JSON's types. `fallback` takes what has no such form."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        return {_key(key): plain(item, fallback) for key, item in value.items()}
    if isinstance(value, list | tuple | deque | Iterator):
        return [plain(item, fallback) for item in value]
    if isinstance(value, Set):  # sorted, as a set's order differs from process to process
        return sorted((plain(item, fallback) for item in value), key=_rank)
    simpler = _simplified(value)
    return fallback(value) if simpler is value else plain(simpler, fallback)


def _simplified(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, Enum):
        return value.value
    if hasattr(kind, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(kind, "tolist"):
        return value.tolist()
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if hasattr(kind, "__struct_fields__"):
        return {name: getattr(value, name) for name in kind.__struct_fields__}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__}
    if isinstance(value, date | time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return f"PT{value.total_seconds():f}".rstrip("0").rstrip(".") + "S"
    if isinstance(value, str | Decimal | UUID | PurePath):
        return "".join(value if isinstance(value, str) else str(value))
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return value


def _key(key: Any) -> str:
    text = plain(key, str)
    return str(text).lower() if isinstance(text, bool) else str(text)


def _rank(item: Any) -> tuple[float, str]:
    return (item, "") if isinstance(item, int | float) else (0, repr(item))


def is_plain(value: Any) -> bool:
    """Tell whether a value comes back from JSON just as it is."""
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    return all(map(is_plain, value)) if type(value) is list else type(value) in _SCALARS


def pickled(value: Any) -> str | None:
    """Return a value as text that only `unpickled` reads, or None if it cannot be copied."""
    try:
        return base64.b64encode(pickle.dumps(value, protocol=5)).decode()
    except Exception:
        return None


def unpickled(text: str) -> Any:
    """Rebuild a value. That imports users' modules, so only the process that runs them may."""
    return pickle.loads(base64.b64decode(text))
