import asyncio
import io
import json
import sys
from pathlib import Path

import pytest

from evalgate.base.errors import UsageError
from evalgate.commands.improve import PromptEdit, review

BEFORE, AFTER = "Name the colour.\n", "Name the colour in one word.\n"


@pytest.fixture
def suggest(colours):
    colours.lay_out(
        step="checks: [{type: enum, values: [red, green, blue]}]", validation=0, held_out=0
    )
    colours.cli("run", "colours")
    colours.propose = lambda request: f"```\n{AFTER}```"
    return lambda *flags, **stdin: colours.cli(
        "advanced", "improve", "-d", "traces", *flags, **stdin
    )


@pytest.fixture
def at_terminal(monkeypatch):
    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    monkeypatch.setattr(io, "TextIOWrapper", Terminal)


def test_a_suggestion_is_marked_and_names_its_cluster_and_confidence(suggest, colours):
    result = suggest()
    assert result.code == 0
    assert "UNVALIDATED" in result.stdout
    assert "high confidence" in result.text
    assert 'Wrong format at step "paint", 12 times' in result.text
    assert f"+{AFTER}" in result.stdout
    assert colours.prompt.read_text() == BEFORE


@pytest.mark.parametrize(
    ("flags", "code", "text"),
    [
        (["--apply"], 2, BEFORE),
        (["--unvalidated"], 0, BEFORE),
        (["--apply", "--unvalidated", "--dry-run"], 0, BEFORE),
        (["--apply", "--unvalidated"], 0, AFTER),
    ],
)
def test_writing_a_suggestion_takes_both_flags(suggest, colours, flags, code, text):
    assert (suggest(*flags).code, colours.prompt.read_text()) == (code, text)


def test_failures_that_no_prompt_can_cure_ask_no_proposer(colours, write):
    write("shop.py", "def paint(item):\n    raise ValueError('dry')\n")
    colours.lay_out(step='python: "shop:paint"')
    colours.cli("run", "colours")
    result = colours.cli("advanced", "improve", "-d", "traces")
    assert "Not a matter of prompts: Crash" in result.text
    assert not colours.provider.requests


def test_a_built_in_prompt_is_copied_into_the_project(suggest, colours, monkeypatch, tmp_path):
    built_in = tmp_path / "built-in/prompts/painter.md"
    built_in.parent.mkdir(parents=True)
    colours.prompt.rename(built_in)
    monkeypatch.setattr("evalgate.project.folder.BUILTIN", built_in.parents[1])
    assert suggest("--apply", "--unvalidated").code == 0
    assert (built_in.read_text(), colours.prompt.read_text()) == (BEFORE, AFTER)


@pytest.mark.parametrize(
    ("typed", "text"),
    [("a\n", AFTER), ("s\n", BEFORE), ("", BEFORE), ("\nwhat\nm\na\n", f"{AFTER}Mine.")],
)
def test_a_terminal_offers_approve_modify_and_skip(
    suggest, colours, at_terminal, monkeypatch, typed, text
):
    editor = "import sys; open(sys.argv[1], 'a').write('Mine.')"
    monkeypatch.setenv("VISUAL", f"{sys.executable} -S -c {json.dumps(editor)}")
    result = suggest(stdin=typed)
    assert any("- Name the colour." in row and "+ Name" in row for row in result.stderr.split("\n"))
    assert colours.prompt.read_text() == text


def test_a_rejected_candidate_is_not_offered_at_a_terminal(colours, write, at_terminal):
    write("mine.md", AFTER)
    result = colours.cli("advanced", "improve", "colours", "--candidate", "mine.md", stdin="a\n")
    assert (result.code, colours.prompt.read_text()) == (1, BEFORE)


def reviewed(write, answers):
    edits = [
        PromptEdit(r, "Old {x}", "New {x}", str(write(f"{r}.md", "Old {x}")), True) for r in answers
    ]

    async def decide(edit):
        return answers[edit.role]

    return asyncio.run(review(edits, decide))


def test_approving_part_of_an_accepted_candidate_is_unvalidated(write):
    assert reviewed(write, {"a": "New {x}", "b": "New {x}"}) == ["Wrote a.md.", "Wrote b.md."]
    lines = reviewed(write, {"a": "New {x}", "b": None})
    assert lines == ["Wrote a.md (unvalidated).", "Skipped b.md."]


def test_if_one_modified_text_is_unsound_no_file_is_written(write):
    with pytest.raises(UsageError, match="drops the placeholder"):
        reviewed(write, {"a": "New {x}", "b": "Mine"})
    assert Path("a.md").read_text() == "Old {x}"
