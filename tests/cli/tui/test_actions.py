import ast
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from evalgate.base.errors import UsageError
from evalgate.cli import tui
from evalgate.cli.main import build
from evalgate.cli.tui import dashboard, home, review, running
from evalgate.cli.tui.action import ON, FileAction
from evalgate.cli.tui.file_actions import import_command, import_file
from evalgate.cli.tui.korean import KOREAN
from evalgate.cli.tui.menus import MENUS, action_for
from evalgate.project.folder import Project

ACTIONS = [action for menu in MENUS for action in menu.actions]
COMMANDS = [action for action in ACTIONS if not isinstance(action, FileAction)]
NUMBERS = ("Budget", "Limit", "Most calls", "Repeats")


def sample(field, text):
    if field.kind == "switch":
        return ON
    if field.label in NUMBERS:
        return "3"
    if field.label == "Format":
        return "mermaid"
    return f"{text}{field.label}".replace(" ", "" if field.kind == "words" else " ")


def parsed(line):
    program, *words = shlex.split(line)
    assert program == "evalgate"
    command = build()
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command.make_context("evalgate", words).params


@pytest.mark.parametrize("text", ['it\'s $(a) "b" 한글 ', "--"])
@pytest.mark.parametrize("action", COMMANDS, ids=lambda action: action.title)
def test_each_shown_command_parses_and_carries_every_value(action, text):
    values = {field.label: sample(field, text) for field in action.fields}
    line = action.command_line(values)
    assert shlex.split(line)[1:] == action.arguments(values)
    taken = parsed(line).values()
    arrived = {str(each) for v in taken for each in (v if isinstance(v, tuple | list) else [v])}
    texts = [values[f.label] for f in action.fields if f.kind != "switch"]
    assert {text for text in texts if text != "3"} <= arrived


@pytest.mark.parametrize("action", COMMANDS, ids=lambda action: action.title)
def test_the_required_fields_are_enough_for_the_command(action):
    assert parsed(action.command_line({f.label: "x" for f in action.fields if not f.unset}))


@pytest.mark.parametrize(
    ("line", "title"),
    [
        ("evalgate analyze 'traces/a b.jsonl'", "Failures"),
        ("evalgate analyze --generate-rules", "Generate rules"),
        ("evalgate test diff triage --variant terse", "Diff"),
        ("evalgate test accept triage --reason meant --against main", "Accept"),
        ("evalgate test snapshot triage --update", "Snapshot"),
        ("evalgate advanced mcp list --tools", "Tools"),
    ],
)
def test_a_suggested_command_opens_the_form_that_gives_it(line, title):
    action, values = action_for(line)
    assert (action.title, action.command_line(values)) == (title, line)


@pytest.mark.parametrize("line", ["", "cp a b", "evalgate run a --shard 1/2", "evalgate run a b"])
def test_a_command_that_no_form_can_give_is_not_offered(line):
    assert action_for(line) is None


def test_korean_has_every_phrase_and_no_other():
    phrases = {menu.title for menu in MENUS} | {does for _, does in home.FIRST_STEPS}
    phrases |= {*dashboard.COLUMNS, *dashboard.FIGURES, *review.ANSWERS, *review.TITLES}
    phrases |= {*running.APPROVAL_ANSWERS, running.GO_ON, ON}
    for action in ACTIONS:
        phrases |= {action.title, action.summary}
        phrases |= {text for f in action.fields for text in (f.label, f.help, f.unset) if text}
    for path in Path(tui.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("say", "_say"):
                said = node.args[0]
                branches = [said.body, said.orelse] if isinstance(said, ast.IfExp) else [said]
                phrases |= {each.value for each in branches if isinstance(each, ast.Constant)}
    assert phrases == KOREAN.keys()
    assert all(english.count("{}") == korean.count("{}") for english, korean in KOREAN.items())


@pytest.fixture
def elsewhere(write, tmp_path, monkeypatch):
    write("other/workflows/triage.yaml", "steps: [{id: a, role: router}]\ncases: triage.csv")
    write("other/workflows/triage.csv", "input\nhello\n")
    write("other/prompts/router.md", "Route it.")
    for name in ("by-ui", "by-shell"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "by-ui")
    return {"File": "../other/workflows/triage.yaml"}


def files(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_an_import_brings_prompts_and_cases_as_its_shown_command_does(elsewhere, tmp_path):
    subprocess.run(import_command(Project(), elsewhere), shell=True, cwd=tmp_path / "by-shell")
    import_file(Project(), elsewhere)
    assert files(tmp_path / "by-ui") == files(tmp_path / "by-shell") == files(tmp_path / "other")


def test_an_import_replaces_nothing(elsewhere, write, tmp_path):
    write("by-ui/prompts/router.md", "Mine.")
    with pytest.raises(UsageError, match=r"prompts/router\.md: this file exists already"):
        import_file(Project(), elsewhere)
    assert files(tmp_path / "by-ui") == {"prompts/router.md": "Mine."}


def test_without_a_terminal_it_prints_help_and_loads_no_ui():
    argv = [sys.executable, "-X", "importtime", "-m", "evalgate"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert "Usage: evalgate" in done.stdout
    assert "textual" not in done.stderr
