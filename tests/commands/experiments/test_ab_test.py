import json
from collections import Counter
from itertools import count

import pytest
from fake_provider import Answer
from scipy import stats

AB = ("advanced", "ab-test", "w", "--prompt-b", "prompts/router.v2.md")


@pytest.fixture
def project(write):
    def make(cases=10, checks="[{type: equals}]", steps="[{id: route, role: router}]"):
        write("prompts/router.md", "old")
        write("prompts/router.v2.md", "new")
        rows = [{"id": f"c{n}", "input": str(n), "expected": "yes"} for n in range(cases)]
        variants = "{new: {prompts: {router: prompts/router.v2.md}}, twin: {}}"
        text = f"model: haiku\nsteps: {steps}\nchecks: {checks}\nvariants: {variants}\n"
        write("workflows/w.yaml", f"{text}cases: {json.dumps(rows)}")

    return make


def right_on(old, new):
    return lambda r: "yes" if int(r.prompt) in (old if r.system == "old" else new) else "no"


def test_passes_are_tested_by_mcnemar_and_the_exit_code_names_the_winner(cli, project, provider):
    project(14)
    provider.reply = right_on(range(3), range(1, 14))
    found = cli(*AB, "--json", "--report", "r.html")
    assert (found.code, found.json["winner"], found.json["a"]) == (0, "router.v2", "default")
    assert found.json["difference"]["p_value"] == pytest.approx(stats.binomtest(11, 12).pvalue)
    assert found.json["difference"]["change"] == pytest.approx(10 / 14)
    assert [each["variant"] for each in found.json["variants"]] == ["router.v2", "default"]
    turned = cli("advanced", "ab-test", "w", "--variant", "new", "--variant", "default")
    assert turned.code == 1
    assert "A (new) beats B (default), pass rate 92.9% to 21.4%" in turned.text
    assert f"{stats.binomtest(11, 12).pvalue:.3f}" in turned.text


def test_identical_repeats_do_not_add_to_the_sample(cli, project, write):
    project(steps="[{id: route, role: router, python: 'agent:answer'}]")
    right = "int(text) < (5 if context.variant == 'default' else 8)"
    write("agent.py", f"async def answer(text, context): return 'yes' if {right} else 'no'")
    found = cli(*AB, "-n", 20, "--json")
    assert (found.code, found.json["n"], found.json["winner"]) == (3, 10, None)
    assert found.json["difference"]["p_value"] == pytest.approx(0.25)
    assert found.json["size_needed"] == 27  # (1.96 + 0.84)^2 * 0.3 / 0.3^2


def test_the_arms_take_turns_and_their_trace_is_no_evidence_for_a_gate(cli, project, provider):
    project(2)
    provider.reply = lambda request: "yes"
    assert "The arms tie" in cli(*AB, "-j", 1).text
    assert [request.system for request in provider.requests] == ["old", "new", "new", "old"]
    assert cli("advanced", "gate").code == 3


def test_repeats_of_one_input_get_welchs_test(cli, project, provider, write):
    project(checks="[{type: python, function: 'grade:grade', threshold: 0.1}]")
    write("grade.py", "def grade(subject): return float(subject.output)")
    scores = {"old": [0.5, 0.62, 0.55, 0.4], "new": [0.8, 0.95, 0.7, 0.9]}
    tokens = {"old": [10, 14, 11, 19], "new": [30, 22, 41, 25]}
    turns = {arm: count() for arm in scores}

    def reply(request):
        turn = next(turns[request.system])
        return Answer(str(scores[request.system][turn]), usage=(0, tokens[request.system][turn]))

    provider.reply = reply
    prompts = ("--prompt-a", "prompts/router.md", *AB[3:])
    found = cli("advanced", "ab-test", "--workflow", "w", *prompts, "-i", "x", "-n", 4, "--json")
    assert (found.code, found.json["decided_by"], found.json["test"]) == (0, "score", "welch")
    for name, values in (("score", scores), ("tokens", tokens)):
        test = stats.ttest_ind(values["new"], values["old"], equal_var=False)
        ours = [found.json["metrics"][name][key] for key in ("p_value", "low", "high")]
        assert ours == pytest.approx([test.pvalue, *test.confidence_interval()])


def test_an_arm_that_mostly_crashes_never_wins_nor_looks_quick(cli, project, write):
    checks = "[{type: python, function: 'agent:grade', threshold: 0.05}]"
    project(checks=checks, steps="[{id: route, role: router, python: 'agent:answer'}]")
    write(
        "agent.py",
        """
        def answer(text, context):
            if context.prompts["router"] == "old":
                return 0.1
            return 1.0 if int(text) < 2 else 1 / 0
        def grade(subject): return subject.output
        """,
    )
    found = cli(*AB, "--json").json
    assert found["winner"] != "router.v2"
    assert (found["metrics"]["pass_rate"]["a"], found["metrics"]["pass_rate"]["b"]) == (1, 0.2)
    assert found["metrics"]["seconds"]["n"] == 2


