import asyncio
import json
import shutil
from pathlib import Path

import pytest
from textual import events

from evalgate.cli.tui import process
from evalgate.cli.tui.app import EvalgateApp
from evalgate.cli.tui.menus import MENUS

HOSTILE = "[/bold] [link=x]\x1b[2J"
HOSTILE_SHOWN = "[/bold] [link=x]\\x1b[2J"


class User:
    """Sees only the screen, and has only the keyboard."""

    def __init__(self, pilot):
        self.app, self.press = pilot.app, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def sees(self, text):
        for _ in range(1200):
            if text in self.screen:
                return
            await asyncio.sleep(0.05)
        pytest.fail(f"{text!r} never showed:\n{self.screen}")

    async def opens(self, menu, title):
        await self.sees("Tab ")
        number, actions = next((n, m.actions) for n, m in enumerate(MENUS) if m.title == menu)
        place = [action.title for action in actions].index(title)
        await self.press("left", "home", *["down"] * number, "enter")
        await self.press("home", *["down"] * place, "enter")

    async def starts(self, menu, title):
        await self.opens(menu, title)
        await self.sees("Start")
        await self.press("enter")


def play(script):
    async def run():
        async with EvalgateApp().run_test(size=(80, 24)) as pilot:
            await script(User(pilot))

    asyncio.run(run())


@pytest.fixture
def agent(write):
    def lay_out(body, more_steps=""):
        write("agent.py", f"import os, sys, time\nasync def answer(text):\n    {body}\n")
        steps = f'[{{id: answer, python: "agent:answer"}}, {more_steps}]'
        cases = json.dumps([{"id": "a[/x]", "input": HOSTILE, "expected": "right"}])
        write("workflows/mine.yaml", f"steps: {steps}\ncases: {cases}\nchecks: [{{type: equals}}]")

    return lay_out


def test_a_newcomer_runs_analyzes_snapshots_and_diffs_from_an_empty_folder():
    async def script(user):
        await user.starts("Run", "Run a workflow")
        await user.sees("cases passed")
        await user.press("m")
        await user.starts("Analyze", "Failures")
        await user.sees("Wrong answer")
        await user.press("m")
        await user.starts("Test", "Snapshot")
        await user.sees("Enter next")
        Path("prompts").mkdir()
        edited = Path(__file__).parents[3] / "prompts/example-router.edited.md"
        shutil.copy(edited, "prompts/example-router.md")
        await user.press("enter")
        await user.sees("$ evalgate test diff example")
        await user.press("enter")
        await user.sees("FAIL  example")
        await user.press("q")
        assert user.app.return_code == 0

    play(script)


def test_code_that_prints_and_blocks_neither_corrupts_nor_freezes_the_screen(
    agent, capfd, monkeypatch
):
    agent("os.write(2, text.encode() + b'\\n'); time.sleep(600)")
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.2)

    async def script(user):
        await user.starts("Run", "Run a workflow")
        await user.sees(HOSTILE_SHOWN)
        await user.sees("0/1")
        child = user.app.screen.process
        await user.press("q")
        await user.sees("Keep going")
        await user.press("escape")
        await user.sees("Running")
        await user.press("escape")
        await user.sees("Keep going")
        await user.press("right", "enter")
        await user.sees("Cancelled, so there is no verdict.")
        assert child.exit_code is not None

    play(script)
    assert "[2J" not in "".join(capfd.readouterr())


def test_a_command_that_dies_has_no_verdict(agent):
    agent("os.kill(os.getppid(), 9)")

    async def script(user):
        await user.starts("Run", "Run a workflow")
        await user.sees("ended with code -9 and no report")

    play(script)


@pytest.mark.parametrize(("keys", "verdict"), [(["right", "enter"], "PASS"), (["enter"], "FAIL")])
def test_an_approval_step_asks(agent, keys, verdict):
    agent("return 'right'", "{id: send, approval: true, depends_on: [answer]}")

    async def script(user):
        await user.starts("Run", "Run a workflow")
        await user.sees('Approve step "send"?')
        await user.sees("│ right")
        await user.press(*keys)
        await user.sees(f"{verdict}  mine")

    play(script)


def test_a_form_shows_its_command_and_keeps_its_values_after_an_error():
    async def script(user):
        await user.opens("Run", "Run a workflow")
        await user.press("down", "down", "enter")
        await user.sees("haiku")
        await user.press("h", "a", "enter", "down", "down", "down", "enter")
        await user.sees("Type here")
        user.app.post_message(events.Paste("one\rtwo"))
        await user.sees("one two")
        await user.press("down", "down", "down", "enter", "q", "enter")
        await user.sees("▶ Start")
        line = "evalgate run example -m haiku -i 'one\ntwo' --max-budget-usd q"
        await user.press("c")
        assert user.app.clipboard == line
        await user.press("home", "enter")
        await user.sees("Invalid value for '--max-budget-usd'")
        assert "Traceback" not in user.screen
        await user.press("escape")
        await user.sees("Model     haiku")

    play(script)


def test_the_browser_draws_the_chosen_case(agent, cli):
    agent("return text")
    cli("run", "mine", "--trace-jsonl", "traces/t.jsonl")

    async def script(user):
        await user.opens("Traces", "Browse")
        await user.sees("traces/t.jsonl")
        await user.press("enter")
        await user.sees(HOSTILE_SHOWN)
        assert "✗ a[/x]" in user.screen and "█" in user.screen
        assert "$ evalgate advanced trace traces/t.jsonl --case 'a[/x]'" in user.screen

    play(script)


def test_a_command_does_what_it_does_at_a_terminal_and_not_in_a_pipe(agent, cli):
    agent("return 'right'")
    cli("run", "mine")
    ending = asyncio.run(process.CommandProcess(["advanced", "eval", "mine"]).ending())
    assert not ending.is_error, ending.report.headline
    assert Path(ending.report.traces[0]).is_file()


def test_a_suggested_edit_is_written_only_once_it_is_approved(provider, write, cli):
    prompt = write("prompts/painter.md", "Name the colour.")
    write("evalgate.yaml", "model: openai:small")
    write(
        "workflows/paint.yaml",
        """
        steps: [{id: paint, role: painter, checks: [{type: enum, values: [red]}]}]
        cases: [{input: rose}, {input: blood}, {input: ruby}]
        """,
    )
    provider.reply = lambda request: "It is red."
    cli("run", "paint")
    provider.reply = lambda request: "```\nSay one word.\n```"

    async def script(user):
        await user.starts("Analyze", "Suggest edits")
        await user.sees("Enter review edits")
        await user.press("enter")
        await user.sees("+ Say one word.")
        await user.press("escape")
        await user.sees("Skipped prompts/painter.md")
        assert prompt.read_text() == "Name the colour."
        await user.press("enter")
        await user.sees("Write this to prompts/painter.md?")
        await user.press("right", "right", "enter")
        await user.sees("Esc done")
        await user.press("q", "escape")
        await user.sees("+ qSay one word.")
        await user.press("right", "enter")
        await user.sees("Wrote prompts/painter.md (unvalidated)")

    play(script)
    assert prompt.read_text().strip() == "qSay one word."


def test_korean_is_offered_as_model_translated_and_is_saved(write):
    config = write("evalgate.yaml", "model: haiku # cheap\n")

    async def script(user):
        await user.opens("Settings", "Language")
        await user.sees("한국어 (model-translated)")
        await user.press("down", "enter")
        await user.sees("language: ko")
        await user.press("escape")
        await user.sees("워크플로")

    play(script)
    assert config.read_text() == "model: haiku # cheap\nlanguage: ko\n"
