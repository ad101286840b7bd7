"""Finds which of the variables that evalgate sets for a command its code reads for itself."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evalgate.project.fingerprint import project_files
from evalgate.project.folder import Project

_NAMES = re.compile(rb"EVALGATE_MODEL|\b[A-Z_]{1,30}_(?:BASE_URL|API_BASE)")
_NOT_CODE = (".md", ".rst", ".txt", ".jsonl", ".csv", ".example", ".sample", ".template")
_LARGEST = 2 * 1024 * 1024


def mentioned_names(project: Project, argv: Sequence[str]) -> set[str]:
    """Search a command's words, the files that they name, and the project's code and .env files."""
    found = set(_NAMES.findall(" ".join(argv).encode(errors="replace")))
    for path in {*map(Path, argv), *project_files(project), *project.root.glob(".env*")}:
        with suppress(OSError, ValueError):
            is_code = path.suffix not in _NOT_CODE and ".github" not in path.parts
            if is_code and path.is_file() and path.stat().st_size <= _LARGEST:
                content = path.read_bytes()
                if b"_BASE" in content or b"EVALGATE_" in content:
                    found.update(_NAMES.findall(content))
    return {name.decode() for name in found}
