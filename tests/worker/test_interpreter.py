"""Users' code runs under the project's own Python, where evalgate need not be installed."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from evalgate.project.code import ProjectCode
from evalgate.runner.tools.functions import python_tool
from evalgate.runner.tools.tool import ToolFailure

pytestmark = pytest.mark.fresh_workers

SUITE = """
import dataclasses, sys, threading
from evalgate import api
from evalgate.api import Context, Result, StepResult, Subject, case, evaluator, run

@dataclasses.dataclass
class Order:
    number: int

def answer(order: Order, context: Context):
    context.scratchpad["lock"] = threading.Lock()
    calls = [{"name": "look", "arguments": {"id": order.number}}]
    return StepResult(order.number, tool_calls=calls, usage={"input_tokens": 3, "output_tokens": 4})

@evaluator(name="looked")
def looked_it_up(subject: Subject):
    (call,) = subject.tool_calls
    facts = call.arguments["id"], subject.input.number, subject.usage.tokens
    return Result(facts == (4, 4, 7) and not subject.scratchpad["lock"].locked())

@case(checks=[looked_it_up, lambda subject: "pydantic" not in sys.modules])
def fourth():
    return Order(4)

suite = api.workflow("own", answer, cases=[fourth])
"""
OLDEST = shutil.which("python3.10")
HAS_OLDEST = OLDEST and subprocess.run([OLDEST, "-V"], capture_output=True).returncode == 0


@pytest.mark.parametrize("python", [".venv", "3.10"])
def test_the_public_names_work_with_nothing_installed(
    cli, project, write, bare_environment, python
):
    if python == ".venv":
        bare_environment(".venv")
    elif HAS_OLDEST:
        write("evalgate.yaml", f"python: {OLDEST}")
    else:
        pytest.skip("python3.10 is not on PATH")
    project(SUITE, cases="agent.py", checks=[])
    result = cli("run", "w")
    assert result.code == 0, result.text


def test_the_setting_wins_over_the_active_environment_and_that_over_venv(
    cli, project, write, bare_environment, monkeypatch
):
    def used():
        return Path(cli("run", "w", "-i", "x", "--json").json["output"]).name

    project("import sys\ndef answer(_): return sys.prefix")
    for folder in (".venv", "active", "named"):
        bare_environment(folder)
    assert used() == ".venv"
    monkeypatch.setenv("VIRTUAL_ENV", str(Path("active").resolve()))
    assert used() == "active"
    write("evalgate.yaml", "python: named")
    assert used() == "named"
    write("evalgate.yaml", "python: absent")
    assert 'python: "absent" is not a program' in cli("run", "w", "-i", "x").text


def test_a_missing_package_names_the_interpreter(cli, project, bare_environment):
    bare_environment(".venv")
    project("import numpy", "a")
    result = cli("run", "w")
    assert (result.code, ".venv/bin/python: install it there" in result.text) == (2, True)


def test_a_folder_of_the_project_does_not_hide_an_installed_package(
    cli, project, write, bare_environment
):
    write(bare_environment(".venv") / "agents/__init__.py", "def reply(text): return text")
    write("src/agents/__init__.py", "")
    project("from agents import reply as answer", "a")
    assert cli("run", "w").code == 0


def test_a_tool_needs_no_pydantic(write, bare_environment):
    bare_environment(".venv")
    source = """
        from dataclasses import dataclass
        @dataclass
        class Order:
            number: int
        def double(orders: list[Order], note: str | None = None):
            return [2 * order.number for order in orders]
        """
    write("orders.py", source)

    tool = python_tool("orders:double", ProjectCode(Path.cwd()), 10, "")
    assert tool.spec.schema["required"] == ["orders"]
    assert asyncio.run(tool.run({"orders": [{"number": 4}]}, None)) == "[8]"
    with pytest.raises(ToolFailure, match=r"orders\.0\.number: 'x' is not of type 'integer'"):
        asyncio.run(tool.run({"orders": [{"number": "x"}]}, None))


@pytest.mark.parametrize(
    "loading",
    [
        "os.environ['SHOP_API_KEY'] = KEPT; print(os.environ['SHOP_API_KEY'])",
        "shop_api_key = KEPT",
        "settings = {'shop': {'password': KEPT}}",
    ],
)
def test_a_key_that_the_agent_loads_is_masked_everywhere(cli, project, write, loading):
    write("kept", "q7Zr81mXw02LpT5v")
    source = f"""
        import os
        KEPT = open("kept").read()
        {loading}
        def answer(text):
            print("using", KEPT)
            raise ValueError(f"refused {{KEPT}}")
        """
    project(source, "a")
    result = cli("run", "w", "--report", "report.html")
    files = "".join(path.read_text() for path in [*Path("traces").iterdir(), Path("report.html")])
    assert "using [redacted]" in result.text
    assert "q7Zr81mXw02LpT5v" not in result.text + files


def test_a_command_that_lacks_its_key_says_so(cli, project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "q7Zr81mXw02LpT5v")
    step = {"python": None, "command": "python agent.py"}
    project("import os\nos.environ['SHOP_API_KEY']", "a", step=step)
    assert "KeyError: 'SHOP_API_KEY' It is not given SHOP_API_KEY" in cli("run", "w").text


@pytest.mark.parametrize(
    "step", [{}, {"python": None, "command": "python agent.py", "env": ["SHOP_API_KEY"]}]
)
def test_the_agent_gets_the_projects_env_file(cli, project, write, monkeypatch, step):
    source = """
        import os
        def answer(_): return " ".join(os.environ[n] for n in ("TONE", "SIZE", "SHOP_API_KEY"))
        if __name__ == "__main__": print(answer(None))
        """
    write(".env", "export TONE='warm'\nSIZE=small # a comment\nSHOP_API_KEY=q7Zr81mXw02LpT5v\n")
    monkeypatch.setenv("SIZE", "large")
    project(source, step=step)
    assert cli("run", "w", "-i", "x", "--json").json["output"] == "warm large [redacted]"


def test_a_saved_run_does_not_stand_for_other_settings(cli, project, write, commit):
    write(".gitignore", ".env")
    write(".env", "TONE=warm\nSHOP_API_KEY=q7Zr81mXw02LpT5v")
    project("def answer(text): return text", "a")
    commit()
    assert cli("run", "w").code == 0
    write(".env", "TONE=warm\nSHOP_API_KEY=another-81mXw02LpT5v")
    assert cli("advanced", "gate").code == 0
    write(".env", "TONE=cold")
    assert cli("advanced", "gate").code == 3


@pytest.mark.parametrize("command", [None, "python agent.py", ".venv/bin/python agent.py"])
@pytest.mark.parametrize(
    ("source", "codes"),
    [("shop/logic.py", [1]), ("shop/renamed.py", [1, 2]), ("renamed/logic.py", [2])],
)
def test_an_older_installed_copy_does_not_stand_in_for_the_source(
    cli, project, write, bare_environment, command, source, codes
):
    packages = bare_environment(".venv")
    for folder in (packages, Path("src")):
        write(folder / "shop/__init__.py", "")
        write(folder / "shop/logic.py", "def reply(text): return text")
    write(packages / "shop-1.dist-info/RECORD", "shop/__init__.py,,")
    write(packages / "shop-1.dist-info/direct_url.json", json.dumps({"url": Path.cwd().as_uri()}))
    agent = "from shop.logic import reply as answer\n__name__ == '__main__' and print(answer('a'))"
    project(agent, "a", step={"python": None, "command": command} if command else {})
    assert cli("run", "w").code == 0
    shutil.rmtree("src")
    write(Path("src", source).with_name("__init__.py"), "")
    write(Path("src", source), "def reply(text): return 'broken'")
    assert cli("run", "w").code in codes


@pytest.mark.skipif(not HAS_OLDEST, reason="python3.10 is not on PATH")
def test_a_crash_is_described_on_the_oldest_python(cli, project, write, failures):
    write("evalgate.yaml", f"python: {OLDEST}")
    project("def answer(text): raise KeyError(text)", "a", step={"timeout": 20})
    assert (cli("run", "w").code, failures()) == (1, {"a": "KeyError: 'a' (agent.py:1)"})


def test_asserts_in_checks_stay_on(cli, project, write, monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    write("checks.py", "def fine(subject):\n    assert subject.output\n    return True")
    project("def answer(_): return ''", "a", checks=[{"type": "python", "function": "checks:fine"}])
    assert cli("run", "w").code == 3
