"""Imports and calls users' Python functions."""

import ast
import asyncio
import contextlib
import hashlib
import importlib
import inspect
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from evalgate.base.errors import UsageError, first_error, suggest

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
            f'cannot import "{module_name}": {describe(error)}. {fix}', place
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


def describe(error: BaseException) -> str:
    error = first_error(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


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


class _Threads:
    """A pool of daemon threads: unlike in the standard pool, a hung one cannot delay exit."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle: list[None] = []

    def submit(self, work: Callable[[], None]) -> None:
        self._work.put(work)
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._work.get()()
            self._idle.append(None)


class _Mailbox:
    """Results on their way back to one loop. Waking it once for many saves most thread switches."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()
        self._is_called = False

    def post(self, loop: asyncio.AbstractEventLoop, delivery: Callable[[], None]) -> None:
        self._waiting.append(delivery)
        if not self._is_called:
            self._is_called = True
            with contextlib.suppress(RuntimeError):  # the loop closed while the work hung
                loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_called = False
        while self._waiting:
            self._waiting.popleft()()


_threads = _Threads()
_mailboxes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox] = WeakKeyDictionary()


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Await a function. One that blocks runs in a thread, so that others go on meanwhile."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    loop, context = asyncio.get_running_loop(), copy_context()
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    mailbox = _mailboxes.get(loop) or _mailboxes.setdefault(loop, _Mailbox())

    def settle(value: Any, error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result((value, error))

    def work() -> None:
        value = failure = None
        try:
            value = context.run(function, *arguments)
        except BaseException as error:
            failure = error
        mailbox.post(loop, partial(settle, value, failure))

    # Handed over with the others of this turn of the loop, so that one thread can take them all.
    loop.call_soon(_threads.submit, work)
    value, failure = await outcome
    if failure is not None:
        raise failure
    return await value if inspect.isawaitable(value) else value
