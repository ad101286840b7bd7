"""A snapshot's replies and outputs. They quote users' data, so they lie where git does not look."""

import hashlib
import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from evalgate.base.files.text import ignored_folder
from evalgate.base.values import to_json
from evalgate.trials import Attempt, Call, CaseRecord, Run, StepRecord, SystemRecord, Trial
from evalgate.trials.snapshot_format import kept_id, numbered_steps

DAYS_KEPT = 30  # after a snapshot stopped naming a file; open pull requests may still need it
_decode_trial = msgspec.json.Decoder(Trial).decode


@dataclass(frozen=True)
class ReplyStore:
    """The files of one workflow and variant, each named by the digest of its bytes."""

    state_dir: Path
    name: str

    @cached_property
    def folder(self) -> Path:
        """Where the files lie."""
        return self.state_dir / "replies" / self.name

    @cached_property
    def _made_folder(self) -> Path:
        ignored_folder(self.folder.parent)  # this rule travels with a CI cache of the folder
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder

    def put(self, content: bytes) -> str:
        """Keep some bytes, and return their digest."""
        name = digest_of(content)
        path = self._made_folder / f"{name}.jsonl"
        if self.get(name) and not path.is_symlink():
            os.utime(path)  # it is in use, so `prune` must keep it
        else:
            path.unlink(missing_ok=True)  # a restored cache could have left a link here
            path.write_bytes(content)
        return name

    def get(self, name: str) -> bytes | None:
        """Return the bytes with this digest, or None if they are missing or were altered."""
        with suppress(OSError):
            path = self.folder / f"{name}.jsonl"
            if name.isalnum() and path.is_file() and digest_of(found := path.read_bytes()) == name:
                return found
        return None

    def prune(self, named: Collection[str]) -> None:
        """Delete old files, other than the `named` ones."""
        oldest = time.time() - DAYS_KEPT * 86_400
        for path in self.folder.glob("*.jsonl"):
            with suppress(OSError):
                if path.stem not in named and path.stat().st_mtime < oldest:
                    path.unlink()

    def completed(self, trials: Sequence[Trial]) -> list[Trial]:
        """Give one case's trials their outputs and replies, and mark them `stored`, if it can."""
        if not (content := self.get(trials[0].replies)):
            return list(trials)
        order, *lines = content.splitlines()
        numbers = msgspec.json.decode(order, type=list[int])
        if len(numbers) != len(trials):
            return list(trials)
        return [_joined(t, _decode_trial(lines[n])) for t, n in zip(trials, numbers, strict=True)]


def digest_of(content: bytes) -> str:
    """Return the name under which the store keeps these bytes."""
    return hashlib.sha256(content).hexdigest()[:16]


def content_of(trials: Sequence[Trial]) -> bytes:
    """Return a case's file: the order of its trials, then each distinct one.

    Ids and times are left out, so that equal trials give equal bytes.
    """
    lines = [to_json(_timeless(trial)) for trial in trials]
    distinct = list(dict.fromkeys(lines))
    return b"\n".join([to_json([distinct.index(line) for line in lines]), *distinct, b""])


def _timeless(trial: Trial) -> Trial:
    def call(made: Call) -> Call:
        wire = made.wire and replace(made.wire, offset=0.0)
        return replace(made, id="", seconds=0.0, reused=False, wire=wire)

    def attempt(tried: Attempt) -> Attempt:
        tools = [replace(tool, seconds=0.0) for tool in tried.tool_calls]
        return replace(tried, calls=[*map(call, tried.calls)], tool_calls=tools, seconds=0.0)

    def step(ran: StepRecord) -> StepRecord:
        return replace(ran, attempts=[*map(attempt, ran.attempts)], offset=0.0, seconds=0.0)

    blank = Run("", 0), "", "", CaseRecord("", ""), 0, "passed", SystemRecord("")
    kept = Trial(trial.format, *blank, output=trial.output, masked=trial.masked)  # type: ignore[arg-type]
    return replace(kept, steps=[*map(step, trial.steps)], calls=[*map(call, trial.calls)])


def _joined(numbers: Trial, kept: Trial) -> Trial:
    times = {key: step.seconds for key, step in numbered_steps(numbers)}
    for key, step in numbered_steps(kept):
        step.seconds = times.get(key, 0.0)
    for number, call in enumerate(kept.all_calls()):
        call.id = kept_id(numbers, number)
    parts = {name: getattr(kept, name) for name in ("output", "steps", "calls", "masked")}
    return replace(numbers, stored=True, **parts)
