"""Tells what commands leave behind in a project from what its code may read."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

HEAD_BYTES = 16_384
CACHE_FOLDERS = frozenset(
    ".git .evalgate .venv __pycache__ node_modules .pytest_cache .mypy_cache .ruff_cache .tox "  # noqa: SIM905
    ".hypothesis .ipynb_checkpoints .idea .vscode".split()
)
OUTPUT_FOLDERS = frozenset(("logs", "reports", "artifacts"))
_LITTER = re.compile(r"\.gitignore|\.DS_Store|\.coverage(\..*)?|\..*\.(sw.|tmp)|.*(~|\.pyc)")
_LOG = re.compile(r".*\.(log(\.\d+)?|out|err)")
_SOURCE = re.compile(r"\.(py|[mc]?[jt]sx?|sh|rb|pl|php|go|rs|java|sql|md|j2|jinja2?|ya?ml|toml)$")
_TEXT = (".txt", ".json", ".jsonl", ".md", ".html", ".xml")
_OUTPUT_NAME = re.compile(r"(.*[-_.])?(out|output|stdout|stderr|err|log|report|junit)([-_.]?\d+)?")
_OURS = re.compile(
    rb'\A\s*\{\s*"format":\s*\d+,\s*"(run|kind)"'  # a trace, a snapshot or a JSON report
    rb'|\A\[\s*\{"stepId"'
    rb'|<testsuites name="evalgate"'
    rb"|content=\"default-src 'none'; [^\"]*script-src 'sha256-"  # the HTML report
    rb"|\A#+ \S+ (PASS|FAIL|INCONCLUSIVE)\b"
)
_VERDICT_LINE = re.compile(rb"^(PASS|FAIL|INCONCLUSIVE)  \S+( \(.*\))?: ", re.MULTILINE)


def is_cache(path: PurePosixPath) -> bool:
    """Tell whether a file belongs to an editor, an installer or another tool."""
    in_cache = any(part in CACHE_FOLDERS or part.endswith(".egg-info") for part in path.parts[:-1])
    return in_cache or bool(_LITTER.fullmatch(path.name))


def is_source(name: str) -> bool:
    """Tell whether a file is of a kind that people write: code, a prompt or settings."""
    return bool(_SOURCE.search(name))


def is_output(
    path: PurePosixPath, head: Callable[[], bytes], *, committed: bool, at_top: bool
) -> bool:
    """Tell whether a file is a report, a log or redirected output.

    `at_top` says that it lies where commands are run, or in a folder such as logs/ there.
    A name alone never excuses a committed file, but for a log at the top.
    """
    if _LOG.fullmatch(path.name):
        return at_top or not committed
    if path.suffix.lower() not in _TEXT or (committed and not at_top):
        return False
    if at_top and not committed and _OUTPUT_NAME.fullmatch(path.stem.lower()):
        return True
    start = head()  # a redirection makes an empty file before the command starts
    printed = path.suffix == ".txt" and _VERDICT_LINE.search(start)
    return bool(printed or _OURS.search(start)) if start else at_top
