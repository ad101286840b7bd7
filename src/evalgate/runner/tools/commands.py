"""The tools that start a program. A method's docstring is the description that the model reads."""

import shlex

from evalgate.base.processes import narrow_environment, run_process
from evalgate.base.variables import fill_environment
from evalgate.runner.tools.folder import Folder
from evalgate.runner.tools.tool import ToolFailure
from evalgate.spec.tools import ToolSettings

MAX_CHANGED_FILES = 500
# A diff needs no grant, so it must start none of the programs that a repository can name.
_GIT_DIFF = (
    *("git", "-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"),
    *("--no-optional-locks", "--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv"),
    *("--no-color", "--no-renames", "--relative", "--submodule=short"),
)


class CommandTools:
    """Built-in tools that run a program. A model reads each method's docstring."""

    def __init__(self, folder: Folder, settings: ToolSettings) -> None:
        self.folder = folder
        self.settings = settings

    async def shell(self, command: str) -> str:
        """Run a shell command in the working folder, and return what it printed."""
        return await self._run("sh", "-c", command)

    async def git(self, arguments: str) -> str:
        """Run git in the working folder, with arguments such as: log --oneline -5"""
        return await self._run("git", *shlex.split(arguments))

    async def git_diff(self, revision: str = "HEAD") -> str:
        """Show how the files differ from a git revision, or across a range such as main...HEAD."""
        if revision.startswith("-") or ":" in revision:
            raise ToolFailure(f"{revision} is not a revision. Give a branch, a tag or a commit.")
        if self.folder.is_workspace and "shell" not in self.settings.allow:
            # A case's files could include a repository whose filters run commands.
            raise ToolFailure("git_diff needs the shell grant in a case's own folder.")
        await self._run("git", "rev-parse", "--git-dir")  # elsewhere, diff compares plain paths
        changed = await self._run(*_GIT_DIFF, "--name-only", "-z", revision, "--", errors=False)
        names = [n for n in changed.split("\0") if n and self.folder.shows(self.folder.path / n)]
        if len(names) > MAX_CHANGED_FILES:
            raise ToolFailure(f"{len(names):,} files differ. Choose a nearer revision.")
        # A name also selects all below it, which matters where a file has become a folder.
        names = [n for n in names if f"\0{n}/" not in f"\0{changed}"]
        return await self._run(*_GIT_DIFF, revision, "--", *names) if names else "No changes."

    async def test_runner(self) -> str:
        """Run the project's tests, and return their report."""
        return await self.shell(self.settings.test_command or "")

    async def lint(self) -> str:
        """Run the project's linter, and return its report."""
        return await self.shell(self.settings.lint_command or "")

    async def _run(self, *argv: str, errors: bool = True) -> str:
        """Return what the program printed; with `errors`, on both streams."""
        place, seconds = self.settings.place, self.settings.timeout
        env = narrow_environment((), place) | fill_environment(self.settings.env, place)
        try:
            done = await run_process(
                list(argv), stdin=b"", cwd=self.folder.path, env=env, timeout=seconds
            )
        except TimeoutError:
            raise ToolFailure(f"The command was stopped after {seconds:g} seconds.") from None
        printed = done.stdout + done.stderr if errors or done.code else done.stdout
        text = printed.decode(errors="replace")
        if done.code:
            raise ToolFailure(f"{text}\n[exit code {done.code}]".lstrip())
        return text
