"""Make the README's pictures from a real run of the example workflow. Needs chromium on PATH."""

import asyncio
import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from evalgate.cli.tui.app import PALETTE, EvalgateApp
from evalgate.cli.tui.browser import Browser
from evalgate.cli.tui.page import Page

PICTURES = Path(__file__).resolve().parents[1] / "docs/pictures"
EDIT = ("prompts/example-router.edited.md", "prompts/example-router.md")
DIFF = ("test", "diff", "example")
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --window-size=1100,1400"
)


def evalgate(*arguments: str, expected: int = 0) -> str:
    """Run a command at a terminal, and return what it shows."""
    screen, terminal = os.openpty()
    environment = {"TERM": "xterm", "COLUMNS": "80", "LANG": "C.UTF-8"}
    argv = [sys.executable, "-m", "evalgate", *arguments]
    shown = b""
    with subprocess.Popen(argv, stdout=terminal, env=environment) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux says that the terminal was closed
            while part := os.read(screen, 65536):
                shown += part
    os.close(screen)
    if process.returncode != expected:
        sys.exit(f"{shown.decode()}Expected exit {expected}, and got {process.returncode}.")
    return shown.decode().replace("\r\n", "\n")


def save_svg(name: str, svg: str) -> None:
    """Rich's SVG names fonts on the web. Any monospace font will do."""
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code,", "Menlo, Consolas, DejaVu Sans Mono,")
    svg = re.sub(r"terminal-\d+", "t", svg)
    lines = (line.strip() for line in svg.splitlines())
    (PICTURES / name).write_text("\n".join(filter(None, lines)) + "\n", encoding="utf-8")


def verdict_picture(shown: str) -> str:
    console = Console(file=io.StringIO(), width=80, record=True)
    for command in (("cp", *EDIT), ("evalgate", *DIFF)):
        console.print(Text.assemble(("$ ", "dim"), (" ".join(command), "bold")))
    console.print(Text.from_ansi(shown.rstrip()))
    return console.export_svg(title="", theme=PALETTE)


async def ui_picture() -> str:
    """Show the diff's trace in the browser."""
    app = EvalgateApp()
    async with app.run_test(size=(100, 26)) as pilot:
        await pilot.press("down", "down", "down", "down", "enter", "enter", "enter")
        async with asyncio.timeout(60):
            while not (
                isinstance(app.screen, Browser) and len(app.screen.query_one(Page).lines) > 1
            ):
                await pilot.pause(0.1)
        await pilot.press("down")
        await app.workers.wait_for_complete()
        await pilot.pause()
        return app.export_screenshot(simplify=True)


def photograph(page: Path, picture: Path) -> None:
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*CHROMIUM_FLAGS.split(), *as_root, f"--user-data-dir={profile}"]
        argv = ["chromium", *flags, f"--screenshot={picture}", page.resolve().as_uri()]
        subprocess.run(argv, check=True, capture_output=True)


def main() -> None:
    if not shutil.which("chromium"):
        sys.exit("chromium is not on PATH. Install it.")
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
        evalgate("init")
        evalgate("test", "snapshot", "example")
        shutil.copy(*EDIT)
        save_svg("verdict.svg", verdict_picture(evalgate(*DIFF, expected=1)))
        evalgate(*DIFF, "--report", "report.html", expected=1)
        photograph(Path("report.html"), PICTURES / "report.png")
        save_svg("ui.svg", asyncio.run(ui_picture()))


if __name__ == "__main__":
    main()
