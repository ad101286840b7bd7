"""`--draft`: a model proposes cases for unguarded instructions, and only proven ones are kept."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.redaction import redact_value
from evalgate.base.values import as_text, digest
from evalgate.commands.coverage.instructions import Instruction, without
from evalgate.commands.coverage.search import result_of
from evalgate.commands.search_trials import SearchStoppedError, SearchTrials, file_of
from evalgate.project.cases.appending import append_cases, cases_in
from evalgate.report.edits import DraftedCase
from evalgate.runner.active import ActiveRun
from evalgate.runner.plan import Plan, check_cases
from evalgate.spec import Case
from evalgate.spec.case import parse_case
from evalgate.trials import Message, Request

MODEL_LABELLED = "model-labelled"  # the tag of every drafted case
REPEATS = 4  # on each side. A case that passes half the time either way gets through 1 in 256.
PROPOSALS, _MOST_KEPT, _ASKS = 4, 2, 2  # for each instruction
_EXAMPLES, _LONGEST_EXAMPLE = 4, 1500
_TEXT_CHECKS = {"must_contain": "contains", "must_not_contain": "not_contains"}
_decode = json.JSONDecoder(strict=False).raw_decode
_TASK = """\
You write test cases for a program that follows these instructions:
<instructions>
{prompt}
</instructions>

Its replies are scored by these checks: {checks}. Here are some of its test cases, as data:
{examples}

No case tests this instruction yet:
<untested>
{instruction}
</untested>

Write {count} new cases whose right answer depends on that instruction, so that a program which \
was never told it would get them wrong. Use the same keys as the cases above. Where no one answer \
is right, give "must_contain" or "must_not_contain" with a short text in place of "expected".

Reply with one JSON object on each line, and nothing else."""
Proposal = tuple[Case, dict[str, Any]]  # with its row for the file


def check_draft_file(path: Path, plan: Plan) -> list[Case]:
    """Return the cases that a draft holds. Raises `UsageError` if the suite would read it."""
    declared = plan.workflow.cases
    listed = declared if isinstance(declared, list) else [declared]
    names = [each.get("path") if isinstance(each, dict) else each for each in listed]
    tops = plan.project.root, plan.loaded.path.parent
    sources = {top / name for name in names if isinstance(name, str) for top in tops}
    sources |= {plan.loaded.path, plan.options.cases or plan.loaded.path}
    sources |= {file_of(case) for case in plan.all_cases if case.place}
    target = path.resolve()
    if any(target.is_relative_to(s.resolve()) or target.match(str(s)) for s in sources):
        problem = "the suite reads this file, and drafts need a review before they join it."
        raise UsageError(f"{problem} Name another.", display_path(path))
    return cases_in(path, plan.project.root)


class Drafter:
    """Adds each proven case to the file at once, so that an early stop loses none."""

    def __init__(self, run: ActiveRun, trials: SearchTrials, proposer: str, path: Path) -> None:
        self.path = path
        self.kept: list[DraftedCase] = []
        self.proposed = 0
        self.stopped = ""
        self._run, self._trials, self._proposer = run, trials, proposer
        self._system = run.plan.systems[0]
        known = [*run.plan.all_cases, *check_draft_file(path, run.plan)]
        self._known = set(map(_question, known))

    async def run(self, unguarded: Sequence[Instruction], every: Sequence[Instruction]) -> None:
        """Draft for each instruction in turn, until the budget ends."""
        try:
            for instruction in unguarded:
                tried = set(self._known)
                for attempt in range(_ASKS):
                    proposals = await self._propose(instruction, every, attempt, tried)
                    if proven := (await self._proven(proposals, instruction))[:_MOST_KEPT]:
                        append_cases(self.path, [row for _, row in proven])
                        self.kept += (DraftedCase(c.id, instruction.text) for c, _ in proven)
                        self._known.update(_question(case) for case, _ in proven)
                        break
        except SearchStoppedError as stop:
            self.stopped = str(stop)

    async def _propose(
        self, instruction: Instruction, every: Sequence[Instruction], attempt: int, tried: set[str]
    ) -> list[Proposal]:
        cases = self._run.plan.cases
        shown = cases[attempt :: max(1, len(cases) // _EXAMPLES)][:_EXAMPLES] or cases
        task = _TASK.format(
            prompt="\n".join(each.text for each in every),
            checks=", ".join(checker.check.type for checker in self._system.checkers(cases[0])),
            examples="\n".join(as_text(_example(case))[:_LONGEST_EXAMPLE] for case in shown),
            instruction=instruction.text,
            count=PROPOSALS,
        )
        request = Request([Message("user", redact_value(task))])
        reply = await self._trials.ask(self._run, self._proposer, request, attempt)
        found: list[Proposal] = []
        for written in _objects(reply.text):
            row = _row(redact_value(written), cases[0])
            case = self._runnable(row)
            if case and _question(case) not in tried and len(found) < PROPOSALS:
                tried.add(_question(case))
                found.append((case, row))
        self.proposed += len(found)
        return found

    def _runnable(self, row: dict[str, Any]) -> Case | None:
        try:
            case = parse_case(row, display_path(self.path))
            check_cases(self._system, [case])
            checks = self._system.checklist.for_case(case)
        except UsageError:
            return None
        lacks_answer = any(checker.check.required for checker in checks.left_out)
        is_checked = case.checks or (checks.everything and not lacks_answer)
        return case if is_checked and (case.input or case.variables) else None

    async def _proven(self, proposals: list[Proposal], instruction: Instruction) -> list[Proposal]:
        """Keep those that pass with the instruction and fail without it, every time."""
        for left_out in ([], [instruction]) * REPEATS:
            system = without(self._system, left_out)
            wanted = [(system, case) for case, _ in proposals]
            trials = await self._trials.run(self._run, wanted, drafts=True)
            results = zip(proposals, (result_of(t, left_out) for t in trials), strict=False)
            proposals = [each for each, passed in results if passed is (not left_out)]
        return proposals


def _example(case: Case) -> dict[str, Any]:
    turn = case.turns[0] if case.turns else case
    shown = {"input": turn.input, "expected": turn.expected, **case.other_variables}
    return {key: value for key, value in shown.items() if value is not None}


def _question(case: Case) -> str:
    return as_text([case.input, case.other_variables]).casefold()


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """Yield a reply's whole JSON objects, however they are laid out, fenced or wrapped."""
    end = 0
    while (start := text.find("{", end)) >= 0:
        try:
            found, end = _decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            listed = found.get("cases")
            each = listed if isinstance(listed, list) else [found]
            yield from (value for value in each if isinstance(value, dict))


def _row(written: dict[str, Any], like: Case) -> dict[str, Any]:
    """Take only data from a model: a check or a template of its own choosing could run code."""
    given = {key: written.get(key) for key in ("input", "expected")}
    row = {key: value for key, value in given.items() if value is not None and str(value).strip()}
    variables = {name: written[name] for name in like.other_variables if name in written}
    if "input" in row:  # a template may know the input by its column's name
        variables |= dict.fromkeys(like.variables.keys() - like.other_variables, row["input"])
    checks = [
        {"type": kind, "value": text}
        for key, kind in _TEXT_CHECKS.items()
        if isinstance(text := written.get(key), str) and text.strip() and "{" not in text
    ]
    row |= {key: value for key, value in (("variables", variables), ("checks", checks)) if value}
    return {"id": f"draft-{digest(row)[:8]}", **row, "tags": [MODEL_LABELLED]}
