import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from trial_factory import make_trial

from evalgate.base.values import to_json
from evalgate.trials import Attempt, Call, CaseRecord, Run, Score, StepRecord, Usage

RESULTS = [
    {"stepId": "draft_reply", "evalType": "custom", "score": 0.7, "passed": True, "file": "a"},
    {"stepId": "draft_reply", "evalType": "groundedness", "score": 0.9, "passed": True},
    {"stepId": "triage", "evalType": "groundedness", "score": 0.2, "passed": False},
]


def trace_of(trials, planned=None, run="run-1"):
    record = Run(run, planned or len(trials))
    return "".join(to_json(replace(trial, run=record)).decode() + "\n" for trial in trials)


@pytest.fixture
def gate(cli, write):
    def invoke(trials, metric, condition, *options, planned=None, **keys):
        rule = {"metric": metric, "condition": condition} | keys
        write("rules.yaml", json.dumps({"rules": [rule]}))
        arguments = ("advanced", "gate", "-", "--rules", "rules.yaml", "--json", *options)
        return cli(*arguments, stdin=trace_of(trials, planned))

    return invoke


def outcomes(*statuses):
    return [make_trial(f"c{n}", status) for n, status in enumerate(statuses)]


def measured(number, tags, split, tone, cost=0.01):
    usage = Usage(100 * number, 0, cost_usd=cost)
    steps = [
        StepRecord(
            name, "passed", [Attempt(calls=[Call(f"{name}{number}", "b", "m", usage)])], seconds=1
        )
        for name in ("route", "reply")
    ]
    scores = [
        Score("route.enum", "enum", 1, True, step="route"),
        Score("tone", "judge", tone, tone > 0.5, step="reply"),
    ]
    case = CaseRecord(f"c{number}", "d", tags=tags, split=split)
    status = "passed" if tone > 0.5 else "failed"
    fields = {"steps": steps, "scores": scores, "seconds": number, "metrics": {"recall": 0.93}}
    return make_trial(case, status, **fields)


@pytest.mark.parametrize(
    ("metric", "keys", "value"),
    [
        ("pass_rate", {}, 0.5),
        ("pass_rate", {"tag": "easy"}, 1),
        ("pass_rate", {"split": "test"}, 0),
        ("pass_rate", {"step": "route"}, 1),
        ("pass_rate", {"step": "reply"}, 0.5),
        ("avg_score", {}, 0.8),
        ("min_score", {}, 0.4),
        ("score", {"step": "reply"}, 0.6),
        ("tone", {}, 0.6),
        ("judge_max", {}, 0.8),
        ("reply_avg", {}, 0.6),
        ("route.enum", {}, 1),
        ("enum", {"step": "route"}, 1),
        ("recall", {}, 0.93),
        ("tokens", {}, 400),
        ("tokens", {"step": "route"}, 200),
        ("cost_usd_total", {}, 0.04),
        ("latency_p50", {}, 1),
        ("latency_p95", {}, 3),
        ("latency", {"step": "reply"}, 1),
        ("cases", {}, 2),
        ("error_rate", {}, 0),
    ],
)
def test_each_metric_has_its_value(gate, metric, keys, value):
    trials = [measured(1, ["easy"], "train", 0.8), measured(3, [], "test", 0.4)]
    result = gate(trials, metric, f"== {value}", **keys)
    assert (result.code, result.json["rules"][0]["value"]) == (0, pytest.approx(value))


@pytest.mark.parametrize(
    ("condition", "code"),
    [(">= 0.5", 0), (">= 80%", 3), ("> 0.99", 3), ("< 0.4", 1), ("== 0.75", 3), ("!= 0.75", 3)],
)
def test_a_rule_is_settled_only_if_errors_could_not_change_it(gate, condition, code):
    result = gate(outcomes("passed", "passed", "error", "error"), "pass_rate", condition)
    assert (result.code, result.json["pass_rate"]) == (code, 0.5)


def test_cases_weigh_the_same_however_often_they_ran(gate):
    trials = [make_trial("b", "failed", seconds=9)]
    trials += [make_trial("a", repeat=n, seconds=1) for n in range(20)]
    assert gate(trials, "pass_rate", "== 0.5").json["cases"] == 2
    assert gate(trials, "pass_rate", "== 0.5").code == gate(trials, "latency_p90", "== 9").code == 0


def test_a_missing_value_is_unknown_never_zero(gate):
    trials = [make_trial("a", metrics={"turns": 2}), make_trial("b")]
    assert gate(trials, "turns", "<= 6").code == 3
    assert gate(trials, "tokens", "<= 6").code == 3
    assert gate(trials, "pass_rate", "> 0", tag="absent").code == 3
    assert gate([measured(1, [], None, 1, cost=None)], "cost_usd", "< 1").code == 3
    assert gate(outcomes("error"), "turns", "<= 6").code == 3


@pytest.mark.parametrize("metric", ["pass_rate", "avg_score", "min_score"])
def test_trials_with_no_scores_never_pass_on_quality(gate, metric):
    assert gate([make_trial(scores=[])], metric, ">= 0").code == 2
    assert gate([make_trial(scores=[])], "latency", "< 1").code == 0


