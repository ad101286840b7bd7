"""Whatever the reason and the options, a red verdict ends with commands that can be pasted."""

import shlex
from pathlib import Path
from typing import get_args

import pytest

from evalgate.cli.main import build
from evalgate.commands.diff.criteria import DiffOptions
from evalgate.commands.diff.next_steps import Invocation, add_next_steps
from evalgate.gate.reason import ReasonKind
from evalgate.project.folder import Project
from evalgate.report.model import Report
from evalgate.runner.options import RunOptions

KINDS = get_args(ReasonKind)
FAILING = KINDS[: KINDS.index("rule") + 1]


@pytest.mark.parametrize("against", [None, "main"])
def test_every_next_step_parses_and_names_the_project(write, against):
    root = write("my app/flows/w.yaml", "").parents[1]
    options = RunOptions(
        variants=["v"],
        models=["haiku"],
        effort="low",
        max_budget_usd=5.0,
        cases=Path("c.csv"),
        columns=["input=q"],
        tags=["a b"],
        trials=2,
    )
    diff = DiffOptions(against, rules=[Path("r.yaml")], fresh=True)
    asked = Invocation(Project(root, root / "flows"), "w", options, diff)
    lines = set()
    for kind in KINDS:
        data = {"reason_kinds": [kind], "trials_needed": 8, "to_accept": {"cases": ["c"]}}
        report = Report("diff", "", "fail" if kind in FAILING else "inconclusive", data=data)
        report.traces = ["t.jsonl"]
        add_next_steps(report, asked)
        assert report.next, kind
        lines |= {step.command for step in report.next_steps}
    program = build()
    for line in lines:
        command, (_, *words) = program, shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        given = command.make_context("evalgate", words).params
        assert str(given.get("root", "my app")) == "my app", line
        assert not (against and given.get("accept")), line  # a change cannot replace main's bar
