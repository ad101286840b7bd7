import asyncio
from pathlib import Path

import pytest

from evalgate.base.files.yaml import parse_yaml
from evalgate.checks import CheckBuilder, Subject, run_checks
from evalgate.project.code import ProjectCode
from evalgate.spec import Check, parse


@pytest.fixture
def build():
    """Build one check from YAML text or a dict."""

    def checker(written, **settings):
        data = parse_yaml(written, "w.yaml") if isinstance(written, str) else written
        return CheckBuilder(ProjectCode(Path.cwd()), **settings).build([parse(Check, data)])[0]

    return checker


@pytest.fixture
def score(build):
    def apply(written, output=None, expected=None, ask=None, **surroundings):
        subject = Subject(output, expected=expected, **surroundings)
        return asyncio.run(run_checks([build(written)], lambda _: subject, ask))[0]

    return apply


@pytest.fixture
def verdict(score):
    def word(*arguments, **keywords):
        found = score(*arguments, **keywords)
        assert found.passed or found.reason
        assert not (found.passed and found.score is None)
        return "error" if found.score is None else "pass" if found.passed else "fail"

    return word