def test_an_incomplete_or_empty_trace_is_inconclusive(gate):
    assert gate(outcomes("passed"), "pass_rate", "> 0", planned=2).code == 3
    assert gate([], "pass_rate", "> 0").code == 3


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no rules"),
        ("rules:\n", "no rules"),
        ("rules: []", "no rules"),
        ("rulez: []", 'Did you mean "rules"'),
        ("just words", "rules.yaml"),
        ("rules:\n- {metric: pas_rate, condition: '> 0'}", 'rules.yaml:2: unknown metric "pas_'),
        ("rules:\n- {metric: pass_rate, condition: '=> 0'}", "rules.yaml:2: the condition"),
        ("rules:\n- {metric: pass_rate, condition: 0.8}", "cannot be read"),
        ("rules:\n- {metric: pass_rate, condition: '> nan'}", "cannot be read"),
        ("rules:\n- {metric: pass_rate, condition: '> 0', step: no}", 'no step "no"'),
        ("rules:\n- {metric: cases_broken, condition: '== 0'}", "no snapshot"),
    ],
)
def test_rules_that_could_check_nothing_are_refused(cli, write, text, said):
    write("rules.yaml", text)
    trace = trace_of(outcomes("passed"))
    result = cli("advanced", "gate", "-", "--rules", "rules.yaml", stdin=trace)
    assert result.code == 2
    assert said in result.text


def test_the_default_rules_are_named(cli, write):
    write("traces/a.jsonl", trace_of(outcomes("passed", "failed")))
    assert "its rules are unknown" in cli("advanced", "gate").stderr
    write("workflows/demo.yaml", "steps: [{id: a}]")
    for file, said, code in (("", "the built-in default", 1), ("default", "", 0), ("demo", "", 1)):
        if file:
            rules = f"rules: [{{metric: pass_rate, condition: '>= {code}'}}]"
            write(f"gate-rules/{file}.yaml", rules)
        result = cli("advanced", "gate", "traces/a.jsonl")
        assert result.code == code
        assert f"Rules from {said or f'gate-rules/{file}'}.yaml" in result.text


@pytest.mark.parametrize(
    ("metric", "keys", "value"),
    [
        ("pass_rate", {"compare": "change"}, -0.25),
        ("pass_rate", {"compare": "change", "scope": "overall"}, -0.3),
        ("pass_rate", {"scope": "like_for_like"}, 0.75),
        ("turns", {"compare": "change"}, 1),
        ("turns", {"compare": "ratio"}, 1.5),
        ("overlap", {}, 0.8),
        ("cases_broken", {}, 1),
    ],
)
def test_rules_compare_with_the_snapshot(cli, gate, metric, keys, value):
    def repeated(statuses, turns):
        return [
            make_trial(case, status, repeat=n, metrics={"turns": turns})
            for case, status in statuses.items()
            for n in range(6)
        ]

    old = repeated(dict.fromkeys("abcde", "passed"), 2)
    assert cli("test", "snapshot", "-d", "-", stdin=trace_of(old, run="run-0")).code == 0
    new = repeated(dict.fromkeys("abc", "passed") | {"d": "failed", "x": "failed"}, 3)
    new[-3:] = [replace(make_trial("x"), repeat=n, metrics={"turns": 3}) for n in range(3, 6)]
    assert gate(new, metric, f"== {value}", **keys).code == 0


class TestEddgateResults:
    @pytest.fixture
    def gate(self, cli, write):
        def invoke(results, metric="avg_score", condition=">= 0"):
            write("results.json", results if isinstance(results, str) else json.dumps(results))
            rule = f'  - metric: {metric}\n    condition: "{condition}"\n    message: Too low\n'
            Path("gate-rules.yaml").write_text(f"rules:\n{rule}")
            return cli(
                "advanced", "gate", "--results", "results.json", "--rules", "gate-rules.yaml"
            )

        return invoke

    @pytest.mark.parametrize(
        ("metric", "value"),
        [
            ("avg_score", 0.6),
            ("min_score", 0.2),
            ("pass_rate", 2 / 3),
            ("groundedness_avg", 0.55),
            ("groundedness_min", 0.2),
            ("draft_reply_avg", 0.8),
        ],
    )
    def test_its_metrics_work(self, gate, metric, value):
        assert gate(RESULTS, metric, f">= {value}").code == 0
        result = gate(RESULTS, metric, f"> {value}")
        assert result.code == 1
        assert "Too low" in result.text

    def test_its_blind_passes_are_gone(self, gate):
        assert gate([]).code == 3
        assert gate(RESULTS, "relevance_avg").code == 2
        assert gate([*RESULTS, {"stepId": "a", "evalType": "b"}], condition=">= 0.5").code == 3

    @pytest.mark.parametrize("text", ["", "{}", "[1]", json.dumps([RESULTS[0] | {"score": 7}])])
    def test_a_damaged_file_gets_one_message(self, gate, text):
        result = gate(text)
        assert result.code == 2
        assert "results.json" in result.text
