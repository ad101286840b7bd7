"""Approve, modify or skip each edit of a prompt, at a terminal."""

import asyncio
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import typer
from msgspec.structs import replace
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evalgate.base.files.text import read_text, write_text
from evalgate.cli.options import OutputOptions
from evalgate.cli.shell import finish
from evalgate.commands.improve import PromptEdit, objection, review
from evalgate.report.model import Report
from evalgate.report.safe_text import for_terminal

_QUESTION = "[a]pprove, [m]odify or [s]kip? "


def review_at_terminal(
    report: Report, edits: Sequence[PromptEdit], output: OutputOptions
) -> NoReturn:
    """Show the verdict first; the diffs follow side by side."""
    sections = [section for section in report.sections if section.syntax != "diff"]
    with suppress(typer.Exit):
        finish(replace(report, sections=sections, next=""), output)
    # Asked outside the event loop, where Ctrl-C ends a question at once.
    answers = iter([_ask(edit) for edit in edits])

    async def decide(_: PromptEdit) -> str | None:
        return next(answers)

    for line in asyncio.run(review(edits, decide)):
        _say(line)
    raise typer.Exit(report.exit_code)


def _ask(edit: PromptEdit) -> str | None:
    text = edit.after
    _show(edit)
    while True:
        problem = objection(edit, text)
        _say(
            f"This cannot be written: {problem}.\n[m]odify or [s]kip? " if problem else _QUESTION,
            end="",
        )
        typed = sys.stdin.readline()
        answer = typed.strip().lower()
        if not typed or answer in ("s", "skip"):
            return None
        if answer in ("a", "approve") and not problem:
            return text
        if answer in ("m", "modify"):
            text = _in_editor(text)
            _show(replace(edit, after=text, validated=edit.validated and text == edit.after))


def _show(edit: PromptEdit) -> None:
    table = Table(expand=True)
    table.add_column(Text(for_terminal(f"{edit.role}: now")), ratio=1, overflow="fold")
    table.add_column("accepted" if edit.validated else "unvalidated", ratio=1, overflow="fold")
    for old, new, differs in edit.side_by_side():
        table.add_row(_cell(old, "-", "red", differs), _cell(new, "+", "green", differs))
    Console(stderr=True).print(table)


def _cell(line: str | None, sign: str, colour: str, differs: bool) -> Text:
    if line is None:
        return Text()
    return Text(for_terminal(f"{sign if differs else ' '} {line}"), colour if differs else "")


def _in_editor(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="evalgate-") as folder:
        draft = Path(folder) / "prompt.md"
        write_text(draft, text)
        try:
            subprocess.run([*shlex.split(editor), draft], check=True)
        except (OSError, ValueError, subprocess.CalledProcessError):
            _say(f'The editor "{editor}" failed, so nothing changed. Set $EDITOR to another.')
            return text
        return read_text(draft)


def _say(text: str, end: str = "\n") -> None:
    print(for_terminal(text), end=end, file=sys.stderr, flush=True)
