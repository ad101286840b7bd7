"""Decides whether every model call of a program, and of all that it starts, would be seen.

That holds for Python and Node, which load a watcher from their environment, and for the standard
tools that call no model. A shell's commands are read in turn. Nothing is known of any other.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path, PurePath
from string import Template

from evalgate.worker.capture.paid import PAID, RELAYED, is_paid
from evalgate.worker.capture.shell import KEYWORDS, Script
from evalgate.worker.capture.watched_call import MODEL_PATH, is_model_url

WATCHER = "EVALGATE_WATCHER"  # its port on loopback, and the password that it asks for
PAYING_CURL = "a model provider, with curl"  # in place of a name: it hides only a cost
_PYTHON_START = str(Path(__file__).with_name("child_start"))
_NODE_START = f'--require "{_PYTHON_START}/node.cjs"'
# SDKs run these to describe the machine.
SYSTEM_PROBES = ("uname", "file", "ldconfig", "lsb_release", "sw_vers", "getconf", "ldd", "sysctl")
_CALL_NO_MODEL = """
    : [ [[ awk base64 basename bc cat cd chmod cmp column comm cp cut date dd df diff dirname du
    echo egrep esbuild exit expr false fd fgrep find for git grep gunzip gzip head hostname
    id jq kill ln ls md5sum mkdir mktemp mv nl nproc od paste patch pdftotext printenv printf ps pwd
    read readlink realpath return rev rg rm rmdir ruff sed seq set sha256sum shift shuf sleep sort
    sqlite3 stat tac tail tar tee test touch tr tree true type uniq unzip wait wc which
    whoami xxd zcat zip
    break continue getopts hash let mapfile shopt umask
"""
_STANDARD = frozenset([*_CALL_NO_MODEL.split(), *SYSTEM_PROBES])
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_DECLARATIONS = ("export", "local", "declare", "readonly", "typeset")
_WRAPPERS = ("env", "exec", "command", "time", "timeout", "nice", "nohup", "stdbuf", "xargs")
_UV_VALUES = ("--with", "--directory", "--project", "--python", "--group", "--extra", "--env-file")
_PYTHON = re.compile(r"python(3[\d.]*)?|uvx")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_PLAIN_NAME = re.compile(r"[\w.+-]+")
_DEEPEST, _LONGEST_SCRIPT = 8, 100_000


def watching_variables(address: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Return what an environment needs for its Python and Node processes to report to a watcher."""
    entries = filter(None, [_PYTHON_START, *environment.get("PYTHONPATH", "").split(os.pathsep)])
    options = environment.get("NODE_OPTIONS", "").replace(_NODE_START, "").strip()
    return {
        WATCHER: address,
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(entries)),
        "NODE_OPTIONS": f"{_NODE_START} {options}".strip(),
        "EVALGATE_WATCHED_URLS": f"^(?!.*{RELAYED.pattern}).*{MODEL_PATH.pattern}",
        "EVALGATE_PAID_URLS": PAID.pattern,
    }


def program_name(word: str) -> str:
    """Return a program's name for a trace. What is no name may be a secret, and reads as `sh`."""
    return name if _PLAIN_NAME.fullmatch(name := PurePath(word).name) else "sh"


def unwatched_programs(argv: Sequence[str], environment: Mapping[str, str], cwd: str) -> set[str]:
    """Return the names of the programs in a command that could call a model unseen."""
    return set(_Reader(environment, cwd, 0).command(argv))


class _Reader:
    """Each method yields names. What it cannot follow counts as an unknown program."""

    def __init__(self, environment: Mapping[str, str], cwd: str, depth: int) -> None:
        self._environment, self._cwd, self._depth = dict(environment), cwd, depth
        self._assigned: set[str] = set()
        self._functions: set[str] = set()

    def command(self, words: Sequence[str]) -> Iterator[str]:
        if not words:
            return
        name, rest = PurePath(words[0]).name, words[1:]
        if assigned := _ASSIGNMENT.fullmatch(words[0]):
            self._assign(*assigned.groups())
            yield from self.command(rest)
        elif name in KEYWORDS:
            yield from self.command(rest)
        elif name in _DECLARATIONS:
            yield from self.command([*filter(_ASSIGNMENT.fullmatch, rest)])
        elif words[0] in (".", "source") and rest:
            yield from self._file(rest[0])
        elif name == "trap" and rest:
            yield from self._script(rest[0].lstrip("-"))
        elif name == "unset":
            for variable in rest:
                self._environment.pop(WATCHER if "$" in variable else variable, None)
        elif name == "cd" and rest:
            self._cwd = str(Path(self._cwd, rest[-1]))
        elif name == "env" and rest and rest[0] in ("-", "-i", "-u"):
            self._environment.pop(WATCHER, None)
            yield from self._wrapped(rest)
        elif name == "find":
            for at, word in enumerate(rest):
                yield from self.command(rest[at + 1 :] if word in ("-exec", "-execdir") else [])
        elif name in _WRAPPERS:
            yield from self._wrapped([] if name == "command" and "-v" in rest[:1] else rest)
        elif name == "uv" and "run" in rest:
            yield from self._under_uv(rest[rest.index("run") + 1 :])
        elif name == "curl":
            yield from (
                [name] if _may_reach_a_model(rest) else [PAYING_CURL] * any(map(is_paid, rest))
            )
        elif name in _SHELLS:
            yield from self._shell(rest)
        elif not (_is_standard(words[0]) or self._is_watched(name, rest)):
            yield from self._script_file(words[0], rest)

    def _assign(self, name: str, value: str) -> None:
        """A second value may be another branch's, so it leaves the variable unknown."""
        if name in self._assigned and self._environment.get(name, "\0") not in value:
            self._environment.pop(name, None)
        else:
            self._environment[name] = value
        self._assigned.add(name)

    def _is_watched(self, name: str, arguments: Sequence[str]) -> bool:
        variable = self._environment.get
        if _PYTHON.fullmatch(name):
            options = takewhile(lambda word: word.startswith("-"), arguments)
            is_isolated = any(re.match(r"-[a-zB]*[IES]", option) for option in options)
            paths = variable("PYTHONPATH", "").split(os.pathsep)
            return bool(variable(WATCHER)) and _PYTHON_START in paths and not is_isolated
        has_watcher = bool(variable(WATCHER)) and _NODE_START in variable("NODE_OPTIONS", "")
        return name in ("node", "nodejs") and has_watcher

    def _wrapped(self, words: Sequence[str]) -> Iterator[str]:
        return self.command([*dropwhile(re.compile(r"-|[\d.]+[smh]?$|\{\}$").match, words)])

    def _under_uv(self, words: Sequence[str]) -> Iterator[str]:
        while words and words[0].startswith("-"):
            words = words[1 + (words[0] in _UV_VALUES) :]
        return self.command(["python"] if words and words[0].endswith(".py") else words)

    def _shell(self, arguments: Sequence[str]) -> Iterator[str]:
        is_option = re.compile(r"-|(pipefail|errexit|nounset|xtrace)$").match
        options = list(takewhile(is_option, arguments))
        if len(options) == len(arguments):  # its commands come later, on its input
            yield "sh"
        elif any(re.fullmatch(r"-\w*c\w*", option) for option in options):
            yield from self._inner()._script(arguments[len(options)])
        else:
            yield from self._inner()._file(arguments[len(options)])

    def _file(self, word: str) -> Iterator[str]:
        path = Path(self._cwd, word).absolute()
        if path.name == "activate" and (path.parent.parent / "pyvenv.cfg").is_file():
            return  # a virtual environment's, which only sets variables
        if not (text := _start_of(path)) or [*self._script(text, str(path.parent))]:
            yield program_name(path.name)

    def _script_file(self, word: str, arguments: Sequence[str]) -> Iterator[str]:
        """A script is as good as the interpreter that its first line names."""
        search = self._environment.get("PATH", os.defpath)
        path = Path(self._cwd, word).absolute() if "/" in word else shutil.which(word, path=search)
        line = _start_of(Path(path), 256).partition("\n")[0] if path else ""
        interpreter = line[2:].split() if line.startswith("#!") else []
        can_follow = path and interpreter and self._depth <= _DEEPEST
        if not can_follow or any(self._inner().command([*interpreter, str(path), *arguments])):
            yield program_name(word)

    def _script(self, text: str, folder: str = "") -> Iterator[str]:
        if self._depth > _DEEPEST:
            yield "sh"
            return
        script = Script(text, folder)
        self._functions |= script.functions
        self._depth += 1  # a script can source itself
        try:
            for written in script.commands():
                words = [Template(word).safe_substitute(self._environment) for word in written]
                if not (words and self._is_known_function(words[0])):
                    yield from self.command(words)
        except (ValueError, RecursionError):
            yield "sh"
        self._depth -= 1

    def _is_known_function(self, name: str) -> bool:
        """Its body was judged where it stands, which holds while the watchers are in place."""
        return name in self._functions and all(self._is_watched(p, ()) for p in ("python", "node"))

    def _inner(self) -> "_Reader":
        return _Reader(self._environment, self._cwd, self._depth + 1)


def _is_standard(word: str) -> bool:
    """A project's own `./test` is not."""
    return PurePath(word).name in _STANDARD and ("/" not in word or word.startswith("/"))


def _may_reach_a_model(arguments: Sequence[str]) -> bool:
    urls = [word for word in arguments if word.startswith(("http://", "https://"))]
    unknown = (url for url in urls if "$" in url.partition("?")[0] and not RELAYED.search(url))
    return not urls or any(unknown) or any(map(is_model_url, urls))


def _start_of(path: Path, size: int = _LONGEST_SCRIPT) -> str:
    """Return "" for a file that cannot be read, or a script that is too long to follow."""
    try:
        with path.open(errors="replace") if path.is_file() else Path(os.devnull).open() as file:
            text = file.read(size)
    except (OSError, ValueError):
        return ""
    return text if len(text) < _LONGEST_SCRIPT else ""
