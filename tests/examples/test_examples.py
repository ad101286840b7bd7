"""Each example passes with a model that behaves, and fails when it or the code does not."""

import re
import shutil
from pathlib import Path

import pytest
from fake_provider import Answer, text_of

from evalgate.trials.reader import read_trials

pytestmark = pytest.mark.fresh_workers

EXAMPLES = Path(__file__).parents[2] / "examples"


def copy(name):
    shutil.copytree(EXAMPLES / name, ".", dirs_exist_ok=True)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def test_a_pydantic_ai_agent_reports_its_tool_calls_and_usage(cli, provider):
    def model(request):
        if len(request.messages) > 1:
            return Answer(f"It is {request.prompt}.", usage=(100, 10))
        tool = "cancel_order" if "cancel" in request.prompt else "order_status"
        number = int(re.search(r"\d+", request.prompt)[0])
        return Answer(tool_calls=[(tool, {"number": number})], usage=(100, 10))

    copy("pydantic-ai")
    provider.reply = model
    passed = cli("run", "support", "--json")
    usage = passed.json["totals"]["usage"]
    assert (passed.code, usage["input_tokens"], usage["output_tokens"]) == (0, 400, 40)
    assert usage["cost_usd"] > 0
    provider.reply = lambda request: "It was shipped, or cancelled."
    guessed = cli("run", "support")
    assert (guessed.code, "order_status" in guessed.text) == (1, True)


def test_a_broken_mcp_tool_fails_the_diff(cli, provider):
    def model(request):
        match len(request.messages):
            case 1:
                return Answer(tool_calls=[("find_part", {"name": request.prompt})])
            case 3:
                return Answer(tool_calls=[("count_part", {"code": request.prompt})])
        return request.prompt

    copy("mcp-server")
    provider.reply = model
    assert cli("test", "snapshot", "stock").code == 0
    assert {trial.status for trial in read_trials(["snapshots"])} == {"passed"}
    edit("server.py", "STOCK[code][1]", "STOCK[code][1] - 1")
    assert cli("test", "diff", "stock").code == 1


@pytest.mark.skipif(not shutil.which("perl"), reason="needs perl")
def test_an_edit_to_a_perl_command_fails_the_diff(cli):
    copy("command")
    assert cli("test", "snapshot", "route").code == 0
    assert cli("test", "diff", "route").code == 0
    edit("route.pl", "|refund", "")
    broken = cli("test", "diff", "route")
    assert (broken.code, "refund" in broken.text) == (1, True)


def test_the_file_editing_benchmark_tells_its_variants_apart(cli, provider):
    def model(request):
        if len(request.messages) > 1:
            return "Done."
        edits = [("settings.ini", "8000", "9000")]
        if "Rename" in text_of(request.messages[0]["content"]):
            names = ["store.py", "main.py"] if "every place" in request.system else ["store.py"]
            edits = [(name, "fetch", "load") for name in names]
        schema = next(t for t in request.body["tools"] if t["name"] == "str_replace")
        keys = schema["input_schema"]["required"]
        return Answer(tool_calls=[("str_replace", dict(zip(keys, e, strict=True))) for e in edits])

    copy("file-editing")
    provider.reply = model
    assert cli("run", "edits", "--variant=all", "--no-gate", "--report=edits.html").code == 0
    failed = {(t.variant, t.case.id) for t in read_trials(["traces"]) if t.status != "passed"}
    assert failed == {("default", "rename"), ("larger", "rename")}
    assert not Path("settings.ini").exists()
