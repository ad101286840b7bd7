"""Another tool's values in the shape that a converter needs, or a refusal that names the key."""

from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.values import shorten


def mapping(value: Any, name: str, place: str) -> Located:
    """Return a copy of a mapping, to take keys out of. Nothing counts as an empty one."""
    if not isinstance(value, dict | None):
        raise UsageError(f'"{name}" should be a mapping, but is "{shorten(value)}".', place)
    return value.holding(value) if isinstance(value, Located) else Located(value or {}, file=place)


def take_mapping(parent: Located, key: str) -> Located:
    """Take a key out of a mapping, and return its value as `mapping` does."""
    return mapping(parent.pop(key, None), key, parent.place(key))


def listed(value: Any) -> list[Any]:
    """Return a list as it is, nothing as an empty one, and anything else as its only item."""
    return value if isinstance(value, list) else [] if value is None else [value]
