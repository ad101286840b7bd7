"""Imports a project's modules from its own checkout, wherever the environment would find them."""

import importlib
import os
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import cache_from_source, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from evalgate.base.errors import UsageError, describe_error, suggest
from evalgate.worker.installs import local_installs, sources_of, stale_copy

_ARCHIVES = (".whl", ".gz", ".zip")
_BUILT = re.compile(r"[._](version|about__|pb2|pb2_grpc)_*$")  # modules that a build writes
_LIBRARIES = (f"{Path(os.__file__).parent}/", f"{Path(__file__).parents[1]}/", "<frozen")


def is_library(file: str) -> bool:
    """Tell the standard library, installed packages and evalgate from a project's files."""
    return file.startswith(_LIBRARIES) or "/site-packages/" in file or "/dist-packages/" in file


class _SourceLoader(SourceFileLoader):
    """Bytecode is checked to the second, so after a quick edit it could be of the old code."""

    def get_data(self, path: str) -> bytes:
        cached = path == cache_from_source(self.path)
        if cached and Path(path).stat().st_mtime_ns <= Path(self.path).stat().st_mtime_ns:
            raise FileNotFoundError(path)
        return super().get_data(path)

    def set_data(self, *_: Any, **__: Any) -> None:
        """Leave no bytecode in the project."""


class ProjectImporter:
    """Stands first among the finders, and moves what they find into the checkout.

    An editable install, `PYTHONPATH` or `pip install .` would otherwise run the working tree for
    a revision, or an older copy for the working tree.
    """

    def __init__(self, root: Path, checkout: Path, working_tree: Path, shared: Sequence[str]):
        """`shared` holds the working tree's ignored files, which every revision may use."""
        self.root, self._checkout, self._working_tree = root, checkout, working_tree
        self._shared = [Path(path) for path in shared]
        self._verified: set[str] = set(sys.modules)
        self._modules_seen = 0

    def install(self) -> None:
        """Take over imports. The project's root comes first on the path."""
        moved = (str(self._moved(Path(entry).resolve()) or entry) for entry in sys.path)
        sys.path[:] = [str(self.root), *moved]
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module as the other finders would, but take the project's from the checkout."""
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not spec or not spec.origin or not spec.origin.endswith(".py"):
            return spec
        if is_library(spec.origin) and name.partition(".")[0] not in self._installed_copies:
            return spec
        found = Path(spec.origin).resolve()
        moved = self._moved(found)
        if moved and not moved.is_file():
            raise ModuleNotFoundError(f"No module named {name!r} at this revision", name=name)
        inside = found.is_relative_to(self._checkout) and not is_library(spec.origin)
        file = str(moved or (not inside and self._own_source(name)) or spec.origin)
        if file == spec.origin and type(spec.loader) is not SourceFileLoader:
            return spec
        own = spec_from_file_location(name, file, loader=_SourceLoader(name, file))
        if own and own.submodule_search_locations and is_library(spec.origin):
            # Compiled and generated modules exist only in the installed copy.
            own.submodule_search_locations += spec.submodule_search_locations or ()
        return own

    def verify(self) -> None:
        """Raise `UsageError` if some code went round the importer, to the working tree."""
        if self._checkout == self._working_tree or len(sys.modules) == self._modules_seen:
            return
        self._modules_seen = len(sys.modules)
        for name, module in list(sys.modules.items()):
            file = (
                None if name in self._verified else getattr(module, "__dict__", {}).get("__file__")
            )
            if isinstance(file, str) and self._moved(Path(file).resolve()):
                self._modules_seen = 0
                raise UsageError(
                    f'the module "{name}" came from the working tree ({file}), not from the '
                    "revision. Import it by name, or by a path relative to __file__."
                )
            self._verified.add(name)

    def _moved(self, path: Path) -> Path | None:
        """Return where a file of the working tree lies in a revision's checkout."""
        if path.is_relative_to(self._checkout) or not path.is_relative_to(self._working_tree):
            return None
        if is_library(f"{path}/") or any(map(path.is_relative_to, self._shared)):
            return None
        return self._checkout / path.relative_to(self._working_tree)

    def _own_source(self, name: str) -> Path | None:
        """Return the checkout's source of a module that was found outside it."""
        installed_from = self._installed_copies.get(name.partition(".")[0])
        source = installed_from and (self._moved(installed_from) or installed_from)
        own = [source] if source and source.is_relative_to(self._checkout) else []
        found = next(sources_of(name, [*own, self.root, self._checkout]), None)
        if not found and own and own[0].suffix not in _ARCHIVES and not _BUILT.search(name):
            raise stale_copy(name)
        return found

    @cached_property
    def _installed_copies(self) -> dict[str, Path]:
        vars(self)["_installed_copies"] = {}  # reading the records imports modules
        return local_installs(Path(entry) for entry in sys.path if entry.endswith("-packages"))

    def load_module(self, name: str) -> ModuleType:
        """Import a module, named with dots or by its file. Raises `UsageError`."""
        name = name.removesuffix(".py").replace("/", ".")
        try:
            return importlib.import_module(name)
        except BaseException as error:
            fix = "Fix that first."
            if isinstance(error, ModuleNotFoundError) and name.startswith(error.name or "?"):
                fix = "Put it in the project's root, or pass --root."
            elif isinstance(error, ModuleNotFoundError):
                fix = (
                    f"Your code runs under {sys.executable}: install it there, or name another "
                    "interpreter as `python:` in evalgate.yaml."
                )
            raise UsageError(f'cannot import "{name}": {describe_error(error)}. {fix}') from error

    def load_object(self, reference: str) -> Any:
        """Import `module:name`, which must be callable. Raises `UsageError`."""
        module_name, colon, name = reference.rpartition(":")
        if not (colon and module_name and name):
            raise UsageError(f'"{reference}" should read "module:function".')
        found: Any = self.load_module(module_name)
        for part in name.split("."):
            if not hasattr(found, part):
                advice = suggest(part, (known for known in dir(found) if not known.startswith("_")))
                raise UsageError(f'"{module_name}" has no "{part}". {advice}')
            found = getattr(found, part)
        if not callable(found):
            raise UsageError(f'"{reference}" is not a function or a class.')
        return found
