"""What `-i` means: a file, standard input, or the text itself."""

import os
import re
import sys
from pathlib import Path

from evalgate.base.errors import UsageError, suggest

_FILE_ENDING = (
    r"\.(txt|md|markdown|rst|pdf|docx?|json|jsonl|ya?ml|toml|csv|tsv|xml|html?|log|diff|patch|eml"
    r"|py|js|jsx|ts|tsx|go|rs|java|c|cpp|h|rb|php|sh|sql|tx|text)"
)
_LOOKS_LIKE_PATH = re.compile(
    rf"(\.{{1,2}}|~)/\S+|/[^\s/]+/\S*|[^\s/:]+/\S*\.\w{{1,8}}|(\S+ ){{0,2}}[^\s:]+{_FILE_ENDING}",
    re.IGNORECASE,
)


def read_input(given: str) -> str:
    """A text that looks like a path but is none is refused, not sent to a model."""
    if given == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    elif os.path.exists(given):  # noqa: PTH110 (unlike Path.exists, it takes any text)
        from evalgate.base.files.documents import read_document

        text = read_document(Path(given))
    elif len(given) < 256 and _LOOKS_LIKE_PATH.fullmatch(given):
        folder = Path(given).parent
        beside = [str(folder / path.name) for path in folder.iterdir()] if folder.is_dir() else []
        nearest = suggest(given, beside)
        advice = f"{nearest} " if nearest.startswith("Did") else ""
        raise UsageError(f"no such file. {advice}To send it as text, pipe it to -i -.", given)
    else:
        return _not_blank(given)
    return _not_blank(text.removesuffix("\n").removesuffix("\r"))


def _not_blank(text: str) -> str:
    if not text.strip():
        raise UsageError("the input is empty. Give -i a file or some text.")
    return text
