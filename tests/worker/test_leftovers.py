"""However evalgate ends, nothing that it started goes on."""

import os
import select
import signal
import subprocess
import sys

import pytest

# Each of these processes holds the pipe open, so its end shows that they have all gone.
AGENT = """
import ctypes, os, subprocess, sys, time
def answer(text):
    alive = os.open("alive", os.O_WRONLY)
    for detached in (False, True):
        subprocess.Popen(["sleep", "600"], pass_fds=[alive], start_new_session=detached)
    os.write(alive, b"up")
    if text != "quick":
        ctypes.PyDLL(None).sleep(600)
    return text
if __name__ == "__main__":
    print(answer(sys.stdin.read()))
"""
COMMAND = {"python": None, "command": [sys.executable, "agent.py"]}


@pytest.mark.parametrize("step", [{}, COMMAND], ids=["python", "command"])
@pytest.mark.parametrize(
    ("ending", "code"),
    [("quick", 0), ("timeout", 1), (signal.SIGINT, 3), (signal.SIGTERM, 3), (signal.SIGKILL, -9)],
)
def test_no_process_is_left(project, step, ending, code):
    os.mkfifo("alive")
    with os.fdopen(os.open("alive", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as alive:
        project(AGENT, str(ending), step=step | {"timeout": 1 if ending == "timeout" else 600})
        program = "import signal; signal.signal(2, signal.default_int_handler)\n"
        program += "from evalgate.cli.main import main; main()"
        with subprocess.Popen([sys.executable, "-c", program, "run", "w", "--quiet"]) as evalgate:
            assert select.select([alive], [], [], 60)[0] and alive.read() == b"up"
            if isinstance(ending, signal.Signals):
                evalgate.send_signal(ending)
            assert evalgate.wait(60) == code
        assert select.select([alive], [], [], 30)[0] and alive.read() == b""


def test_a_signal_ends_the_wait_for_an_import(project):
    project("import time\nprint('importing')\ntime.sleep(600)", "a")
    command = [sys.executable, "-m", "evalgate", "run", "w"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as evalgate:
        assert evalgate.stderr.readline() == b"importing\n"
        evalgate.terminate()
        assert evalgate.wait(60) == 3
