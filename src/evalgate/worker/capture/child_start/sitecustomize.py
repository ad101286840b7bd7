"""Any Python that a step starts runs this first, as `children` puts this folder on PYTHONPATH.

It does nothing until that Python imports an HTTP client, and it must parse in every Python 3.
"""

import os
import sys

_FOLDER = __file__.rpartition("/")[0]
_CLIENTS = ("httpx", "httpx2", "aiohttp", "requests", "http.client")


class _FirstClient:
    is_met = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if self.is_met or name not in _CLIENTS:
            return None
        self.is_met = True
        from importlib.util import find_spec

        _watch()
        return find_spec(name)


def _watch() -> None:
    """Load the worker's code, and leave the name `evalgate` to whatever this Python has."""
    package, own = type(sys)("evalgate"), sys.modules.get("evalgate")
    package.__path__ = [_FOLDER.rsplit("/", 3)[0]]
    sys.modules["evalgate"] = package
    try:
        from evalgate.worker.capture.children import join_watcher

        join_watcher()
    finally:
        del sys.modules["evalgate"]
        sys.modules.update({"evalgate": own} if own else {})


def _run_hidden_namesake() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    if sys.version_info >= (3, 10) and os.environ.get("EVALGATE_WATCHER"):
        sys.meta_path.insert(0, _FirstClient())  # type: ignore[arg-type]
    _run_hidden_namesake()
