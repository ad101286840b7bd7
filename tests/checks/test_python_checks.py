import asyncio
import sys
from functools import partial

import numpy as np
import pytest

from evalgate.checks import Result


def returning(value, **options):
    return {"type": "python", "function": lambda subject: value, **options}


@pytest.mark.parametrize(
    ("value", "passed", "grade"),
    [
        (True, True, 1),
        (np.False_, False, 0),
        (0.93, True, 0.93),
        (np.float32(0.5), False, 0.5),
        ({"pass": False, "score": 0.9, "reason": "no"}, False, 0.9),
        (Result(True, 0.1), True, 0.1),
        *(
            (no_verdict, False, None)
            for no_verdict in (None, "yes", 7, float("nan"), {}, Result(), {"pass": "false"})
        ),
        ({"pas": True}, False, None),
        ({"recall": 0.9}, False, None),
        ({"pass": True, "metrics": {"recall": None}}, False, None),
    ],
)
def test_what_an_evaluator_may_return(score, value, passed, grade):
    found = score(returning(value))
    assert (found.passed, found.score) == (passed, grade)


def test_metrics_are_kept_whole(score):
    metrics = {}
    assert score(returning({"recall": 0.93}, required=False), metrics=metrics).passed
    assert not score(returning(Result(False, metrics={"hops": 3})), metrics=metrics).passed
    assert metrics == {"recall": 0.93, "hops": 3}


@pytest.mark.parametrize("function", [lambda _: 1 / 0, lambda _: sys.exit(0)])
def test_raising_is_an_error_even_when_negated_or_only_tracked(score, function):
    found = score({"type": "python", "function": function, "negate": True, "required": False})
    assert found.score is None and not found.passed and "raised" in found.reason


def test_an_evaluator_that_hangs_is_an_error(score):
    async def hang(subject):
        await asyncio.Event().wait()

    assert "took over" in score({"type": "python", "function": hang, "timeout": 0.01}).reason


MODULE = """
from words import BAD
LIMIT = 5

def agent(text):
    return text

def short(text):
    return len(text) < LIMIT

async def fine(subject):
    return short(subject.output) and subject.output != BAD
"""


def test_an_evaluator_gates_a_run(cli, write):
    write("words.py", "BAD = 'x'")
    write("mine.py", MODULE)
    write(
        "w.yaml",
        """
        steps: [{id: a, python: "mine:agent"}]
        checks: [{type: python, function: "mine:fine"}]
        """,
    )
    assert [cli("run", "w.yaml", "-i", text).code for text in ("ok", "too long")] == [0, 1]


@pytest.mark.parametrize(
    ("old", "new", "is_edit"),
    [
        ("return text", "return text.upper()", False),
        (" and ", " or ", True),
        ("< LIMIT", "<= LIMIT", True),
        ("= 5", "= 50", True),
        ("'x'", "'xy'", True),
    ],
)
def test_the_digest_follows_the_evaluators_source_but_not_the_agents(
    build, write, old, new, is_edit
):
    def digest(old, new):
        write("words.py", "BAD = 'x'".replace(old, new))
        write("mine.py", MODULE.replace(old, new))
        return build({"type": "python", "function": "mine:fine"}).digest

    assert (digest("", "") != digest(old, new)) == is_edit


def test_the_digest_of_a_callable_covers_what_it_was_given(build):
    def under(limit, subject):
        return len(subject.output) < limit

    def digest(function):
        return build({"type": "python", "function": function}).digest

    assert digest(partial(under, 1)) == digest(partial(under, 1)) != digest(partial(under, 2))
    assert build(returning(True)).digest != build(returning(False)).digest
