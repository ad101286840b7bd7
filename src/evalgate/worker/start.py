"""Run by its path, this makes `evalgate.worker` importable without evalgate being installed."""

import sys

_FOLDER = __file__.rpartition("/")[0]
if sys.path and sys.path[0] == _FOLDER:  # our types.py would hide the standard library's
    del sys.path[0]


def _provide_evalgate() -> None:
    from types import ModuleType

    package = sys.modules["evalgate"] = ModuleType("evalgate")
    package.__path__ = [_FOLDER.rpartition("/")[0]]
    from evalgate.worker import api

    sys.modules["evalgate.api"] = vars(package)["api"] = api


if __name__ in ("__main__", "__mp_main__"):  # the second is a child of `multiprocessing`
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("evalgate runs your code on Python 3.10 or later, and this is " + sys.version)
    _provide_evalgate()
if __name__ == "__main__":
    from evalgate.worker.main import main

    main()
