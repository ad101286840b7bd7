"""Finds the Python that a project's code runs under."""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from evalgate.base.errors import UsageError
from evalgate.base.files.text import repository_of


class Interpreter(NamedTuple):
    """A Python program, and why it was chosen."""

    path: str
    source: str


def find_interpreter(root: Path, configured: str | None, place: str = "") -> Interpreter:
    """Take `python:` of evalgate.yaml, else the active environment, else `.venv`, else ours.

    A CI job names its own Python in EVALGATE_DEFAULT_PYTHON, which then stands in for ours.
    """
    if configured:
        named = root / Path(configured).expanduser()
        path = shutil.which(named / "bin/python" if named.is_dir() else named)
        if not (path := path or ("/" not in configured and shutil.which(configured)) or None):
            fix = "Give the path of an interpreter or of a virtual environment."
            raise UsageError(f'python: "{configured}" is not a program. {fix}', place)
        return Interpreter(str(path), "`python:` in evalgate.yaml")
    # conda's base environment is active in every shell, which says nothing about this project.
    conda = os.environ.get("CONDA_DEFAULT_ENV") != "base" and os.environ.get("CONDA_PREFIX")
    active = os.environ.get("VIRTUAL_ENV") or conda
    candidates = [(Path(active), "the active environment")] if active else []
    top = repository_of(root) or root
    above = [folder for folder in root.parents if folder.is_relative_to(top)]
    candidates += [(folder / ".venv", "the project's .venv") for folder in (root, *above)]
    for folder, source in candidates:
        if (folder / "bin/python").is_file():
            ours = folder.resolve() == Path(sys.prefix).resolve()
            return Interpreter(sys.executable if ours else str(folder / "bin/python"), source)
    if default := os.environ.get("EVALGATE_DEFAULT_PYTHON"):
        return Interpreter(default, "EVALGATE_DEFAULT_PYTHON")
    return Interpreter(sys.executable, "evalgate's own")
