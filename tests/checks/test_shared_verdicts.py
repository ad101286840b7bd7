import itertools
import json
import re
from collections import Counter

import pytest


@pytest.fixture
def suite(write, provider):
    """Twenty recorded answers, and a judge that scores by a function of the answer."""

    def set_up(score_of, outputs=None, check="relevance"):
        cases = [
            {"id": f"c{n}", "input": "Q", "output": (outputs or {}).get(n, f"answer {n}")}
            for n in range(20)
        ]
        write("w.yaml", f"model: haiku\nchecks: [{{type: {check}}}]\ncases: {cases}")
        asked = Counter()

        def reply(request):
            answer = re.search(r"<answer>\n(.*)", request.prompt)[1]
            asked[answer] += 1
            return json.dumps({"score": score_of(answer, asked[answer])})

        provider.reply = reply
        return asked

    return set_up


def test_a_snapshot_asks_once_about_each_output_and_twice_about_a_failure(cli, suite):
    asked = suite(lambda answer, _: int(answer != "answer 0"), {2: "answer 1"})
    made = cli("test", "snapshot", "w.yaml", "--trace-jsonl", "t.jsonl", "--json")
    assert asked == {"answer 0": 2, **{f"answer {n}": 1 for n in (1, *range(3, 20))}}
    assert (made.json["totals"]["calls"], made.json["totals"]["reused"]) == (20, 60)
    replayed = cli("run", "w.yaml", "-n", "4", "--replay", "t.jsonl", "--json").json
    assert (replayed["passed"], replayed["errors"], asked.total()) == (19, 0, 20)


def test_a_judge_that_disagrees_with_itself_is_asked_about_every_trial(cli, suite):
    asked = suite(lambda answer, time: int((answer, time) != ("answer 0", 1)))
    assert cli("run", "w.yaml", "-n", "4", "--json").json["pass_rate"] == 79 / 80
    assert set(asked.values()) == {4}


def test_one_unlucky_verdict_is_no_regression_but_a_confirmed_one_is(cli, suite):
    suite(lambda *_: 1)
    assert cli("test", "snapshot", "w.yaml").code == 0
    suite(lambda answer, time: int((answer, time) != ("answer 0", 1)))
    assert cli("test", "diff", "w.yaml").code == 0
    asked = suite(lambda answer, _: int(answer != "rude"), {0: "rude"})
    assert cli("test", "diff", "w.yaml").code == 1 and asked["rude"] >= 3
    suite(lambda answer, _: int(answer != "answer 0"))  # the judge itself has drifted
    assert cli("test", "diff", "w.yaml").code == 1


@pytest.mark.parametrize("check", ["relevance", "groundedness"])
def test_one_lucky_verdict_in_the_snapshot_is_not_held_against_a_change(cli, suite, check):
    suite(lambda *_: 1, check=check)
    assert cli("test", "snapshot", "w.yaml").code == 0
    coins = {f"answer {n}": itertools.cycle([0, 1]) for n in range(3)}
    suite(lambda answer, _: next(coins[answer]) if answer in coins else 1, check=check)
    assert cli("test", "diff", "w.yaml").code == 0
