"""Writes a snapshot, and leaves alone every line that would differ only by chance."""

import os
import shutil
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile

import msgspec
from msgspec.structs import replace

from evalgate.base.errors import EvalgateError
from evalgate.base.files.text import MEGABYTE, atomic_write
from evalgate.base.redaction import redact_json
from evalgate.base.values import to_json
from evalgate.commands.snapshot.case_trials import CaseTrials
from evalgate.commands.snapshot.files import Snapshot
from evalgate.commands.snapshot.reply_store import ReplyStore, content_of, digest_of
from evalgate.models.providers import PROVIDERS, variable
from evalgate.trials import Trial
from evalgate.trials.record import SnapshotRecord
from evalgate.trials.snapshot_format import (
    SNAPSHOT_FORMAT,
    CaseLine,
    CheckName,
    Header,
    case_line,
    checks_in,
    pack,
)
from evalgate.trials.writer import masked_trial

# Times differ in every run. They are written anew once their mean has moved by this share and by
# this many seconds, or by the second pair where a rule reads them.
_TIME_MOVED, _TIME_MOVED_FOR_A_RULE = (0.5, 0.5), (0.05, 0.03)


def write_snapshot(
    path: Path,
    store: ReplyStore,
    trials: CaseTrials,
    newest: Trial,
    record: SnapshotRecord,
    *,
    timed: bool = False,
    exact: bool = False,
    vouch: bool = False,
) -> bool:
    """Write the file and its replies. Tell whether the file changed.

    `newest` gives the system and its run. `timed` says that a rule reads latency, and `exact`
    that no line may be rounded. If no case's line changes, the header goes on naming the run and
    files that it named, unless `vouch`.
    """
    old, before = _previous(path, store)
    shapes: Counter[tuple[CheckName, ...]] = Counter()
    kinds: dict[str, str] = {}
    backends, count = set[str](), 0
    for case_id in trials.ids:
        each = trials.of(case_id)
        shapes[tuple(checks_in(each))] += 1
        kinds |= {step.id: step.kind for trial in each for step in trial.steps}
        backends |= {call.backend for trial in each for call in trial.all_calls() if call.wire}
        count += len(each)
    usual = list(shapes.most_common(1)[0][0])
    if old and _time_moved(before, trials, timed):
        before = CaseTrials()
    if record.recheck:
        record = replace(record, recheck=None, prompts=store.put(_masked_prompts(record)))
    newest = masked_trial(newest)  # the rest of the header is names and digests
    run, named = newest.run, {record.prompts}
    facts = newest.workflow, newest.variant, count, run.cases, newest.system, usual, kinds
    record = replace(record, keys=_keys_set(backends))
    header = Header(SNAPSHOT_FORMAT, "snapshot", *facts, record, run.commit, run.origin)
    with SpooledTemporaryFile(8 * MEGABYTE) as body:
        alike = before.ids == trials.ids
        texts, packer = _texts(path, header, exact) if old else {}, header.packer()
        for case_id in trials.ids:
            line, kept = _line(trials.of(case_id), before.of(case_id), usual, store)
            text = texts.get(case_id) if kept else None
            alike &= text is not None
            named.add(line.replies)
            body.write((text or packer.shortened(line, exact=exact)) + b"\n")
        store.prune(named)
        if old and alike and _same_header(old, header, vouch):
            return False
        body.seek(0)
        with atomic_write(path) as file:
            file.write(to_json(header) + b"\n")
            shutil.copyfileobj(body, file)
    return True


def _previous(path: Path, store: ReplyStore) -> tuple[Snapshot | None, CaseTrials]:
    with suppress(EvalgateError):  # --accept replaces a damaged one
        if path.is_file() and (old := Snapshot.open(path, store=store)).first.replies:
            return old, CaseTrials(old.whole_trials())
    return None, CaseTrials()


def _texts(path: Path, new: Header, exact: bool) -> dict[str, bytes]:
    """Return the lines that may stay, by case. Packing them again could give other bytes."""
    first, *texts = filter(bytes.strip, path.read_bytes().removeprefix(BOM_UTF8).splitlines())
    old = msgspec.json.decode(first, type=Header)
    if (old.checks, [*old.steps]) != (new.checks, [*new.steps]):
        return {}
    lines = ((case_line(text, old), text) for text in texts)
    return {line.id: text for line, text in lines if not (exact and line.rounded)}


def _line(
    trials: list[Trial], before: list[Trial], usual: list[CheckName], store: ReplyStore
) -> tuple[CaseLine, bool]:
    """Return a case's line with its replies stored, and whether the line that it had may stay."""
    trials = [*map(masked_trial, trials)]
    for at, trial in enumerate(trials[1:]):  # several runs may each have a repeat 0
        trial.repeat = max(trial.repeat, trials[at].repeat + 1)
    line, content = pack(trials, usual), content_of(trials)
    if before and _lasting(pack(before, usual)) == _lasting(line):
        if (name := before[0].replies) == digest_of(content):
            return replace(line, replies=store.put(content)), True
        if before[0].stored and [*map(_conduct, before)] == [*map(_conduct, trials)]:
            os.utime(store.folder / f"{name}.jsonl")
            return replace(line, replies=name), True
    return replace(line, replies=store.put(content)), False


def _lasting(line: CaseLine) -> CaseLine:
    steps = [replace(s, ms=None, paid_micro_usd=None, judge_micro_usd=None) for s in line.steps]
    return replace(line, steps=steps, ms=None, judge_micro_usd=None, next=0, samples="")


def _conduct(trial: Trial) -> object:
    """What a trial did, less the ids that providers make up and that later requests repeat."""
    return trial.output, [
        (
            attempt.output,
            [(call.key, call.endpoint) for call in attempt.calls[:1]],
            [call.reply and call.reply.text for call in attempt.calls],
            [(tool.name, tool.arguments, tool.result) for tool in attempt.tool_calls],
        )
        for step in trial.steps
        for attempt in step.attempts
    ]


def _time_moved(before: Iterable[Trial], after: Iterable[Trial], timed: bool) -> bool:
    def mean(trials: Iterable[Trial]) -> float:
        times = [trial.seconds for trial in trials if not trial.earlier]
        return sum(times) / max(len(times), 1)

    share, seconds = _TIME_MOVED_FOR_A_RULE if timed else _TIME_MOVED
    old, new = mean(before), mean(after)
    return abs(new - old) > max(seconds, share * min(old, new))


def _same_header(old: Snapshot, new: Header, vouch: bool) -> bool:
    first, was, now = old.first, old.record, new.snapshot
    origins = [
        o if vouch or not o else replace(o, files="") for o in (first.run.origin, new.origin)
    ]
    return (
        (first.system, first.run.cases, origins[0]) == (new.system, new.cases, origins[1])
        and (was.prompts, was.accepted) == (now.prompts, now.accepted)
        and abs(was.best - now.best) < 1e-9
    )


def _masked_prompts(record: SnapshotRecord) -> bytes:
    masked = redact_json(to_json({"snapshot": record}))
    return to_json(msgspec.json.decode(masked)["snapshot"]["recheck"])


def _keys_set(backends: set[str]) -> list[str]:
    """Name the variables from which users' own code probably took its keys."""
    used = (provider for name, provider in PROVIDERS.items() if name in backends)
    return sorted({name for provider in used for name in provider.key_variables if variable(name)})
