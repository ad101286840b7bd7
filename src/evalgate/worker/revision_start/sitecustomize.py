"""Any Python on a revision's side runs this first. It logs what that reads of the working tree.

`project/code/working_tree.py` reads the log. This must parse in every Python 3.
"""
# pathlib is slow to import, and to use on every open.
# ruff: noqa: PTH109, PTH114, PTH117, PTH123

import os
import sys

_FOLDER = __file__.rpartition("/")[0]
_LISTINGS = ("os.listdir", "os.scandir")
_EVENTS = frozenset(("open", "sqlite3.connect", "subprocess.Popen", *_LISTINGS))
_MOST_REMEMBERED = 100000


def _log_reads(tree: str, log: str) -> None:
    seen = set()  # type: set[str]
    real_folders = {}  # type: dict[str, str]

    def note(given: object) -> None:
        if not isinstance(given, (str, bytes, os.PathLike)):
            return
        path = os.fsdecode(given)
        if not path.startswith("/"):
            path = os.getcwd() + "/" + path
        if path in seen:
            return
        if len(seen) > _MOST_REMEMBERED:
            seen.clear()
            real_folders.clear()
        seen.add(path)
        folder, _, name = path.rpartition("/")
        real = real_folders.get(folder) or os.path.realpath(folder + "/")
        real_folders[folder] = real
        for each in {path, os.path.realpath(path) if os.path.islink(path) else real + "/" + name}:
            if (each + "/").startswith(tree):
                with open(log, "ab") as file:
                    file.write(os.fsencode(each) + b"\0")

    def audit(event: str, details: tuple) -> None:  # type: ignore[type-arg]
        if event not in _EVENTS:
            return
        try:
            if event == "subprocess.Popen":
                for word in details[1]:
                    note(word if os.path.isabs(word) else None)
            elif event in _LISTINGS:  # but not a search for modules, which ends in an `open`
                is_search = "importlib" in sys._getframe(1).f_code.co_filename
                note(None if is_search or details[0] in sys.path else details[0])
            elif event != "open" or not details[2] & os.O_WRONLY:
                note(details[0])
        except (OSError, TypeError, ValueError):  # the call itself will say what is wrong
            return

    sys.addaudithook(audit)


if __name__ == "sitecustomize":
    if "EVALGATE_READS" in os.environ and hasattr(sys, "addaudithook"):
        _log_reads(os.environ["EVALGATE_WORKING_TREE"] + "/", os.environ["EVALGATE_READS"])
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    _this = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the one that this hides
    except ImportError:
        sys.modules[__name__] = _this
