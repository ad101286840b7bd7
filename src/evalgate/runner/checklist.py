"""Which checks score which case, and under what names."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from evalgate.base.errors import UsageError
from evalgate.base.values import digest
from evalgate.checks import CheckBuilder, PreparedCheck
from evalgate.checks.prepared_check import named
from evalgate.spec import Case, Check, Turn


@dataclass(frozen=True)
class TurnChecks:
    """The checks of one turn: on each step's output, by step id, and on the final one."""

    on_steps: dict[str, list[PreparedCheck]]
    at_end: list[PreparedCheck]


@dataclass(frozen=True)
class CaseChecks:
    """The checks that apply to one case."""

    turns: list[TurnChecks]  # one, unless the case is a conversation
    left_out: list[PreparedCheck]  # they need an `expected` that the case lacks

    @cached_property
    def everything(self) -> list[PreparedCheck]:
        """The checks of all turns and steps, without those that are left out."""
        groups = (group for turn in self.turns for group in (*turn.on_steps.values(), turn.at_end))
        return [checker for group in groups for checker in group]


class Checklist:
    """A workflow's checks, to which each case may add its own."""

    def __init__(
        self,
        on_steps: dict[str, list[PreparedCheck]],
        final: Sequence[Check],
        builder: CheckBuilder,
        builder_for: Callable[[Case], CheckBuilder] | None = None,
    ) -> None:
        """`builder` prepares every check, unless `builder_for` picks another for a case's own."""
        self._on_steps = on_steps
        self._builder_for = builder_for or (lambda _: builder)
        taken = [checker.name for checkers in on_steps.values() for checker in checkers]
        self._at_end = builder.build(final, taken=taken)
        self._all = [*(c for group in self._on_steps.values() for c in group), *self._at_end]
        self.digest = digest([(checker.name, checker.digest) for checker in self._all])
        self._shared = {known: self._single(known, []) for known in (True, False)}

    @property
    def shared(self) -> list[PreparedCheck]:
        """The workflow's own checks, on steps and at the end."""
        return self._all

    def with_optional(self, names: Collection[str]) -> "Checklist":
        """Return a copy in which these checks stop nothing. Those that repair stay as they are."""

        def eased(checker: PreparedCheck) -> PreparedCheck:
            if checker.name not in names or checker.check.on_fail == "retry":
                return checker
            return replace(checker, check=checker.check.model_copy(update={"required": False}))

        other = copy(self)
        other._on_steps = {step: [*map(eased, group)] for step, group in self._on_steps.items()}
        other._at_end = [*map(eased, self._at_end)]
        other._shared = {known: other._single(known, []) for known in (True, False)}
        return other

    def for_case(self, case: Case) -> CaseChecks:
        """Return the workflow's checks with the case's own. An unknown step raises `UsageError`."""
        if not case.checks and not case.turns:
            return self._shared[case.expected is not None]
        for check in (*case.checks, *(check for turn in case.turns for check in turn.checks)):
            if check.step and check.step not in self._on_steps:
                raise UsageError(
                    f'a check looks at step "{check.step}", which does not exist.', case.place
                )
        taken = [checker.name for checker in self._all]
        builder = self._builder_for(case)
        own = builder.build(case.checks, taken=taken)
        if case.turns:
            return self._conversation(case.turns, own, builder)
        return self._single(case.expected is not None, own)

    def _single(self, has_expected: bool, own: list[PreparedCheck]) -> CaseChecks:
        def usable(checkers: list[PreparedCheck]) -> list[PreparedCheck]:
            return [c for c in checkers if has_expected or not c.needs_expected]

        on_steps = {step: usable(checkers) for step, checkers in self._on_steps.items()}
        left_out = [c for c in (*self._all, *own) if c.needs_expected and not has_expected]
        return CaseChecks([TurnChecks(on_steps, usable([*self._at_end, *own]))], left_out)

    def _conversation(
        self, turns: Sequence[Turn], own: list[PreparedCheck], builder: CheckBuilder
    ) -> CaseChecks:
        """Checks against `expected` score each turn that has one. The rest score the last."""
        whole = [*self._at_end, *own]
        against_expected = [checker for checker in whole if checker.needs_expected]
        planned, left_out = [], []
        for number, turn in enumerate(turns, 1):
            known = turn.expected is not None
            prefix = f"turn{number}."
            on_steps = {
                step: named(
                    (c for c in checkers if known or not c.needs_expected), f"{prefix}{step}."
                )
                for step, checkers in self._on_steps.items()
            }
            of_turn = builder.build(turn.checks)
            left_out += [c for c in of_turn if c.needs_expected and not known]
            at_end = [c for c in (*against_expected, *of_turn) if known or not c.needs_expected]
            planned.append(TurnChecks(on_steps, named(at_end, prefix)))
        planned[-1].at_end.extend(checker for checker in whole if not checker.needs_expected)
        if all(turn.expected is None for turn in turns):
            left_out += against_expected
        return CaseChecks(planned, left_out)
