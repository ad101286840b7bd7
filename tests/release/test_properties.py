import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from trial_factory import make_trial

from evalgate.base.errors import EvalgateError
from evalgate.base.files.yaml import parse_yaml
from evalgate.base.values import as_text, as_value
from evalgate.gate.comparison import compare
from evalgate.gate.tally import Tally
from evalgate.project.cases import load_cases
from evalgate.report.safe_text import for_terminal
from evalgate.spec import Rule, parse
from evalgate.trials.reader import read_trials
from evalgate.trials.writer import TraceWriter

quick = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
scalars = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(max_size=12)
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=8,
)
suites = st.lists(st.lists(st.booleans(), min_size=4, max_size=4), min_size=2, max_size=12)


def written(trials):
    with Path("t.jsonl").open("wb") as file:
        writer = TraceWriter(file)
        for trial in trials:
            writer.write(trial)
    return Path("t.jsonl")


@quick
@given(st.lists(values, min_size=1, max_size=3))
def test_trials_come_back_as_they_were_written(outputs):
    trials = [make_trial(f"c{n}", output=output) for n, output in enumerate(outputs)]
    assert list(read_trials([written(trials)])) == trials


def test_text_that_json_cannot_hold_does_not_spoil_a_trace():
    (trial,) = read_trials([written([make_trial(output=["a\ud800b", float("nan")])])])
    assert trial.output == ["a\ufffdb", None]


@quick
@given(st.data())
def test_a_trace_cut_anywhere_gives_only_whole_trials(data):
    trials = [make_trial(name, output="Łódź 東京") for name in "abc"]
    whole = written(trials).read_bytes()
    kept = whole[: data.draw(st.integers(whole.index(b"\n") + 1, len(whole)))]
    Path("t.jsonl").write_bytes(kept)
    count = kept.count(b"\n") + whole[len(kept) :].startswith(b"\n")
    assert list(read_trials(["t.jsonl"])) == trials[:count]


def tally(suite, order=None, error_at=None):
    trials = [
        make_trial(
            f"c{n}", "error" if (n, r) == error_at else "passed" if passed else "failed", repeat=r
        )
        for n, results in enumerate(suite)
        for r, passed in enumerate(results)
    ]
    return Tally(order(trials) if order else trials)


@quick
@given(suites)
def test_the_same_results_never_fail(suite):
    assert compare(tally(suite), tally(suite)).verdict != "fail"


@quick
@given(suites, suites)
def test_the_order_of_trials_does_not_matter(old, new):
    old, new = old[: len(new)], new[: len(old)]
    forwards, backwards = (
        compare(tally(old), tally(new)),
        compare(tally(old, reversed), tally(new, reversed)),
    )
    assert forwards.verdict == backwards.verdict
    assert forwards.changes["pass_rate"].change == pytest.approx(
        backwards.changes["pass_rate"].change
    )


@quick
@given(suites, suites)
def test_a_change_and_its_reverse_never_both_fail(old, new):
    old, new = tally(old[: len(new)]), tally(new[: len(old)])
    assert {compare(old, new).verdict, compare(new, old).verdict} != {"fail"}


@quick
@given(suites, suites)
def test_an_error_passes_only_if_a_failure_in_its_place_would(old, new):
    old, new = old[: len(new)], new[: len(old)]
    if compare(tally(old), tally(new, error_at=(0, 0))).verdict == "pass":
        assert compare(tally(old), tally([[False, *new[0][1:]], *new[1:]])).verdict == "pass"


@quick
@given(
    st.lists(
        st.text("ab,;|\t\"' \n{}é1", min_size=1, max_size=8).map("x{}x".format),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(",;\t"),
)
def test_any_cell_survives_any_separator(cells, separator):
    page = io.StringIO()
    rows = [["id", "input", "expected"], *([f"c{n}", cell, cell] for n, cell in enumerate(cells))]
    csv.writer(page, delimiter=separator).writerows(rows)
    Path("c.csv").write_bytes(page.getvalue().encode())
    cases = load_cases("c.csv", Path(), Path())
    assert [(case.input, case.expected) for case in cases] == [(cell, cell) for cell in cells]


@quick
@given(st.lists(values, max_size=3))
def test_json_text_is_read_back_as_its_value(value):
    assert as_value(as_text(value)) == as_value(f"```json\n{json.dumps(value)}\n```") == value


@settings(quick, max_examples=150)
@given(st.text(" \n:-[]{},&*!?|>%@#'\"a1.<=", max_size=14))
def test_parsers_answer_or_refuse_but_never_crash(text):
    Path("c.csv").write_text(text)
    Path("c.jsonl").write_text(text)
    readers = (
        lambda: parse_yaml(text, "w.yaml"),
        lambda: parse(Rule, {"metric": "pass_rate", "condition": text}, "rule"),
        lambda: load_cases("c.csv", Path(), Path()),
        lambda: load_cases("c.jsonl", Path(), Path()),
        lambda: list(read_trials(["c.jsonl"])),
    )
    for read in readers:
        try:
            read()
        except EvalgateError as error:
            assert any(place in str(error) for place in ("w.yaml", "rule", "c.csv", "c.jsonl"))


@quick
@given(st.text(": \n\r\x1b#[a\x85\t", max_size=12))
def test_no_text_acts_on_a_terminal_or_a_log(text):
    shown = for_terminal(text)
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())
    assert not any(bad in shown for bad in ("\x1b", "\r", "##["))
