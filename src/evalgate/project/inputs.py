"""What `-i` means: a file, standard input, or the text itself."""

import base64
import os
import re
import sys
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import require_file

_PICTURES = {f".{kind}": f"image/{kind}" for kind in ("png", "jpg", "jpeg", "gif", "webp")}
_FILE_ENDING = (
    r"\.(txt|md|markdown|rst|pdf|docx?|json|jsonl|ya?ml|toml|csv|tsv|xml|html?|log|diff|patch|eml"
    r"|py|js|jsx|ts|tsx|go|rs|java|c|cpp|h|rb|php|sh|sql|tx|text|png|jpe?g|gif|webp)"
)
_LOOKS_LIKE_PATH = re.compile(
    rf"(\.{{1,2}}|~)/\S+|/[^\s/]+/\S*|[^\s/:]+/\S*\.\w{{1,8}}|(\S+ ){{0,2}}[^\s:]+{_FILE_ENDING}",
    re.IGNORECASE,
)


def read_input(given: str) -> str:
    """Return the text, or a picture as a data URL. Refuse what only looks like a path."""
    if given == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    elif os.path.exists(given):  # noqa: PTH110 (unlike Path.exists, it takes any text)
        from evalgate.base.files.documents import read_document

        path = Path(given)
        if media_type := _PICTURES.get(path.suffix.lower()):
            return _as_data_url(path, media_type)
        text = read_document(path)
    elif len(given) < 256 and _LOOKS_LIKE_PATH.fullmatch(given):
        folder = Path(given).parent
        beside = [str(folder / path.name) for path in folder.iterdir()] if folder.is_dir() else []
        nearest = suggest(given, beside)
        advice = f"{nearest} " if nearest.startswith("Did") else ""
        raise UsageError(f"no such file. {advice}To send it as text, pipe it to -i -.", given)
    else:
        return _not_blank(given)
    return _not_blank(text.removesuffix("\n").removesuffix("\r"))


def _as_data_url(picture: Path, media_type: str) -> str:
    from evalgate.project.cases.attachments import LIMIT_MB

    require_file(picture, LIMIT_MB)
    return f"data:{media_type};base64,{base64.b64encode(picture.read_bytes()).decode()}"


def _not_blank(text: str) -> str:
    if not text.strip():
        raise UsageError("the input is empty. Give -i a file or some text.")
    return text
