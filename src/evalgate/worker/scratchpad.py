"""A trial's scratchpad, which follows the trial from one process to another."""

from collections.abc import Mapping
from typing import Any, NoReturn

from evalgate.worker.plain import pickled, unpickled

Saved = Mapping[str, str | None]  # pickles by key; None for a value that cannot be copied


class Scratchpad(dict[str, Any]):
    """The dict that a trial's Python steps and checks share."""

    def save(self) -> Saved:
        """Return a copy that another process can restore."""
        return {str(key): pickled(value) for key, value in self.items()}

    def restore(self, saved: Saved) -> None:
        """Take these values. One that cannot be rebuilt here raises when it is used."""
        self.clear()
        for key, text in saved.items():
            try:
                self[key] = unpickled(text or "")
            except Exception:
                self[key] = _Uncopied(key)


class _Uncopied:
    """An absent key could pass a check such as `not scratchpad.get("faults")`."""

    def __init__(self, key: str) -> None:
        self._key = key

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            f'scratchpad["{self._key}"] cannot be pickled, or is of a saved trial, so it did not '
            "reach this code. Put plain data there, or run the case again."
        )

    __getattr__ = __bool__ = __eq__ = __iter__ = __len__ = __getitem__ = _refuse
    __contains__ = __call__ = __str__ = __reduce_ex__ = _refuse
