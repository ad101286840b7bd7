"""The GitHub Actions workflow that gates pull requests, updates the snapshot and runs nightly."""

import json
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import PurePosixPath
from string import Template

from evalgate.base.errors import UsageError

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NO_INSTALL = "      # Install your project's dependencies here, if it has Python code of its own."


class _Recipe(Template):
    delimiter = "%"  # GitHub's own expressions start with $


def github_recipe(
    workflow: str,
    root: str = ".",
    key_variables: Sequence[str] = (),
    *,
    branch: str = "main",
    install: str = "",
    action: str = "./vendor/evalgate",
) -> str:
    """Return the text of a file for `.github/workflows/`.

    `root` is the project's folder from the top of the repository. Each key variable is set from
    the secret of its name. `install` is a shell command that installs the project's dependencies.
    """
    for name in key_variables:
        if not _VARIABLE.fullmatch(name):
            raise UsageError(f'"{name}" cannot name a secret. Use letters, digits and _.')
    keys = [f"          {name}: ${{{{ secrets.{name} }}}}" for name in dict.fromkeys(key_variables)]
    text = files(__package__).joinpath("github.yml.in").read_text(encoding="utf-8")
    return _Recipe(text if keys else text.replace("%keys\n", "")).substitute(
        workflow=_quoted(workflow),
        root=_quoted(str(PurePosixPath(root))),
        snapshots=_quoted(str(PurePosixPath(root, "snapshots/*.jsonl"))),
        branch=_quoted(branch),
        install=f"      - run: {_quoted(install)}" if install else _NO_INSTALL,
        action=action,
        keys="\n".join(["        env:", *keys]),
    )


def _quoted(text: str) -> str:
    if "${{" in text:
        raise UsageError(f'GitHub would read "{text}" as an expression. Rename it.')
    return json.dumps(text, ensure_ascii=False)
