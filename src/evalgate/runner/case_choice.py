"""Which cases a run takes: by id, tag and split, then a sample, then a shard."""

import math
import re
from collections.abc import Callable, Sequence

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import digest
from evalgate.runner.options import RunOptions
from evalgate.spec import Case


def narrowed(cases: list[Case], options: RunOptions) -> list[Case]:
    """A filter that matches nothing is refused: it would leave a gate blind."""
    filters: list[tuple[str, Sequence[str], Callable[[Case], Sequence[str]]]] = [
        ("id", options.case_ids, lambda case: [case.id]),
        ("tag", options.tags, lambda case: case.tags),
        ("split", [options.split] if options.split else [], lambda case: [case.split or ""]),
    ]
    for noun, wanted, names_of in filters:
        if not wanted:
            continue
        known = {name for case in cases for name in names_of(case) if name}
        fold = str if noun == "id" else str.casefold
        present, asked = set(map(fold, known)), set(map(fold, wanted))
        if missing := [name for name in wanted if fold(name) not in present]:
            raise UsageError(f'no case has the {noun} "{missing[0]}". {suggest(missing[0], known)}')
        cases = [case for case in cases if not asked.isdisjoint(map(fold, names_of(case)))]
    return cases


def sampled(
    cases: list[Case], sample: str, seed: int, always: Callable[[Case], bool]
) -> list[Case]:
    """Take a count or a share. The choice depends on ids, so adding a case barely moves it."""
    ranked = sorted(cases, key=lambda case: (not always(case), digest([seed, case.id])))
    size = max(_sample_size(sample, len(cases)), sum(map(always, cases)))
    chosen = {case.id for case in ranked[:size]}
    return [case for case in cases if case.id in chosen]


def _sample_size(sample: str, total: int) -> int:
    if re.fullmatch(r"[0-9]{1,9}", sample) and int(sample):
        return int(sample)
    if found := re.fullmatch(r"([0-9]*\.?[0-9]+)(%?)", sample):
        share = float(found[1]) / (100 if found[2] else 1)
        if 0 < share <= 1:
            return math.ceil(round(share * total, 9))
    raise UsageError(f'--sample {sample} should be a count (50), a share (20% or 0.2) or "auto".')


def parse_shard(text: str) -> tuple[int, int]:
    """Read `I/N` as (I, N), with I from 1 to N, or raise `UsageError`."""
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard {text} should read I/N, from 1/N to N/N.")
    return int(found[1]), int(found[2])


def sharded(cases: list[Case], shard: tuple[int, int]) -> list[Case]:
    """Deal the cases out by id, so that shards are even and none is empty."""
    index, count = shard
    if count > len(cases):
        raise UsageError(f"{count} shards are more than the {len(cases)} cases. Use fewer.")
    dealt = set(sorted(case.id for case in cases)[index - 1 :: count])
    return [case for case in cases if case.id in dealt]
