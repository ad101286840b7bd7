"""What one pass over traces learns about each run, and how shards join into whole runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from evalgate.base.errors import EvalgateError, InconclusiveError, UsageError
from evalgate.trials.reader import Trace
from evalgate.trials.record import Run, SystemRecord, Trial

PartKey = tuple[str, tuple[int, int] | None, str, str]


@dataclass(slots=True)
class Part:
    """The trials of one workflow and variant in one run or shard."""

    run: Run
    workflow: str
    variant: str
    system: SystemRecord
    traces: list[Trace]
    memory: str = ""
    trials: int = 0
    cases: set[int] = field(default_factory=set)  # hashes of their ids
    ad_hoc: bool = False
    missing: int = 0  # of all that the run planned, whatever their variant

    @classmethod
    def of(cls, trial: Trial) -> "Part":
        """Return the part that a trial belongs to, with nothing counted yet."""
        return cls(trial.run, trial.workflow, trial.variant, trial.system, [], trial.memory)

    @property
    def made_by(self) -> object:
        """All that is known of its system. Parts are of one system only if this is equal."""
        origin = self.run.origin
        known = origin and (origin.settings.get(self.variant), origin.files, origin.documents)
        return self.system.digest, self.system.checks, known

    @property
    def key(self) -> PartKey:
        """What `part_key` gives for each of its trials."""
        return self.run.id, self.run.shard, self.workflow, self.variant


def part_key(trial: Trial) -> PartKey:
    """Return the run, shard, workflow and variant that a trial belongs to."""
    return trial.run.id, trial.run.shard, trial.workflow, trial.variant


def survey(trials: Iterable[tuple[Trace, Trial]]) -> list[Part]:
    """Return the parts, newest first."""
    parts: dict[PartKey, Part] = {}
    for trace, trial in trials:
        if (part := parts.get(key := part_key(trial))) is None:
            part = parts[key] = Part.of(trial)
        part.trials += 1
        part.cases.add(hash(trial.case.id))
        part.ad_hoc = trial.case.ad_hoc
        if trial.run.planned > part.run.planned:
            part.run = trial.run
        if trace not in part.traces:
            part.traces.append(trace)
    found: Counter[object] = Counter()
    planned: Counter[object] = Counter()
    for key, part in parts.items():
        found[key[:2]] += part.trials
        planned[key[:2]] = max(planned[key[:2]], part.run.planned)
    for key, part in parts.items():
        part.missing = max(0, planned[key[:2]] - found[key[:2]])
    return sorted(parts.values(), key=lambda part: part.run.id, reverse=True)


def whole_runs(parts: list[Part]) -> list[list[Part]]:
    """Join the shards of one workflow and variant, newest first.

    The newest run must be whole. Older sets of shards that are not whole are passed over.
    """
    families: dict[object, list[Part]] = {}
    for part in parts:
        run = part.run
        family = (part.made_by, run.selection, run.commit, run.shard[1]) if run.shard else run.id
        families.setdefault(family, []).append(part)
    runs: list[list[Part]] = []
    for shards in families.values():
        count = shards[0].run.shard[1] if shards[0].run.shard else 1
        rounds = [shards[start : start + count] for start in range(0, len(shards), max(count, 1))]
        if count == 1 or all(len({s.run.shard for s in one}) == count for one in rounds):
            runs += rounds
        elif shards[0] is parts[0]:
            raise _not_whole(shards, count)
    return runs


def require_whole(shards: list[Part], since: str) -> None:
    """Refuse a missing or doubled shard in the newest runs, if they began after the run `since`."""
    for system in {(part.workflow, part.variant) for part in shards if part.run.id > since}:
        whole_runs([part for part in shards if (part.workflow, part.variant) == system])


def _not_whole(shards: list[Part], count: int) -> EvalgateError:
    times = Counter(part.run.shard[0] for part in shards if part.run.shard)
    subject = f'of "{shards[0].workflow}"'
    index, most = times.most_common(1)[0]
    if most > 1:
        files = ", ".join(p.traces[0].name for p in shards if p.run.shard == (index, count))
        return UsageError(f"shard {index}/{count} {subject} is doubled: {files}. Keep one.")
    absent = [f"{index}/{count}" for index in range(1, min(count, 1000) + 1) if index not in times]
    return InconclusiveError(
        f"shard {', '.join(absent[:10])} {subject} is missing, or ran on another commit, system or "
        f"choice of cases. Add its trace, or run it with --shard {absent[0]}."
    )


def split_variant(label: str, models: Sequence[str] | None) -> tuple[str, str]:
    """Return the variant's name and, from a run of several `models`, the model.

    Such a run labels its trials VARIANT@MODEL, and either name may hold an "@" too. Pass None for
    a trace that does not list its models.
    """
    if models is None:
        name, _, model = label.partition("@")
        return name, model
    arms = (model for model in models if len({*models}) > 1 and label.endswith(f"@{model}"))
    model = next(arms, "")
    return label.removesuffix(f"@{model}") if model else label, model
