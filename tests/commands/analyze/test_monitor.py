import time

import pytest
from trial_factory import make_trial

from evalgate.trials import (
    Attempt,
    Call,
    Message,
    Reply,
    Request,
    Run,
    Score,
    StepRecord,
    ToolCall,
    Usage,
)


def call(cost=0.01, model="big", sent=100, **fields):
    return Call("id", "anthropic", model, Usage(sent, 10, cost_usd=cost), **fields)


def calling(case, *tries, status="passed", **fields):
    step = StepRecord("answer", status, [Attempt("x", list(calls)) for calls in tries])
    return make_trial(case, status, steps=[step], **fields)


def test_status_keeps_errors_in_the_denominator_and_takes_true_percentiles(cli, save):
    statuses = ["passed"] * 15 + ["failed"] * 3 + ["error"] * 2
    save(*(make_trial(f"c{n}", status, seconds=n + 1.0) for n, status in enumerate(statuses)))
    report = cli("advanced", "monitor", "status", "--json").json
    assert (report["success_rate"], report["p50_seconds"], report["p95_seconds"]) == (0.75, 10, 19)


def test_one_failure_in_many_is_not_shown_as_all_passed(cli, save):
    save(make_trial("bad", "failed"), *(make_trial(f"c{n}") for n in range(300)))
    assert cli("advanced", "monitor", "status").stdout.startswith("pass rate 99.7% over 301")


def test_reused_replies_are_neither_money_nor_time(cli, save):
    save(calling("a", [call()], seconds=5.0), calling("b", [call(reused=True)], seconds=0.001))
    status = cli("advanced", "monitor", "status", "--json").json
    assert (status["cost_usd"], status["reused"], status["p50_seconds"]) == (0.01, 1, 5)
    assert cli("advanced", "monitor", "cost", "--json").json["cost_usd"] == 0.01
    assert cli("analyze", "--context", "--json").json["total"]["calls"] == 1


def test_unknown_cost_is_never_zero_and_hides_no_known_cost(cli, save):
    save(calling("a", [call(0.25), call(None, "local", purpose="judge")]))
    report = cli("advanced", "monitor", "cost", "--json").json
    assert (report["cost_usd"], report["known_cost_usd"]) == (None, 0.25)
    assert {m["model"]: m["cost_usd"] for m in report["by_model"]} == {"big": 0.25, "local": None}
    assert [step["step"] for step in report["by_step"]] == ["answer", "answer (judge)"]
    text = cli("advanced", "monitor", "cost").text
    assert "at least $0.25" in text and "unknown" in text and "$0.00" not in text


def test_quality_has_one_point_for_each_run_in_the_order_of_time(cli, save):
    def scored(run, case, score):
        scores = [Score("tone", "judge", score, bool(score))]
        started = 1000.0 * run + ord(case)
        return make_trial(case, run=Run(str(run), 2), scores=scores, started=started)

    save(scored(2, "a", 0.0), scored(2, "b", None), scored(1, "a", 1.0), scored(1, "b", 0.8))
    (check,) = cli("advanced", "monitor", "quality", "--json").json["checks"]
    assert [point["mean"] for point in check["trend"]] == [0.9, 0.0]
    assert (check["scores"], check["untold"], check["spread"]) == (3, 1, [1, 0, 0, 0, 2])
    assert "▇▁ 0.90, 0.00" in cli("advanced", "monitor", "quality").text


@pytest.mark.parametrize(
    ("flags", "trials"),
    [("--since 2h", 1), ("--since 7d", 2), ("--until 1d", 2), ("--since 2001-01-01", 3)],
)
def test_a_period_is_a_length_or_a_date(cli, save, flags, trials):
    save(*(make_trial(str(n), started=time.time() - 3600 * n) for n in (1, 48, 500)))
    assert cli("advanced", "monitor", "status", "--json", *flags.split()).json["trials"] == trials


@pytest.mark.parametrize(("since", "said"), [("soon", "is not a time"), ("1h", "no trial lies")])
def test_an_unreadable_or_empty_period_is_refused(cli, save, since, said):
    save(make_trial())
    result = cli("advanced", "monitor", "cost", "--since", since)
    assert result.code == 2 and said in result.stderr


def test_context_prices_retries_and_says_when_they_do_not_help(cli, save):
    save(*(calling(case, [call()], [call()], [call()], status="failed") for case in "abcde"))
    report = cli("analyze", "--context", "--json").json
    retries = report["steps"][0]["retries"]
    assert (retries["calls"], retries["cost_usd"], retries["repaired"]) == (10, 0.1, 0)
    (advice,) = report["advice"]
    assert "max_retries: 0" in advice["text"] and advice["saves_tokens"] == 1100


def test_context_finds_a_long_prompt_sent_uncached_but_not_a_cached_one(cli, save):
    request = Request([Message("user", "q" * 1000)], system="s" * 9000)
    trials = [calling(case, [call(sent=2000, request=request)]) for case in "abc"]
    save(*trials)
    report = cli("analyze", "--context", "--json").json
    assert report["steps"][0]["repeated_prompt"]["tokens"] == 3600
    assert report["advice"][0]["saves_usd"] == pytest.approx(0.9 * 0.02 * 1800 / 2050)
    for trial in trials:
        next(trial.all_calls()).usage.cache_read_tokens = 1800
    save(*trials)
    assert cli("analyze", "--context", "--json").json["advice"] == []


def test_context_of_a_replayed_run_gives_the_recorded_figures_and_says_so(cli, save):
    save(calling("a", [call(reused=True)]))
    assert "nothing was spent" in cli("analyze", "--context").text


def test_a_timeline_shows_steps_in_time_and_tools_between_their_calls(cli, save):
    tool = ToolCall("rate", {"of": "EUR"}, result="1.1")
    calls = [call(model="asks", reply=Reply(tool_calls=[tool])), call(model="answers")]
    steps = [
        StepRecord("look", "passed", [Attempt("1.1", calls, [tool])], seconds=1.0),
        StepRecord("tell", "passed", [Attempt("wrong")], offset=1.0, seconds=3.0),
    ]
    path = save(make_trial("fine"), make_trial("bad", "failed", steps=steps, seconds=4.0))
    text = cli("advanced", "trace", path).text
    assert "demo: case bad" in text and "demo: case fine" not in text
    assert f"look passed {'█' * 5}{'·' * 15}" in text
    assert f"tell passed {'·' * 5}{'█' * 15}" in text
    assert text.index("asks,") < text.index('rate({"of": "EUR"}) -> 1.1') < text.index("answers,")
    assert 'Did you mean "fine"?' in cli("advanced", "trace", path, "--case", "fin").stderr
