"""The table of commands. Only the one that is asked for gets imported and built."""

import atexit
import gc
import sys
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from functools import wraps
from importlib import import_module
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperGroup
from typer.main import get_command

from evalgate.base.errors import UsageError, require_posix
from evalgate.cli.options import with_flags


class Group(NamedTuple):
    """A command that holds other commands."""

    help: str
    commands: dict[str, "str | Group"]  # name: "module:function" under evalgate.cli


COMMANDS: dict[str, str | Group] = {
    "init": "init:init",
    "doctor": "doctor:doctor",
    "list": Group(
        "List workflows or roles.", {"workflows": "listing:workflows", "roles": "listing:roles"}
    ),
    "run": "run:run",
    "test": Group(
        "Save a baseline, and test a change against it.",
        {
            "snapshot": "regression:snapshot",
            "diff": "regression:diff",
            "accept": "regression:accept",
            "list": "regression:list_snapshots",
        },
    ),
    "analyze": "analyze:analyze",
    "advanced": Group(
        "Rules, A/B tests, prompt improvement, monitoring and more.",
        {
            "gate": "gate:gate",
            "eval": "rescore:rescore",
            "ab-test": "ab_test:ab_test",
            "diff-eval": "revisions:diff_eval",
            "version-diff": "revisions:version_diff",
            "blame": "blame:blame",
            "coverage": "coverage:coverage",
            "improve": "improve:improve",
            "calibrate": "calibrate:calibrate",
            "viz": "graph:viz",
            "step": "graph:step",
            "trace": "trace:trace",
            "to-cases": "to_cases:to_cases",
            "export": "export:export",
            "monitor": Group(
                "Show health, cost and quality over time.",
                {name: f"monitor:{name}" for name in ("status", "cost", "quality")},
            ),
            "mcp": Group(
                "List, add and remove MCP servers.",
                {"list": "mcp:list_servers", "add": "mcp:add", "remove": "mcp:remove"},
            ),
            "rag": Group(
                "Index and search documents.", {"index": "rag:index", "search": "rag:search"}
            ),
        },
    ),
    "serve": "serve:serve",
}


class _LazyCommands(MutableMapping[str, Any]):
    def __init__(self, table: dict[str, str | Group]) -> None:
        self._entries: dict[str, Any] = dict(table)

    def __getitem__(self, name: str) -> Any:
        entry = self._entries[name]
        if isinstance(entry, Group):
            group = TyperGroup(
                name=name, help=entry.help, rich_markup_mode=None, no_args_is_help=True
            )
            group.commands = _LazyCommands(entry.commands)
            self[name] = group
        elif isinstance(entry, str):
            module, _, function = entry.partition(":")
            app = typer.Typer(add_completion=False, rich_markup_mode=None)
            command = getattr(import_module(f"evalgate.cli.{module}"), function)
            summary = command.__doc__.partition("\n")[0]
            app.command(name, short_help=summary)(_reporting_errors(name, with_flags(command)))
            self[name] = get_command(app)
        return self._entries[name]

    def __setitem__(self, name: str, command: Any) -> None:
        self._entries[name] = command

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def _reporting_errors(name: str, command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def guarded(**arguments: Any) -> None:
        from evalgate.cli.failure import reported

        reports = arguments.get("reports") or ()
        with reported(name, as_json=bool(arguments.get("json")), reports=reports):
            command(**arguments)

    return guarded


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Know before merging whether a change made your LLM system worse.

    Exit codes: 0 pass, 1 quality failed, 2 bad usage or configuration, 3 inconclusive.
    """
    if version:
        from importlib.metadata import version as installed

        typer.echo(f"evalgate {installed('evalgate-toolkit')}")
        raise typer.Exit
    if context.invoked_subcommand is not None:
        return
    if sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty():
        from evalgate.cli.tui.app import open_ui

        raise typer.Exit(open_ui())
    typer.echo(context.get_help())


def build() -> TyperGroup:
    """Return the root command. No other command's module is imported until it is used."""
    app = typer.Typer(
        rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback(invoke_without_command=True)(_root)
    root = get_command(app)
    assert isinstance(root, TyperGroup)
    root.commands = _LazyCommands(COMMANDS)
    return root


def _remove_old_reports(words: Sequence[str]) -> None:
    """However this command ends, even by a kill or a mistyped flag, no older report outlives it."""
    named = [word for flag, word in pairwise(words) if flag == "--report"]
    named += [word.partition("=")[2] for word in words if word.startswith("--report=")]
    if named and {"-h", "--help"}.isdisjoint(words):
        from evalgate.report.files import remove_reports

        remove_reports(named)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, by default `sys.argv`. It always ends in SystemExit."""
    try:
        require_posix()
    except UsageError as refusal:
        print(refusal, file=sys.stderr)
        sys.exit(refusal.exit_code)
    gc.set_threshold(10_000)  # imports and trials make many objects, and little garbage
    atexit.register(gc.freeze)  # taking every module apart would only delay the exit
    # Text that the locale cannot show must not end a run.
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    _remove_old_reports(sys.argv[1:] if arguments is None else arguments)
    build().main(arguments, prog_name="evalgate")
