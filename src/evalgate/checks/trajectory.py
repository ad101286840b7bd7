"""Checks on the tools that an agent called."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from evalgate.base.errors import suggest
from evalgate.base.values import as_value, shorten
from evalgate.checks.base import Amount, Comparing
from evalgate.checks.conduct import Conduct
from evalgate.checks.finding import CheckError, Finding, quoted
from evalgate.checks.json_values import Leeway, paths
from evalgate.checks.subject import Subject
from evalgate.spec.base import Names
from evalgate.trials import ToolCall

_UNSENDABLE = re.compile(r"[^A-Za-z0-9_*-]")  # in the name that a provider sees
_MANNERS = {
    "exact": "",
    "in_order": " in this order",
    "any_order": " in any order",
    "subset": " among others",
}


class _Wanted(NamedTuple):
    name: str
    arguments: Any = None  # None: any will do


def _wanted_call(item: Any) -> _Wanted:
    if isinstance(item, str) and item.strip():
        return _Wanted(item.strip())
    if not isinstance(item, Mapping) or not isinstance(item.get("name"), str):
        raise ValueError(f"{quoted(item)} is no tool call. Write a name, or {{name, arguments}}.")
    if unknown := item.keys() - _Wanted._fields:
        key = min(unknown)
        raise ValueError(
            f'a tool call has the unknown key "{key}". {suggest(key, _Wanted._fields)}'
        )
    return _Wanted(item["name"], as_value(item.get("arguments")))


def _names(calls: Sequence[_Wanted | ToolCall]) -> str:
    return f"[{shorten(', '.join(call.name for call in calls), 120)}]"


@lru_cache(maxsize=4096)
def _is_called(written: str, called: str) -> bool:
    """A tool may be named as on the step. Its calls are NAME, or SERVER__NAME after a clash."""
    if fnmatchcase(called, written) or {written, called} == {"file_read", "read_file"}:
        return True
    if written.startswith(("mcp:", "python:")):
        written = written.rpartition(":")[2]
    pattern = _UNSENDABLE.sub("_", written)
    return fnmatchcase(called, pattern) or fnmatchcase(called, f"*__{pattern}")


class ToolCalls(Comparing, Conduct):
    """These tools were called. Each expected call needs a call of its own."""

    compares_json = True

    match: Literal["exact", "in_order", "any_order", "subset"] = "exact"
    tolerance: Amount = 0.0
    ignore: Names = ()
    ignore_arguments: bool = False

    @cached_property
    def leeway(self) -> Leeway:
        """The differences in a call's arguments that this check's options allow."""
        return Leeway(self.tolerance, paths(self.ignore))

    def read(self, value: Any) -> Any:
        items = as_value(value)
        if isinstance(items, str):
            if items.lstrip().startswith("{") or '"' in items:
                raise ValueError(f"{quoted(items)} is not valid JSON. Correct it.")
            items = items.strip().strip("[]").split(",")
        return [
            _wanted_call(one) for one in (items if isinstance(items, list | tuple) else [items])
        ]

    def examine(self, output: Any, subject: Subject) -> Finding:
        wanted, calls = self.wanted(subject), reported_calls(subject)
        if not wanted and self.value is None and self.match in ("in_order", "subset"):
            raise CheckError(f"the case expects no calls, so match: {self.match} cannot fail.")
        described = f"the calls {_names(wanted)}{_MANNERS[self.match]}", _names(calls)
        named = [
            [i for i, call in enumerate(calls) if _is_called(w.name, call.name)] for w in wanted
        ]
        if self._first_unmatched(named, len(calls)) is not None:
            return Finding(False, *described)
        fitting = [
            [index for index in indexes if not self._difference(one, calls[index])]
            for one, indexes in zip(wanted, named, strict=True)
        ]
        if (at := self._first_unmatched(fitting, len(calls))) is None:
            return Finding(True, *described)
        others = [at] if self.match == "exact" else [i for i in named[at] if i not in fitting[at]]
        if others and (difference := self._difference(wanted[at], calls[others[0]])):
            said = f"wrong arguments for {wanted[at].name}: expected {difference[0]}"
            return Finding(False, said=f"{said}, got {difference[1]}", kind="wrong_arguments")
        wanted_calls = f"{described[0]} with their arguments"
        return Finding(False, wanted_calls, described[1], kind="wrong_arguments")

    def _difference(self, wanted: _Wanted, call: ToolCall) -> tuple[str, str] | None:
        if self.ignore_arguments or wanted.arguments is None:
            return None
        return self.leeway.difference(wanted.arguments, as_value(call.arguments or {}))

    def _first_unmatched(self, candidates: list[list[int]], calls: int) -> int | None:
        """`candidates` lists, for each expected call, the real ones that would do."""
        if self.match in ("exact", "any_order") and len(candidates) != calls:
            return 0
        if self.match in ("any_order", "subset"):
            return _first_unassigned(candidates)
        last = -1
        for position, indexes in enumerate(candidates):
            last = next((index for index in indexes if index > last), calls)
            if last == calls or (self.match == "exact" and last != position):
                return position
        return None


def _first_unassigned(candidates: list[list[int]]) -> int | None:
    """Match by augmenting paths: a loose expectation must not use up a strict one's only call."""
    holders: dict[int, int] = {}

    def assign(position: int, tried: set[int]) -> bool:
        for index in sorted(candidates[position], key=holders.__contains__):
            if index not in tried:
                tried.add(index)
                if index not in holders or assign(holders[index], tried):
                    holders[index] = position
                    return True
        return False

    return next((at for at in range(len(candidates)) if not assign(at, set())), None)


def reported_calls(subject: Subject) -> Sequence[ToolCall]:
    """Return the tool calls. Raises CheckError if they are unknown."""
    if not subject.reports_tools:
        problem = "the step did not report its tool calls, and its model calls were not all seen."
        raise CheckError(f"{problem} Return them, even if none, or list its programs as `trusted`.")
    return subject.tool_calls


class ForbiddenTools(Conduct):
    """None of these tools was called. A name may hold *."""

    tools: Names = Field(min_length=1)

    def prepare(self, root: Path) -> Any:
        for name in self.tools:
            if re.search(r"[,;|]", name):
                raise ValueError(f'"{name}" is not one name. Write a list, as in [rm, drop].')
            if name == "file_ops" or (name.startswith("mcp:") and name.count(":") == 1):
                raise ValueError(f'"{name}" is a set of tools, which no call names. List them.')

    def examine(self, output: Any, subject: Subject) -> Finding:
        calls = reported_calls(subject)
        used = [call for call in calls if any(_is_called(name, call.name) for name in self.tools)]
        wanted = f"no call to {shorten(' or '.join(self.tools), 120)}"
        return Finding(not used, wanted, _names(used or calls))
