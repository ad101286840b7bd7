"""The names of the built-in tools, and what each needs from `evalgate.yaml`."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from evalgate.base.errors import EvalgateError, UsageError, suggest
from evalgate.base.values import as_text
from evalgate.base.variables import fill_environment
from evalgate.runner.tools.commands import CommandTools
from evalgate.runner.tools.files import FileTools
from evalgate.runner.tools.folder import Folder
from evalgate.runner.tools.tool import Tool, ToolFailure
from evalgate.spec.tools import ToolSettings
from evalgate.trials import ToolSpec
from evalgate.worker.tools import BadArguments, call_tool, describe_tool

FILE_TOOLS = ("ls", "glob", "grep", "read_file", "file_write", "str_replace")
COMMAND_TOOLS = ("shell", "git", "git_diff", "test_runner", "lint")
NAMES = (*FILE_TOOLS, *COMMAND_TOOLS, "file_read", "file_ops", "web_search")
# git is a shell too: its aliases and hooks run any command.
_GRANTS = {"file_write": "write", "str_replace": "write", "shell": "shell", "git": "shell"}
_COMMANDS = {"test_runner": ("test_command", "pytest -q"), "lint": ("lint_command", "ruff check")}


def builtin_tools(
    name: str, root: Path, settings: ToolSettings, place: str, answers: Collection[str]
) -> list[Tool]:
    """Return the tools that a name stands for, or say what it lacks."""
    if name not in NAMES:
        forms = "Other tools are named mcp:SERVER:TOOL or python:MODULE:FUNCTION."
        raise UsageError(f'there is no tool "{name}". {suggest(name, NAMES)} {forms}', place)
    members = FILE_TOOLS if name == "file_ops" else (name,)
    for grant in {_GRANTS[member] for member in members if member in _GRANTS}:
        if grant not in settings.allow:
            power = "changes files" if grant == "write" else "runs any command"
            fix = f"To grant that, put `tools: {{allow: [{grant}]}}` in evalgate.yaml."
            raise UsageError(f'the tool "{name}" {power}. {fix}', place)
    if name in _COMMANDS and not getattr(settings, key := _COMMANDS[name][0]):
        example = f"`tools: {{{key}: {_COMMANDS[name][1]}}}`"
        raise UsageError(
            f'the tool "{name}" needs a command, as {example} in evalgate.yaml.', place
        )
    if not (root / settings.folder).is_dir():
        problem = f'the tools\' folder "{settings.folder}" does not exist. Check the path.'
        raise UsageError(problem, settings.place)
    if name in COMMAND_TOOLS:
        fill_environment(settings.env, settings.place)
    return [_tool(member, root, settings, answers) for member in members]


def _tool(name: str, root: Path, settings: ToolSettings, answers: Collection[str]) -> Tool:
    def method(workspace: Path | None) -> Any:
        folder = Folder(root, settings, workspace, answers)
        if name in COMMAND_TOOLS:
            return getattr(CommandTools(folder, settings), name)
        return getattr(FileTools(folder), "read_file" if name == "file_read" else name)

    async def run(arguments: dict[str, Any], workspace: Path | None) -> str:
        try:
            return as_text(await call_tool(method(workspace), arguments))
        except OSError as error:  # without the path, which differs from trial to trial
            raise ToolFailure(f"{error.strerror}.") from None
        except (EvalgateError, ValueError, BadArguments) as error:
            raise ToolFailure(str(error)) from None

    found = describe_tool(method(None), name)
    return Tool(ToolSpec(name, found["description"], found["schema"]), run)
