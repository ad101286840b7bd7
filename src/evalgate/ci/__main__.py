"""`python -m evalgate.ci`: the steps that the action and the GitLab recipe call."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from evalgate.base.errors import EvalgateError
from evalgate.base.redaction import redact
from evalgate.ci.comment import post_comment
from evalgate.ci.hosts import TOKEN_VARIABLE, HostError, find_host
from evalgate.ci.snapshot_branch import SnapshotBranch


def _comment(given: argparse.Namespace, root: Path) -> int:
    """The verdict is the job's own, so a comment that cannot be posted fails nothing."""
    host, gate = find_host(os.environ), f"{root} {given.workflow} {given.name}"
    try:
        post_comment(host, given.pull, gate, given.report, passed=given.passed, commit=given.commit)
    except HostError as error:
        print(f"No comment was posted: {error}. A fork's job may not write one.", file=sys.stderr)
    return 0


def _update(given: argparse.Namespace, root: Path) -> int:
    branch = SnapshotBranch(find_host(os.environ), root / "snapshots", given.workflow)
    branch.prepare()
    command = ["test", "snapshot", "--update", *given.options, "--", given.workflow]
    environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    done = subprocess.run([sys.executable, "-I", "-m", "evalgate", *command], env=environment)
    if not done.returncode:
        print(branch.publish(), file=sys.stderr)
    return done.returncode


def main() -> int:
    """Run one step in the project that EVALGATE_ROOT names, and return its exit code."""
    parser = argparse.ArgumentParser(prog="python -m evalgate.ci")
    steps = parser.add_subparsers(required=True)
    comment = steps.add_parser("comment", help="Post a report, or edit the one posted before.")
    comment.set_defaults(step=_comment)
    comment.add_argument("workflow")
    comment.add_argument("--pull", type=int, required=True, help="The pull request's number.")
    comment.add_argument(
        "--report", type=Path, required=True, help="Markdown, with JSON beside it."
    )
    comment.add_argument("--passed", action="store_true", help="The gate exited 0.")
    comment.add_argument("--commit", default="", help="The commit that was judged.")
    comment.add_argument("--name", default="", help="Tells two gates of one workflow apart.")
    update = steps.add_parser("update", help="Update the snapshot, and commit it to this branch.")
    update.set_defaults(step=_update)
    update.add_argument("workflow")
    update.add_argument("options", nargs=argparse.REMAINDER, help="For `test snapshot`.")
    given = parser.parse_args()
    try:
        return int(given.step(given, Path(os.environ.get("EVALGATE_ROOT") or ".")))
    except EvalgateError as error:
        print(f"error: {redact(str(error))}", file=sys.stderr)
        return error.exit_code


if __name__ == "__main__":
    sys.exit(main())
