"""Any Python that a step starts runs this first, as `programs` puts this folder on PYTHONPATH.

It does nothing until that Python imports an HTTP client or starts a program. It must parse in
every Python 3.
"""

import os
import sys

_FOLDER = __file__.rpartition("/")[0]
_CLIENTS = ("httpx", "httpx2", "aiohttp", "requests", "http.client", "websockets", "grpc")
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")


class _FirstUse:
    is_met = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if self.is_met or name not in _CLIENTS:
            return None
        self.is_met = True
        from importlib.util import find_spec

        _watch()
        return find_spec(name)

    def audit(self, event: str, details: "tuple[object, ...]") -> None:
        if event in _STARTS and not self.is_met:
            self.is_met = True
            _watch()  # whose own hook comes after this one, and so gets this event too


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


def _say_too_old(address: str) -> None:
    import json
    import socket
    from contextlib import suppress

    port, _, password = address.partition(":")
    report = {"event": "unwatched", "name": "python", "pid": os.getpid(), "password": password}
    with suppress(OSError), socket.create_connection(("127.0.0.1", int(port))) as watcher:
        watcher.sendall(json.dumps(report).encode() + b"\n")
        watcher.recv(1)


def _run_hidden_namesake() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _address, _can_be_watched = os.environ.get("EVALGATE_WATCHER"), sys.version_info >= (3, 10)
    if _address and _can_be_watched:
        _first_use = _FirstUse()
        sys.meta_path.insert(0, _first_use)  # type: ignore[arg-type]
        sys.addaudithook(_first_use.audit)
    elif _address:
        _say_too_old(_address)
    _run_hidden_namesake()
