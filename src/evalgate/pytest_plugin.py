"""Shows a gated workflow as tests. Until one is named, this imports and collects nothing."""

from __future__ import annotations  # older pytests lack these types, and load this plugin too

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from evalgate.report.model import Report

_VERBS = {"evalgate": "diff", "evalgate_run": "run"}


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the flags and ini keys that name workflows to run as tests."""
    for key, verb in _VERBS.items():
        text = f"{verb} this evalgate workflow, as tests"
        flag = "--" + key.replace("_", "-")
        parser.addoption(flag, action="append", default=[], metavar="WORKFLOW", help=text)
        parser.addini(key, text, type="args")
    parser.addini("evalgate_root", "the evalgate project's folder, from pytest's root", default=".")


@pytest.hookimpl(tryfirst=True)  # before -k picks among the items
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> None:
    """Add the tests of each workflow that a flag or ini key names."""
    # Someone who names test files wants those, not a paid run as well.
    everything = not any(argument.partition("::")[0].endswith(".py") for argument in config.args)
    for key, verb in _VERBS.items():
        for name in dict.fromkeys([*config.getoption(key), *config.getini(key) * everything]):
            suite = Suite.from_parent(session, name=name, nodeid=f"evalgate-{verb}::{name}")
            suite.verb = verb
            items += suite.collect()


class Suite(pytest.Collector):
    """One workflow's tests, which share a single run or diff."""

    verb: str

    def collect(self) -> Iterator[pytest.Item]:
        """Yield a test for the verdict and, except under xdist, one for each case."""
        from evalgate.base.errors import EvalgateError
        from evalgate.project.folder import Project
        from evalgate.project.workflows import load_workflow

        self.root = self.config.rootpath / self.config.getini("evalgate_root")
        try:
            with Project(self.root) as project:
                cases = load_workflow(project, self.name).load_cases()
        except EvalgateError as error:
            raise pytest.UsageError(str(error)) from None
        yield VerdictItem.from_parent(self, name="verdict")
        # Each xdist worker that got a case would pay for the whole run.
        for case in () if hasattr(self.config, "workerinput") else cases:
            yield CaseItem.from_parent(self, name=f"case[{case.id}]")

    @cached_property
    def report(self) -> Report:
        """Run the workflow at first use. An `EvalgateError` gives an inconclusive report."""
        import asyncio

        from evalgate import api

        try:
            report: Report = asyncio.run(getattr(api, self.verb)(self.name, root=self.root))
        except api.EvalgateError as error:
            return api.Report(self.verb, str(error), "inconclusive")
        return report

    @cached_property
    def outcomes(self) -> dict[str, Any]:
        """Each case's outcome, by the name of its test."""
        return {f"case[{outcome.name}]": outcome for outcome in self.report.outcomes}


class _Item(pytest.Item):
    parent: Suite

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.config.rootpath, 0, f"{self.parent.name}: {self.name}"


class VerdictItem(_Item):
    """The test of a workflow's verdict."""

    def runtest(self) -> None:
        """Fail, showing the report, unless the verdict is a pass."""
        import io

        from evalgate.report.terminal import render

        if self.parent.report.verdict != "pass":
            pytest.fail(render(self.parent.report, io.StringIO()), pytrace=False)


class CaseItem(_Item):
    """The test of one case."""

    def runtest(self) -> None:
        """Pass or fail as the case did. Skip if it was skipped or has no outcome."""
        from evalgate.report.safe_text import for_terminal

        outcome = self.parent.outcomes.get(self.name)
        if outcome is None or outcome.status == "skipped":
            pytest.skip(for_terminal(outcome.message) if outcome else "see the verdict")
        if outcome.status != "passed":
            pytest.fail(for_terminal(outcome.message), pytrace=False)
