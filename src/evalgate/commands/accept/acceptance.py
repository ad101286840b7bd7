"""Acceptances: their files, which of them count, and what they leave out of a comparison."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.files.yaml import read_yaml
from evalgate.base.values import digest
from evalgate.commands.snapshot.files import snapshot_path
from evalgate.gate.tally import CheckInfo
from evalgate.project.folder import Project
from evalgate.project.revision import Revision
from evalgate.spec import Rule, parse
from evalgate.spec.base import Spec
from evalgate.trials import Score, Trial
from evalgate.trials.record import with_scores

Usage = Literal["tokens", "cost"]
_Switch = Literal["reset_best", "no_calls", "trust_snapshot", "own_criteria"]
_TURN = re.compile(r"^turn\d+\.")


class Bound(Spec):
    """What an acceptance binds."""

    cases: tuple[str, ...] = ()  # broken, edited or removed: not compared
    # How each of them may fail. One that is not listed here may fail in any way.
    failures: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    checks: tuple[str, ...] = ()  # edited or removed: not compared
    rules: tuple[str, ...] = ()  # not applied
    ceilings: dict[Usage, float] = Field(default_factory=dict)  # the mean for a trial
    reset_best: bool = False  # small drops have added up, and the best pass rate starts anew
    no_calls: bool = False  # cases that used to ask a model are answered without one
    trust_snapshot: bool = False  # the revision cannot be run, so its snapshot stands for it
    own_criteria: bool = False  # the revision's workflow is unreadable, or has another name

    @property
    def contents(self) -> dict[str, object]:
        """The keys that say something."""
        return self.model_dump(mode="json", exclude_defaults=True)


class Acceptance(Bound):
    """One file. Its `id` is its own, so that neither a copy nor an edit counts a second time."""

    id: str = Field(min_length=1)
    reason: str = Field(min_length=1)


@dataclass
class Accepted:
    """Some acceptances, taken together."""

    files: dict[str, Acceptance] = field(default_factory=dict)  # by path, as reports show it

    def __bool__(self) -> bool:
        return bool(self.files)

    @property
    def ids(self) -> list[str]:
        """Short names by which a snapshot remembers them."""
        return sorted({digest(each.id)[:8] for each in self.files.values()})

    def names(self, which: Literal["cases", "checks", "rules"]) -> set[str]:
        """Return the cases, checks or rules that any of them binds."""
        return {name for each in self.files.values() for name in getattr(each, which)}

    def says(self, which: _Switch) -> bool:
        """Tell whether any of them sets a switch."""
        return any(getattr(each, which) for each in self.files.values())

    @property
    def ceilings(self) -> dict[Usage, float]:
        """The highest ceiling on tokens and on cost."""
        each = (item for one in self.files.values() for item in one.ceilings.items())
        return dict(sorted(each, key=lambda item: item[1]))

    @property
    def failures(self) -> dict[str, set[str]]:
        """The ways in which each case may fail, less the cases that may fail in any."""
        ways: dict[str, set[str]] = {name: set() for name in self.names("cases")}
        unlimited = set[str]()
        for each in self.files.values():
            unlimited |= {*each.cases} - each.failures.keys()
            for name in each.cases:
                ways[name].update(each.failures.get(name, ()))
        return {name: ways[name] for name in sorted(ways.keys() - unlimited)}

    @property
    def whole(self) -> Bound:
        """All that they bind, as one."""
        return Bound(
            cases=tuple(sorted(self.names("cases"))),
            failures={name: tuple(sorted(ways)) for name, ways in self.failures.items()},
            checks=tuple(sorted(self.names("checks"))),
            rules=tuple(sorted(self.names("rules"))),
            ceilings=self.ceilings,
            reset_best=self.says("reset_best"),
            no_calls=self.says("no_calls"),
            trust_snapshot=self.says("trust_snapshot"),
            own_criteria=self.says("own_criteria"),
        )

    def without(self, ids: Collection[str]) -> "Accepted":
        """Leave out those with one of these `ids`."""
        files = self.files.items()
        return Accepted({path: each for path, each in files if digest(each.id)[:8] not in ids})

    def new_to(self, revision: Revision) -> "Accepted":
        """Leave out those that a revision holds, under any name or workflow, even damaged."""
        if not self:
            return self
        held = [path for path in revision.copy.rglob("snapshots/accepted/**/*") if path.is_file()]
        sound = read_acceptances(held, skip_damaged=True)
        damaged = (path for path in held if display_path(path) not in sound.files)
        remains = "\n".join(f"{p.name}\n{p.read_text('utf-8', 'replace')}" for p in damaged)
        return Accepted(
            {
                path: each
                for path, each in self.without(sound.ids).files.items()
                if not revision.path(Path(path)).exists()
                and not re.search(rf"\b{re.escape(each.id)}\b", remains)
            }
        )

    @property
    def listed(self) -> list[dict[str, object]]:
        """Each one's path and contents, for programs."""
        return [{"path": path, **each.contents} for path, each in self.files.items()]

    def applied(self, rules: Iterable[Rule]) -> list[Rule]:
        """Return the rules that are not accepted."""
        return [rule for rule in rules if rule.label not in self.names("rules")]

    def declared(self, checks: tuple[CheckInfo, ...]) -> tuple[CheckInfo, ...]:
        """Return a case's checks as `view` will show them."""
        names = self.names("checks")
        rest = (check for check in checks if plain_name(check.name) not in names)
        return (*rest, *(CheckInfo(name, "accepted", "", "", True) for name in sorted(names)))

    def view(self, trial: Trial) -> Trial:
        """Return a trial as if it had met every accepted check."""
        if not (checks := self.names("checks")) or trial.status == "error":
            return trial
        scores = [score for score in trial.scores if plain_name(score.name) not in checks]
        scores += [Score(name, "accepted", 1.0, True) for name in sorted(checks)]
        return with_scores(trial, scores)


def plain_name(check: str) -> str:
    """Return a check's name without the turn of a conversation."""
    return _TURN.sub("", check)


def acceptance_folder(project: Project, workflow: str, variant: str) -> Path:
    """Return the folder of one snapshot's acceptances."""
    return project.snapshots_dir / "accepted" / snapshot_path(Path(), workflow, variant).stem


def read_accepted(project: Project, workflow: str, variant: str) -> Accepted:
    """Read all of a snapshot's acceptances. Raises `UsageError` for one that is damaged.

    At another revision a damaged one accepts nothing, as no change could mend it there.
    """
    paths = acceptance_folder(project, workflow, variant).glob("*.y*ml")
    return read_acceptances(paths, skip_damaged=project.today is not None)


def read_acceptances(paths: Iterable[Path], *, skip_damaged: bool) -> Accepted:
    """Read these files. A damaged one raises `UsageError`, unless it is to be skipped."""
    found = Accepted()
    for path in sorted(paths):
        try:
            found.files[display_path(path)] = parse(Acceptance, read_yaml(path), display_path(path))
        except UsageError:
            if not skip_damaged:
                raise
    return found
