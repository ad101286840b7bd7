import asyncio
import json
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalgate.checks import CHECK_TYPES, CheckBuilder, Subject, run_checks
from evalgate.project.code import ProjectCode
from evalgate.spec import Check
from evalgate.trials import Reply, ToolCall, Usage

OPTIONS = {
    "enum": {"values": ["B", 4]},
    "range": {"max": 4},
    "length": {"max": 4},
    "json_schema": {"schema": {"type": "object", "required": ["a"]}},
    "required_fields": {"fields": ["a"]},
    "schema": {"fields": {"a": "number"}},
    "format": {"format": "json"},
    "custom": {"check": "no_empty_sections"},
    "latency": {"max_seconds": 1},
    "cost": {"max_usd": 1},
    "max_turns": {"max": 1},
    "forbidden_tools": {"tools": ["B"]},
    "judge": {"rubric": "Agrees with {{ expected }}"},
    "python": {"function": lambda subject: isinstance(subject.output, str)},
}
PIECES = [*"B4a-/^(){}[]*’ \n.,", "Answer: ", "not ", r"\boxed{", r"\frac", "²", "\u200b", "```"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=8)
values = st.recursive(
    texts | st.none() | st.booleans() | st.integers(-5, 5) | st.floats(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)
subjects = st.builds(
    Subject,
    values,
    input=st.just("Q"),
    expected=values,
    tool_calls=st.lists(st.sampled_from("aB").map(ToolCall), max_size=2),
    turns=st.integers(1, 2),
    seconds=st.floats(0, 2),
    usage=st.floats(0, 2).map(lambda cost: Usage(cost_usd=cost)),
)
quick = settings(max_examples=120, deadline=None, suppress_health_check=list(HealthCheck))


def every_type(**keys):
    checks = [Check(type=name, **OPTIONS.get(name, {}), **keys) for name in CHECK_TYPES]
    return CheckBuilder(ProjectCode(Path.cwd())).build(checks)


def scores(checkers, subject):
    async def ask(model, request):
        return Reply(json.dumps({"score": len(request.messages[0].content) % 3 / 2}))

    found = asyncio.run(run_checks(checkers, lambda _: subject, ask))
    return {score.name: score for score in found}


def test_a_check_and_its_negation_never_both_pass():
    plain, negated = every_type(required=False), every_type(required=False, negate=True)

    @quick
    @given(subjects, st.booleans())
    def holds(subject, is_right):
        subject.expected = subject.output if is_right else subject.expected
        opposite = scores(negated, subject)
        for name, score in scores(plain, subject).items():
            assert not (score.passed and opposite[name].passed), name
            assert (score.score is None) == (opposite[name].score is None), name

    holds()


def test_the_order_of_checks_changes_no_result():
    tracked, required = every_type(required=False), every_type()

    @quick
    @given(subjects, st.sets(st.integers(0, len(tracked) - 1), max_size=2), st.randoms())
    def holds(subject, gating, rng):
        checkers = [(required if at in gating else tracked)[at] for at in range(len(tracked))]
        assert scores(checkers, subject) == scores(rng.sample(checkers, len(checkers)), subject)

    holds()
