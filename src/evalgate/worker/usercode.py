"""Imports and calls users' Python functions."""

import ast
import contextlib
import hashlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from evalgate.base.errors import UsageError, describe_error, suggest

# Each root that was imported from, with the modules that were loaded before it.
_roots: dict[Path, frozenset[str]] = {}
_stamps: dict[str, tuple[int, int] | None] = {}


def load_object(reference: str, root: Path, place: str = "") -> Any:
    """Import `module:name` from the project's root."""
    module_name, colon, name = reference.rpartition(":")
    if not (colon and module_name and name):
        raise UsageError(f'"{reference}" should read "module:function".', place)
    found: Any = load_module(module_name, root, place)
    for part in name.split("."):
        if not hasattr(found, part):
            advice = suggest(part, (known for known in dir(found) if not known.startswith("_")))
            raise UsageError(f'"{module_name}" has no "{part}". {advice}', place)
        found = getattr(found, part)
    if not callable(found):
        raise UsageError(f'"{reference}" is not a function or a class.', place)
    return found


def load_module(name: str, root: Path, place: str = "") -> ModuleType:
    module_name = name.removesuffix(".py").replace("/", ".")
    _enter(root.resolve())
    # Bytecode is checked by the second, so a quick edit could otherwise run the old code.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        absent = isinstance(error, ModuleNotFoundError) and module_name.startswith(
            error.name or "?"
        )
        fix = "Put it in the project's root, or pass --root." if absent else "Fix that first."
        raise UsageError(
            f'cannot import "{module_name}": {describe_error(error)}. {fix}', place
        ) from None
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        _note_stamps()


def source_digest(target: Any, root: Path) -> str:
    """Fingerprint the file that defines a function or class, and the project's that it imports."""
    module = sys.modules.get(getattr(target, "__module__", ""))
    sources: dict[Path, bytes] = {}
    waiting = [Path(getattr(module, "__file__", None) or "")]
    while waiting:
        if (path := waiting.pop()) not in sources and path.is_file():
            sources[path] = path.read_bytes()
            with contextlib.suppress(SyntaxError, ValueError):
                waiting += imported_files(ast.parse(sources[path]), path, root)
    return hashlib.sha256(b"\0".join(sorted(sources.values()))).hexdigest()[:16]


def imported_files(code: ast.AST, path: Path, root: Path) -> Iterator[Path]:
    """Yield the project's files that some code in `path` imports, without running it."""
    for node in ast.walk(code):
        if isinstance(node, ast.Import):
            folder, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folder = path.joinpath(*[".."] * node.level).resolve() if node.level else root
            names = [node.module or "", *(f"{node.module or ''}.{a.name}" for a in node.names)]
        else:
            continue
        for stem in (folder.joinpath(*name.split(".")) for name in names):
            yield from filter(Path.is_file, (Path(f"{stem}.py"), stem / "__init__.py"))


def _own_modules() -> dict[str, str]:
    """Return the loaded modules that belong to a project, with their files."""
    found = {}
    for root, earlier in _roots.items():
        for name in sys.modules.keys() - earlier:
            known = getattr(sys.modules.get(name), "__dict__", {})
            file = known.get("__file__") or ""
            if not file and (root / name).is_dir() and "__path__" in known:
                file = str(root / name)
            ours = name.partition(".")[0] == "evalgate" or "site-packages" in file
            if (
                file.startswith(f"{root}/")
                and not ours
                and not file.startswith(sys.base_prefix + "/lib")
            ):
                found[name] = file
    return found


def _stamp(file: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = Path(file).stat()
        return (status.st_mtime_ns, status.st_size) if file.endswith(".py") else None
    return None


def _note_stamps() -> None:
    for file in _own_modules().values():
        _stamps.setdefault(file, _stamp(file))


def _enter(root: Path) -> None:
    """Make `root` the place to import from. A long-lived process must never run stale code."""
    _note_stamps()
    if root not in _roots or any(_stamp(file) != stamp for file, stamp in _stamps.items()):
        for name in _own_modules():
            del sys.modules[name]
        sys.path[:] = [entry for entry in sys.path if Path(entry) not in _roots]
        _stamps.clear()
        _roots.clear()
        _roots[root] = frozenset(sys.modules)
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    importlib.invalidate_caches()
