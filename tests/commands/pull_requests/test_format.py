"""A snapshot is short, holds no data, and changes only when the system does."""

import itertools
import random
from pathlib import Path
from uuid import UUID

import numpy as np
import pytest
from fake_provider import Answer

from evalgate.base.errors import UsageError
from evalgate.base.values import digest
from evalgate.commands.snapshot.case_trials import CaseTrials
from evalgate.commands.snapshot.reply_store import ReplyStore
from evalgate.commands.snapshot.writing import write_snapshot
from evalgate.gate.readings import samples_of
from evalgate.gate.tally import Tally
from evalgate.trials import (
    Attempt,
    Call,
    CaseRecord,
    Run,
    Score,
    StepRecord,
    SystemRecord,
    Trial,
    Usage,
)
from evalgate.trials.reader import read_trials
from evalgate.trials.record import SnapshotRecord
from evalgate.trials.snapshot_format import mark_of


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
    rule = {"metric": "tokens_p95", "compare": "ratio", "condition": "<= 2"}
    team.cases(range(3))
    team.workflow(steps=steps, checks=[{"type": "equals"}, judge], rules=[rule])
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


def agents_trials(number, runs, steps, turns):
    """One case of an agent with tools, five checks and a judge, in which everything varies."""
    chance = random.Random(number)
    name, tags = str(UUID(int=chance.getrandbits(128))), ["billing", "multi-turn"]
    case = CaseRecord(name, digest(name), tags=tags, split="test")
    checks = ["equals", "no-apology", "tool_called", "json_schema", "judge"]

    def call(purpose="step"):
        tokens = chance.randint(900, 9000), chance.randint(20, 400)
        usage = Usage(*tokens, cost_usd=(3 * tokens[0] + 15 * tokens[1]) / 1e6)
        return Call(digest(chance.random()), "anthropic", "m", usage, purpose)

    def step(name):
        calls = [call() for _ in range(chance.randint(1, turns))]
        attempt = Attempt(calls=calls, seconds=round(chance.uniform(1, 40), 3))
        return StepRecord(name, "passed", [attempt], seconds=attempt.seconds)

    for repeat in range(runs):
        values = [float(chance.random() < 0.85) for _ in checks[:-1]] + [chance.randint(4, 10) / 10]
        scores = [
            Score(c, c, value, value >= 0.6, digest=digest(c))
            for c, value in zip(checks, values, strict=True)
        ]
        status = "passed" if all(score.passed for score in scores) else "failed"
        trial = Trial(1, Run("r", 0), "w", "default", case, repeat, status, SystemRecord("s"))
        trial.scores, trial.steps, trial.calls = scores, [*map(step, steps)], [call("judge")]
        trial.seconds = sum(each.seconds for each in trial.steps)
        yield trial


def write(trials, **how):
    path, record = Path("w.jsonl"), SnapshotRecord(["r"], 0.5)
    store = ReplyStore(Path("state"), "w")
    changed = write_snapshot(path, store, CaseTrials(trials), trials[-1], record, **how)
    return changed, path.read_bytes(), list(read_trials([path]))


@pytest.mark.parametrize(
    ("runs", "steps", "turns"),
    [(14, ["agent"], 20), (8, ["plan", "search", "answer"], 5), (4, ["agent"] * 6, 3)],
    ids=["flaky", "pipeline", "conversation"],
)
def test_a_case_takes_at_most_400_bytes_and_keeps_its_results(runs, steps, turns):
    trials = [trial for number in range(36) for trial in agents_trials(number, runs, steps, turns)]
    trials.sort(key=lambda trial: trial.case.id)
    _, text, read = write(trials)
    assert len(text) <= 400 * 36
    assert [(t.status, t.scores, mark_of(t)) for t in read] == [
        (t.status, t.scores, mark_of(t)) for t in trials
    ]
    live, kept = Tally(trials), Tally(read)
    for key in ("own_tokens", "own_cost", "own_seconds", "cost"):
        was, now = (samples_of(tally, (key, "")) for tally in (live, kept))
        assert now.means == pytest.approx(was.means, rel=0.001)
        if len(steps) == 1 and key != "cost":  # most lines keep the spread
            assert np.median(now.variances / was.variances) == pytest.approx(1, rel=0.01)
    assert write(trials)[:2] == (False, text)
    *_, read = write(trials, exact=True)
    assert [t.usage.tokens for t in read] == [t.usage.tokens for t in trials]


def test_an_altered_packed_line_is_refused():
    _, text, _ = write(list(agents_trials(0, 14, ["agent"], 3)))
    Path("w.jsonl").write_bytes(text.replace(b'"packed":"', b'"packed":"x'))
    with pytest.raises(UsageError, match=r"w\.jsonl:2"):
        list(read_trials([Path("w.jsonl")]))
