"""The variables that a project's own code gets from its .env file."""

import os
from pathlib import Path

from evalgate.base.files.text import repository_of
from evalgate.base.redaction import read_env_file, register_variables
from evalgate.base.secret_values import secrets_in
from evalgate.base.values import digest


def env_file(root: Path, top: Path | None = None) -> Path | None:
    """Return the nearest .env, from the project's root up to `top`, by default its repository's."""
    top = top or repository_of(root) or root
    folders = (folder for folder in (root, *root.parents) if folder.is_relative_to(top))
    return next(filter(Path.is_file, (folder / ".env" for folder in folders)), None)


def env_variables(root: Path, top: Path | None = None) -> dict[str, str]:
    """Return the .env file's variables, with their secrets masked. Exported values win."""
    written = read_env_file(path) if (path := env_file(root, top)) else {}
    found = {name: os.environ.get(name, v) for name, v in written.items() if v is not None}
    register_variables(found)
    return found


def env_digest(root: Path) -> str:
    """Digest the settings in .env, which git does not see. A new key is not a new system."""
    settings = {n: v for n, v in env_variables(root).items() if not any(secrets_in(n, v))}
    return digest(settings) if settings else ""
