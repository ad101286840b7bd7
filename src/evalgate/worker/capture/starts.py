"""Notes each program that users' code starts, and gives it the variables that have it watched."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

from evalgate.worker.capture.programs import (
    SYSTEM_PROBES,
    WATCHER,
    program_name,
    unwatched_programs,
    watching_variables,
)
from evalgate.worker.capture.watch import (
    NOT_A_STEP,
    current_watch,
    link_here,
    note_started,
    process_links,
)

_STARTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork"}
_SCRIPT = re.compile(r"\b(python[\d.]*|node|uv)\b")
_ASK_THE_COMMIT = (["describe"], ["rev-parse"])  # tracers do, in whichever trial comes first
_starting: ContextVar[Any] = ContextVar("starting", default=None)  # a `Popen` that is being made


def watch_starts() -> None:
    """Hook this process. A step may give its child an environment of its own."""
    original: Any = subprocess.Popen.__init__

    @wraps(original)
    def start(process: Any, *arguments: Any, **options: Any) -> None:
        given = os.environ if options.get("env") is None else options["env"]
        if (watch := current_watch.get()) is NOT_A_STEP:
            options["env"] = {**given, WATCHER: ""}
        elif (watch or process_links) and (link := link_here()):
            options["env"] = {**given, **watching_variables(link.address, _as_text(given))}
        token = _starting.set(process)
        try:
            original(process, *arguments, **options)
        finally:
            _starting.reset(token)
        if watch and _SCRIPT.search(str(process.args)):
            note_started(process)

    subprocess.Popen.__init__ = start  # type: ignore[assignment,method-assign]
    sys.addaudithook(note_start)


@cache
def watch_multiprocessing() -> None:
    """Outside a worker, these children get no watcher, and starting one raises no audit event."""
    from multiprocessing.process import BaseProcess

    original = BaseProcess.start

    @wraps(original)
    def start(process: Any) -> None:
        original(process)
        if link := link_here():
            link.note_unwatched("python", current_watch.get(), partial(is_running, process.pid))

    BaseProcess.start = start  # type: ignore[assignment,method-assign]


def note_start(event: str, details: tuple[Any, ...]) -> None:
    """Take an audit event, which may be the start of a program."""
    if event not in _STARTS or not (link := link_here()):
        return
    watch, process = current_watch.get(), _starting.get()
    if event == "os.fork":
        if watch:
            watch.note_unseen("another process")
        if not process_links:
            link.note_unwatched("python", watch, None)
        return
    if process and event != "subprocess.Popen":  # one start can raise two events
        return
    argv, environment, cwd = _command(event, *details)
    name = argv[0].rpartition("/")[2]
    if name in SYSTEM_PROBES or (name == "git" and argv[1:2] in _ASK_THE_COMMIT):
        return
    if watch:
        in_shell = argv[0].endswith("sh") and argv[1:2] == ["-c"]
        first = [*argv[-1].split(), "sh"][0] if in_shell else argv[0]
        watch.note_unseen(f"the program {program_name(first)}")
    for program in unwatched_programs(argv, _as_text(environment), cwd):
        link.note_unwatched(program, watch, partial(_still_runs, process))


def is_running(pid: int) -> bool:
    """Whether there is such a process."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _still_runs(process: Any) -> bool:
    return bool(process and process.pid and process.returncode is None and is_running(process.pid))


def _command(
    event: str, program: Any, words: Sequence[Any] = (), *rest: Any
) -> tuple[list[str], Mapping[Any, Any], str]:
    argv = ["sh", "-c", program] if event == "os.system" else [program, *words[1:]]
    environment = rest[-1] if rest and rest[-1] is not None else os.environ
    cwd = os.fsdecode(rest[0] or ".") if event == "subprocess.Popen" else "."
    return [os.fsdecode(word) for word in argv], environment, cwd


def _as_text(environment: Mapping[Any, Any]) -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
