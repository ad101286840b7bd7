"""Workers forked from a process that has done their imports, at a fraction of a new one's cost.

Only the start of the interpreter is left out: each is a process of its own, on the worker's code.
Tests of that start, and of how workers end, are marked `fresh_workers` and get new interpreters.
"""

import gc
import json
import os
import runpy
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module


def start_settings(environment):
    """What an interpreter reads as it starts, which a fork cannot change."""
    read = ("PYTHON", "LANG", "LC_", "TZ")
    return {k: v for k, v in environment.items() if k.startswith(read) and k != "PYTHONPATH"}


class Forks:
    """Stands in for the `subprocess` module where workers are started."""

    def __init__(self, *modules):
        """`modules` are imported beforehand too."""
        self._modules = modules
        self._settings = {"PYTHONHASHSEED": "0"} | start_settings(os.environ)
        self._requests, self._theirs = socket.socketpair()
        self._starting = threading.Lock()
        self._server = None

    def __getattr__(self, name):
        return getattr(subprocess, name)

    def Popen(self, command, **options):
        python, script, settings = command
        if python != sys.executable or start_settings(options["env"]) != self._settings:
            return subprocess.Popen(command, **options)
        with self._starting:
            if not self._server:
                serving = [python, "-P", __file__, script, *self._modules]
                with self._theirs:
                    self._server = subprocess.Popen(
                        serving,
                        stdin=self._theirs,
                        stdout=subprocess.PIPE,  # as a worker's is
                        stderr=subprocess.STDOUT,
                        env=self._settings,
                        cwd="/",
                        start_new_session=True,
                    )
        line, theirs = socket.socketpair()
        with theirs:
            given = [theirs.fileno(), options["stdout"], *options["pass_fds"]]
            socket.send_fds(self._requests, [b"."], given)
        request = [script, json.loads(settings), str(options["cwd"]), options["env"]]
        line.sendall(json.dumps(request).encode() + b"\n")
        return Fork(line)

    def close(self):
        self._requests.close()
        self._theirs.close()
        if self._server:
            self._server.communicate()


class Fork:
    """The part of `Popen` that evalgate uses. The line brings a process id, then an exit code."""

    def __init__(self, line):
        self._line, self.returncode = line, None
        self.pid = self._read_number()

    def _read_number(self):
        return int(self._line.recv(12, socket.MSG_WAITALL))

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._line], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired("worker", timeout)
            with self._line:
                self.returncode = self._read_number()
        return self.returncode


def serve():
    """Fork on each request, until there are no more. Return only in a worker, with its files."""
    with socket.socket(fileno=0) as requests:
        while (descriptors := socket.recv_fds(requests, 1, 8)[1]) and os.fork():
            for descriptor in descriptors:
                os.close(descriptor)
            os.waitpid(-1, os.WNOHANG)
    if not descriptors:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        sys.exit()
    if os.fork():  # this process stays to tell how the worker ended
        for descriptor in descriptors[1:]:
            os.close(descriptor)
        with suppress(OSError):
            os.write(descriptors[0], b"%12d" % os.waitstatus_to_exitcode(os.wait()[1]))
        os._exit(0)
    return descriptors


def become_worker(line, output, *sockets):
    """Take on what a new process would have been started with."""
    os.setsid()
    os.set_inheritable(os.open(os.devnull, os.O_RDONLY), True)  # as descriptor 0, which is free
    for stream in (1, 2):
        os.dup2(output, stream)
    os.close(output)
    with socket.socket(fileno=line) as asker, asker.makefile("rb") as lines:
        script, settings, folder, environment = json.loads(lines.readline())
        asker.sendall(b"%12d" % os.getpid())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    given = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:0] = map(os.path.abspath, given)
    if "EVALGATE_READS" in environment:  # a revision's worker
        sys.modules.pop("sitecustomize", None)
        import_module("sitecustomize")
    sys.argv[:] = [script, json.dumps(settings | {"sockets": sockets})]
    sys.modules["__main__"].__file__ = script  # `multiprocessing` runs it again in children


if __name__ == "__main__":
    runpy.run_path(sys.argv[1], run_name="__mp_main__")
    main = import_module("evalgate.worker.main").main
    for name in sys.argv[2:]:
        import_module(name)
    gc.freeze()
    become_worker(*serve())
    main()
