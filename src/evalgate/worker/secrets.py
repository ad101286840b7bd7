"""Finds the keys that users' code loads for itself, so that evalgate can mask them too."""

import os
import re
import sys
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

from evalgate.worker.imports import is_library
from evalgate.worker.wire import VARIABLES_MARK, encode

_NAME = re.compile(r"key|token|secret|passw|credential|auth|url|dsn", re.IGNORECASE)
# A constant such as STOP_TOKEN = "<|end|>" or SORT_KEY = "created_at" is not one.
_VALUE = re.compile(r"(?=.*\d)\S{8,4096}")


class LoadedVariables:
    """Gathers names and values. evalgate decides which of them are secrets."""

    def __init__(self) -> None:
        self._waiting: dict[str, str] = {}
        self._told: set[tuple[str, str]] = set()
        self._modules: set[str] = set(sys.modules)
        self._output = os.dup(2)
        set_variable = os.putenv

        def putenv(name: Any, value: Any, /) -> None:
            set_variable(name, value)
            self._add(os.fsdecode(name), os.fsdecode(value))

        os.putenv = putenv

    def take(self) -> dict[str, str]:
        """Return what was found since the last call."""
        found, self._waiting = self._waiting, {}
        return found

    def search_modules(self) -> None:
        """Look at the globals of the project's modules that were imported since the last call."""
        if len(sys.modules) != len(self._modules):
            known, self._modules = self._modules, set(sys.modules)
            spaces = (
                getattr(sys.modules.get(name), "__dict__", {}) for name in self._modules - known
            )
            self._search(s for s in spaces if s.get("__file__") and not is_library(s["__file__"]))

    def search_frames(self, error: BaseException | None) -> None:
        """Look at the variables of the project's code that an exception passed through."""
        while error:
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            own = [frame for frame in frames if not is_library(frame.f_code.co_filename)]
            self._search(space for frame in own for space in (frame.f_locals, frame.f_globals))
            error = error.__cause__

    def _search(self, spaces: Iterable[Mapping[str, Any]], depth: int = 2) -> None:
        for name, value in (item for space in spaces for item in list(space.items())[:500]):
            if not isinstance(name, str) or name.startswith("__"):
                continue
            if type(value) is str and _NAME.search(name) and _VALUE.fullmatch(value.strip()):
                self._add(name, value.strip())
            elif depth and type(value) is dict:  # settings read from a file
                self._search([value], depth - 1)

    def _add(self, name: str, value: str) -> None:
        if (name, value) not in self._told:
            self._told.add((name, value))
            self._waiting[name] = value
            os.write(self._output, VARIABLES_MARK.encode() + encode({name: value}))
