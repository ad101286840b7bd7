import json
import re

import numpy as np
import pytest

from evalgate.gate.stats.agreement import Confusion, corrected_rate

WORKFLOW = """
model: haiku
cases: [{id: a, input: Q, output: grade 0.9}, {id: b, input: Q, output: grade 0.1}]
checks: [{type: groundedness, threshold: 0.6}]
"""


@pytest.fixture
def calibrate(cli, write):
    def run(text, *options):
        return cli("advanced", "calibrate", write("labels.csv", text), *options)

    return run


def table(header, **counts):
    """`pass_fail=3` gives three rows `pass,fail`."""
    return f"{header}\n" + "".join(f"{k.replace('_', ',')}\n" * n for k, n in counts.items())


def test_the_figures_match_a_calculation_by_hand(calibrate):
    text = table(
        "human,verdict", yes_pass=45, yes_fail=5, no_pass=15, no_fail=35, _pass=66, _fail=34
    )
    data = calibrate(text, "--json").json
    means = [data[name]["mean"] for name in ("agreement", "kappa", "sensitivity", "specificity")]
    assert means == pytest.approx([0.8, 0.6, 0.9, 0.7])
    wilson = [data["agreement"]["low"], data["agreement"]["high"]]
    assert wilson == pytest.approx([0.7112, 0.8666], abs=1e-4)
    assert 0.4 < data["kappa"]["low"] < 0.5 < 0.7 < data["kappa"]["high"] < 0.8
    assert data["pass_rate"]["judged"]["mean"] == pytest.approx(0.66)
    assert data["pass_rate"]["corrected"]["mean"] == pytest.approx((0.66 - 0.3) / 0.6)
    assert "agrees with 80.0% of 100 labels, kappa 0.60" in calibrate(text).text


def test_scores_give_the_best_threshold_and_the_worst_disagreements(calibrate):
    text = "\ufeffId;My Rating;Score\na;PASS;0,5\nb;pass;0,6\nc;pass;0,9\nd;fail;0,2\ne;fail;0,4\n"
    data = calibrate(text, "--column", "human=My Rating", "--json").json
    assert (data["threshold"], data["best"]["threshold"]) == (0.7, 0.5)
    assert [row["id"] for row in data["disagreements"]] == ["a", "b"]


def test_a_missing_verdict_is_reported_and_is_no_score(calibrate):
    data = calibrate(table("human,score", yes_1=2, no_0=1, no_=1), "--json").json
    assert (data["agreement"]["mean"], data["agreement_of_all"]["mean"]) == (1, 0.75)
    assert "no verdict on 1 of 4" in data["notes"][0]


def test_two_orders_show_position_bias(calibrate):
    text = table("human,winner,winner_swapped", A_A_B=20, B_A_B=20, A_A_A=5, B_B_B=5, tie_A_A=3)
    position = calibrate(text, "--json").json["position"]
    assert position["earlier_wins"]["mean"] == pytest.approx(0.9)
    assert position["consistent"]["mean"] == position["right_in_both"]["mean"] == 0.2
    assert "biased to it" in calibrate(text).text


def test_rows_of_several_judges_must_be_told_apart(calibrate):
    text = "id,model,human,verdict\na,x,1,1\nb,x,0,0\na,y,1,0\nb,y,0,0\n"
    assert "--only model=y" in calibrate(text).text
    assert calibrate(text, "--only", "model=y", "--json").json["agreement"]["mean"] == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("human,score\npass,0.5\nfail,7\n", 'labels.csv:3: "7" is not a judge'),
        ("human,score\npass,nan\n", 'labels.csv:2: "nan" is not a judge'),
        ("human,score\n1,0.5\n4,0.1\n", 'labels.csv:3: "4" is not a label'),
        ("mine,score\npass,1\n", "--column human=NAME"),
        ("human,mine\npass,1\n", "--column judge=NAME"),
        ("human,score\n,1\n", "no row has a person's label"),
    ],
)
def test_bad_labels_are_refused(calibrate, text, message):
    result = calibrate(text)
    assert result.code == 2 and message in result.text


def test_labels_of_one_kind_are_inconclusive(calibrate):
    assert calibrate(table("human,verdict", yes_pass=30)).code == 3


def test_a_workflows_judge_is_run_and_a_saved_pass_rate_corrected(cli, calibrate, write, provider):
    def grade(request):
        return json.dumps({"reason": "so", "score": re.search(r"grade (\S+)", request.prompt)[1]})

    provider.reply = grade
    write("w.yaml", WORKFLOW)
    cli("run", "w.yaml")
    text = (
        "input,output,human\nQ,grade 0.65,correct\nR,grade 0.8,incorrect\nS,grade 0.2,incorrect\n"
    )
    data = calibrate(text, "--workflow", "w.yaml", "-d", "traces", "--json").json
    assert list(data["confusion"].values()) == [1, 1, 0, 1]
    assert (data["pass_rate"]["outputs"], data["pass_rate"]["judged"]["mean"]) == (2, 0.5)
    assert not any("correct" in request.prompt for request in provider.requests)

    again = calibrate(text, "--workflow", "w.yaml", "--reuse", data["traces"][0], "--json").json
    assert (again["confusion"], len(provider.requests)) == (data["confusion"], 5)

    write("w.yaml", WORKFLOW.replace("groundedness", "groundedness, source: Other"))
    assert "was edited" in calibrate(text, "--workflow", "w.yaml", "-d", "traces").text
    assert len(provider.requests) == 5


def test_the_corrected_interval_covers_the_true_rate():
    random, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        kept, missed = random.binomial(40, 0.9), random.binomial(40, 0.3)
        judged = random.binomial(200, 0.6 * 0.9 + 0.4 * 0.3)
        found = corrected_rate(judged, 200, Confusion(kept, missed, 40 - kept, 40 - missed))
        covered += found.low <= 0.6 <= found.high and found.high - found.low < 0.8
    assert 930 <= covered <= 980