def test_a_higher_score_does_not_win_with_fewer_passes(cli, project, provider, write):
    project(checks="[{type: python, function: 'grade:grade', threshold: 0.5}]")
    write("grade.py", "def grade(subject): return float(subject.output)")
    provider.reply = lambda r: "0.5" if r.system == "old" else "0.49" if r.prompt == "0" else "0.9"
    found = cli(*AB)
    assert found.code == 3
    assert "The measures disagree" in found.text


@pytest.mark.parametrize("unlucky", ["old", "new"])
def test_errors_help_neither_arm(cli, project, provider, write, unlucky):
    project(checks="[{type: python, function: 'grade:grade'}]")
    write("grade.py", "def grade(subject): return {'yes': True}[subject.output]")
    provider.reply = lambda r: "?" if r.system == unlucky and int(r.prompt) < 8 else "yes"
    found = cli(*AB, "--json")
    assert (found.code, found.json["winner"], sum(found.json["errors"].values())) == (3, None, 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--variant", "twin"], "same prompts, model and settings"),
        (["--prompt-b", "prompts/router.md"], "same prompts, model and settings"),
        (["-m", "haiku"], "needs two different arms"),
        (["--variant", "all"], "this gives 3"),
        (["--prompt-a", "prompts/router.md"], "--prompt-b"),
        (["--prompt-b", "absent.md"], "no such file"),
        ([*AB[3:], "--role", "ruter"], 'Did you mean "router"?'),
        ([*AB[3:], "-i", "x"], "--pairwise"),
        ([*AB[3:], "--case", "c1", "-n", "1"], "Raise -n"),
        (["new"], "one word too many"),
    ],
)
def test_mistakes_are_refused_before_any_call(cli, project, provider, arguments, message):
    project()
    found = cli(*AB[:3], *arguments)
    assert (found.code, provider.requests) == (2, [])
    assert message in found.text


def test_the_role_comes_from_the_files_name(cli, project, provider, write):
    project(1, steps="[{id: route, role: router}, {id: reply, role: agent}]")
    write("prompts/agent.md", "agent")
    write("other.md", "other")
    cli(*AB, "-n", 2)
    assert Counter(r.system for r in provider.requests) == {"old": 2, "new": 2, "agent": 4}
    assert "--role" in cli(*AB[:4], "other.md").text


def judged_by(pick):
    def reply(request):
        if request.system in ("old", "new"):
            return Answer(f"{request.system} answer", usage=(10, 10))
        new_first = request.prompt.index("new answer") < request.prompt.index("old answer")
        return Answer(json.dumps({"reason": "", "winner": pick(new_first)}), usage=(400, 4000))

    return reply


def test_a_pairwise_judge_can_decide_alone_and_its_calls_count(cli, project, provider):
    project(7, checks="[]")
    provider.reply = judged_by(lambda new_first: "A" if new_first else "B")
    found = cli(*AB, "--pairwise", "Newer is better", "--json")
    assert (found.code, found.json["decided_by"]) == (0, "preferred")
    assert found.json["metrics"]["preferred"]["p_value"] == pytest.approx(2 / 2**7)
    assert found.json["totals"]["calls"] == len(provider.requests) == 28
    assert sum("Newer is better" in request.prompt for request in provider.requests) == 14


def test_a_judge_that_always_picks_the_first_names_no_winner(cli, project, provider):
    project(7, checks="[]")
    provider.reply = judged_by(lambda new_first: "A")
    found = cli(*AB, "--pairwise")
    assert found.code == 3
    assert "the answer shown first won both times in 7" in found.text


def test_the_size_that_is_advised_settles_it(cli, project, provider):
    project(checks="[{type: contains, value: new}]")
    provider.reply = judged_by(lambda new_first: "tie")
    command = (*AB, "--pairwise", "-i", "x", "--json", "-n")
    first = cli(*command, 2).json
    assert first["winner"] is None
    assert cli(*command, first["size_needed"]).json["winner"] == "router.v2"


def test_the_budget_binds_the_pairwise_judge(cli, project, provider):
    project(8, checks="[]", steps="[{id: route, role: router, max_tokens: 10}]")
    provider.reply = judged_by(lambda new_first: "A" if new_first else "B")
    cap = 0.7 * cli(*AB, "--pairwise", "--json").json["totals"]["usage"]["cost_usd"]
    found = cli(*AB, "--pairwise", "--max-budget-usd", cap, "--json")
    assert (found.code, found.json["winner"]) == (3, None)
    assert found.json["pairwise"]["unknown"] > 0 < found.json["pairwise"]["judged"]
    assert found.json["totals"]["usage"]["cost_usd"] <= cap
