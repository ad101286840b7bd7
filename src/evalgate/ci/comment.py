"""The one comment that tells a pull request the gate's latest verdict."""

import json
import re
from pathlib import Path

from evalgate.base.values import digest
from evalgate.ci.hosts import GitHost

_NO_VERDICT = "### ⚠️ No verdict\n\nevalgate ended without one. The job's log has the cause.\n"
_QUICK_ACTION = re.compile(r"^(?=/)", re.MULTILINE)  # GitLab obeys a line such as /merge


def post_comment(
    host: GitHost, pull: int, gate: str, markdown: Path, *, passed: bool, commit: str = ""
) -> None:
    """Post a Markdown report, in place of the one that the gate of this name posted before.

    The JSON report of the same name gives the verdict. If either is missing, or says pass where
    the job did not, "no verdict" is posted: an earlier pass must not stay up.
    """
    marker = f"<!-- evalgate {digest(gate)} -->\n"
    report = _QUICK_ACTION.sub("\u2060", _report(markdown, passed) or _NO_VERDICT)
    judged = f"For {commit[:12]}. " if commit else ""
    body = f"{marker}\n{report}\n{judged}[The run]({host.run_url}) has the full report.\n"
    earlier = (one["id"] for one in host.own_comments(pull) if one["body"].startswith(marker))
    host.write_comment(pull, body, next(earlier, None))


def _report(markdown: Path, passed: bool) -> str:
    try:
        says_pass = json.loads(markdown.with_suffix(".json").read_bytes()).get("verdict") == "pass"
        return "" if says_pass and not passed else markdown.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return ""
