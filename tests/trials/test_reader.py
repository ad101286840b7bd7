import io
import sys
from pathlib import Path

import pytest
from trial_factory import make_trial

from evalgate.base.errors import UsageError
from evalgate.base.values import to_json
from evalgate.trials.reader import read_trials

LINE = to_json(make_trial("b", output="Łódź \u2028 東京"))


def read(*sources):
    notes = []
    return list(read_trials(sources, note=notes.append)), notes


def test_files_folders_and_stdin_are_read_alike(save, write, monkeypatch):
    save("traces/shard/one.jsonl", make_trial("a"))
    write("traces/report.json", "{}")
    write("traces/.hidden/x.jsonl", "junk")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbf\n" + LINE)))
    trials, _ = read("traces", "-")
    assert trials == [make_trial("a"), make_trial("b", output="Łódź \u2028 東京")]


def test_a_last_line_cut_anywhere_is_left_out_with_a_note():
    for length in range(1, len(LINE)):
        Path("t.jsonl").write_bytes(to_json(make_trial("a")) + b"\r\n" + LINE[:length])
        trials, notes = read("t.jsonl")
        assert [trial.case.id for trial in trials] == ["a"]
        assert notes == ["t.jsonl:2: the last line was cut short, so it is left out."]


@pytest.mark.parametrize("end", [b"", b"\n" + LINE])
@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b"not json", "not JSON"),
        (b'{"id": "a"}', "JSON, but not a trial"),
        (b"[1]", "JSON, but not a trial"),
        (LINE.replace(b'"passed",', b'"ok",'), "Invalid enum value 'ok'"),
        (LINE.replace(b'"repeat":0', b'"repeat":"0"'), "$.repeat"),
        (LINE.replace(b'"format":1', b'"format":2'), "Upgrade evalgate"),
        (b'{"format": 2, "run": "new shape"}', "Upgrade evalgate"),
        (LINE.replace(b"input b", b"caf\xe9"), "UTF-8"),
        (LINE[:50] + LINE, "t.jsonl:4"),
    ],
)
def test_other_damage_is_refused_at_its_line(save, small_blocks, line, said, end):
    path = save("t.jsonl", *(make_trial(case) for case in "xyz"))
    path.write_bytes(path.read_bytes() + line + end)
    with pytest.raises(UsageError, match=r"^t\.jsonl:4: ") as refused:
        read(path)
    assert said in str(refused.value)


def test_a_cut_line_in_the_middle_is_refused():
    Path("t.jsonl").write_bytes(LINE[:40] + b"\n" + LINE + b"\n")
    with pytest.raises(UsageError, match=r"^t\.jsonl:1: "):
        read("t.jsonl")


def test_a_later_line_supersedes_an_error(save):
    lines = [("a", "error"), ("b", "error"), ("b", "error"), ("a", "failed"), ("c", "passed")]
    trials, _ = read(save("t.jsonl", *(make_trial(*line) for line in lines)))
    assert [(t.case.id, t.status) for t in trials] == [lines[3], lines[4], lines[2]]


@pytest.mark.parametrize("second", ["passed", "failed", "error"])
def test_a_result_is_never_superseded(save, second):
    path = save("t.jsonl", make_trial("a", "failed"), make_trial("a", second))
    with pytest.raises(UsageError, match=r't\.jsonl:2: .* case "a", repeat 0, twice'):
        read(path)


def test_a_missing_trace_is_refused():
    with pytest.raises(UsageError, match="absent: no such trace"):
        read("absent")
