"""A snapshot is short, holds no data, and changes only when the system does."""

import itertools

import pytest
from fake_provider import Answer

from evalgate.gate.tally import Tally
from evalgate.trials.reader import read_trials


def test_taking_it_again_changes_no_byte(team):
    team.write("grade.py", "def grade(subject):\n    return subject.output == 'right'")
    team.workflow(checks=[{"type": "python", "function": "grade:grade"}])
    team.start()
    before = team.snapshot.read_bytes()
    assert len(before) <= 400 * 12
    team.write("README.md", "Another file, and so another fingerprint.")
    team.commit()
    assert team.update()["calls"] == 0
    team.lose_cache()
    assert team.run("test snapshot w --accept")["changed"] is False
    assert team.snapshot.read_bytes() == before
    assert team.git("status --porcelain") == ""


def test_replies_stay_ignored_when_only_their_folder_is_restored(team, tmp_path):
    team.start()
    (tmp_path / ".evalgate/.gitignore").unlink(missing_ok=True)
    assert team.git("status --porcelain") == ""


def test_an_update_rewrites_only_the_lines_of_touched_cases(team):
    team.start()
    before = team.snapshot.read_text().splitlines()
    team.workflow(a="reworded")
    team.update()
    after = team.snapshot.read_text().splitlines()
    assert sum(old != new for old, new in zip(before[1:], after[1:], strict=True)) == 6


def test_it_keeps_every_number_that_a_rule_can_read(team):
    count = itertools.count(1)

    def reply(request):
        n = next(count)
        said = f'{{"score": 0.{n % 9 + 1}}}' if "Rate" in request.prompt + request.system else None
        usage = {"input_tokens": n, "output_tokens": 7, "cache_read_input_tokens": n % 3 * 50}
        return Answer(said or ("right" if n % 4 else f"wrong {n}"), usage=usage)

    team.provider.reply = reply
    judge = {"type": "judge", "rubric": "Rate it.", "threshold": 0.3}
    steps = [{"id": "one"}, {"id": "two", "depends_on": ["one"]}]
    team.cases(range(3))
    team.workflow(steps=steps, checks=[{"type": "equals"}, judge])
    trace = team.run("test snapshot w --trials 6")["traces"][0]
    ran = sorted(read_trials([trace]), key=lambda trial: (trial.case.id, trial.repeat))
    live, kept = Tally(ran), Tally(read_trials([team.snapshot]))
    assert live.columns.keys() == kept.columns.keys() >= {("score", "judge"), ("skipped", "judge")}
    for key, column in live.columns.items():
        near = 0.006 if "seconds" in key[0] else 1e-12
        assert list(kept.columns[key].values) == pytest.approx(list(column.values), abs=near), key
    assert live.failures == kept.failures


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format":2', '"format":3', "Upgrade evalgate"),
        ('"passed":"1111"', '"passed":"11x1"', "w.jsonl:2"),
        ('"passed":"1111"', '"passed":"1111","met":{"equals":"1"}', "w.jsonl:2"),
    ],
)
def test_a_newer_or_edited_one_is_refused(team, old, new, said):
    team.run("test snapshot w")
    team.snapshot.write_text(team.snapshot.read_text().replace(old, new, 1))
    result = team.cli("test", "diff", "w")
    assert (result.code, said in result.text) == (2, True)


def test_the_page_shows_stored_outputs(team, tmp_path):
    team.provider.reply = lambda r: "right" if r.prompt[-2:] != "c0" else f"<{r.prompt[:5]}>"
    team.start()
    team.workflow(a="fresh")
    team.gate("--report page.html")
    assert r"\u003cplain>" in (tmp_path / "page.html").read_text()
