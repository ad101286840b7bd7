"""What a resumed run needs beside its trace: the proposer's replies, and the finalist."""

from pathlib import Path

import msgspec
from msgspec import Struct

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, ignored_folder, read_text, write_text
from evalgate.base.values import digest, to_json
from evalgate.commands.improve.candidate import Entry, Origin
from evalgate.project.folder import Project
from evalgate.trials import Reply


class Proposal(Struct):
    """A reply of the proposer, and its cost if that is known."""

    reply: Reply
    cost_usd: float | None


class Finalist(Struct):
    """The one candidate that is tested on held-out cases, and the ids of the cases to run."""

    origin: Origin
    prompts: dict[str, str]
    held_out: list[str]
    searched: list[str]  # training and validation cases, for the rates by split
    repeats: int
    entries: list[Entry] = []
    instructions: dict[str, str] = {}  # the prompts less their worked examples, if they have any


class Journal(Struct):
    """The part of a search that its trace does not hold."""

    proposals: dict[str, Proposal] = {}  # by the digest of the request
    finalist: Finalist | None = None

    def save(self, path: Path) -> None:
        """Replace the file atomically, in a folder that git ignores."""
        ignored_folder(path.parents[1])
        write_text(path, to_json(self).decode())


def journal_path(project: Project, run_id: str) -> Path:
    """Return where the journal of this run lies."""
    # The id comes from a trace, so it is not trusted as a file name.
    return project.state_dir / "improve" / f"{digest(run_id)}.json"


def read_journal(path: Path) -> Journal:
    """Return the journal, or an empty one if there is no file. Raises UsageError if damaged."""
    try:
        return msgspec.json.decode(read_text(path), type=Journal) if path.exists() else Journal()
    except msgspec.DecodeError:
        problem = "this record of the search is damaged. Start a new run with --reuse."
        raise UsageError(problem, display_path(path)) from None
