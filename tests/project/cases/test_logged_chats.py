"""Logs and other tools' traces keep every turn and every answer on their way to cases."""

import json
from pathlib import Path

import pytest
from trial_factory import make_trial

from evalgate.base.errors import UsageError
from evalgate.base.values import to_json
from evalgate.project.cases.from_trials import new_cases, turns_of
from evalgate.trials import Attempt, CaseRecord, StepRecord
from evalgate.trials.importers.log_fields import parse_columns
from evalgate.trials.reader import read_logs


def chat(*texts):
    roles = ("user", "assistant")
    return [{"role": roles[number % 2], "content": text} for number, text in enumerate(texts)]


def save_log(records):
    Path("log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def made(records, *columns):
    """Return each case as its questions and expected answers in turn, and the notes."""
    save_log(records)
    notes = []
    trials = read_logs(["log.jsonl"], notes.append, parse_columns(columns))
    rows = new_cases(trials, [], Path.cwd(), expect_output=True).rows
    turns = (
        [text for turn in turns_of(row) for text in (turn["input"], turn.get("expected"))]
        for row in rows
    )
    return list(turns), " ".join(notes)


def otlp(number, *calls, **attributes):
    """A trace of model calls, each with the messages that went in and the one that came out."""
    spans = []
    for index, (sent, received) in enumerate(calls):
        own = {"gen_ai.input.messages": sent, "gen_ai.output.messages": [received]}
        own = {key: json.dumps(value) for key, value in own.items()}
        own |= {"gen_ai.operation.name": "chat", **attributes}
        pairs = [{"key": key, "value": {"stringValue": value}} for key, value in own.items()]
        ids = {"traceId": f"{number:032x}", "spanId": f"{index + 1:016x}"}
        spans.append(ids | {"name": "chat", "attributes": pairs, "startTimeUnixNano": number + 1})
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def langfuse(number, asked, answer, sent=None, session=None):
    time = f"2026-01-05T10:0{number}:00Z"
    call = {"id": "o", "type": "GENERATION", "startTime": time, "input": sent, "output": answer}
    trace = {"id": f"t{number}", "name": "shop", "timestamp": time, "sessionId": session}
    return trace | {"input": asked, "output": answer, "observations": [call] if sent else []}


def reply(text):
    return {"role": "assistant", "content": text}


FOLLOW_UPS = [["Cancel", "Sure?", "yes", "Cancelled"], ["Upgrade", "Sure?", "yes", "Upgraded"]]


@pytest.mark.parametrize(
    "logged",
    [
        lambda n, q, a, y, z: [{"question": y, "history": chat(q, a), "answer": z}],
        lambda n, q, a, y, z: [{"question": y, "chat_history": [[q, a]], "answer": z}],
        lambda n, q, a, y, z: [{"question": y, "chatHistory": [[q, a], [y, None]], "answer": z}],
        lambda n, q, a, y, z: [{"question": y, "history": chat(q, a, y, z), "answer": z}],
        lambda n, q, a, y, z: [{"question": y, "history": f"Human: {q}\nAI: {a}", "answer": z}],
        lambda n, q, a, y, z: [{"query": y, "history": [{"user": q, "bot": a}], "reply": z}],
        lambda n, q, a, y, z: [{"query": y, "messages": chat(q, a), "reply": z}],
        lambda n, q, a, y, z: [{"query": y, "memory": chat(q, a), "reply": z}],
        lambda n, q, a, y, z: [{"input": {"query": y, "history": chat(q, a)}, "output": z}],
        lambda n, q, a, y, z: [{"messages": chat(y, z), "history": chat(q, a)}],
        lambda n, q, a, y, z: [{"prompt": f"Be kind\nUser: {q}\nAI: {a}\nUser: {y}\nAI:", "ai": z}],
        lambda n, q, a, y, z: [{"messages": chat(*t), "threadId": n} for t in ((q, a), (y, z))],
        lambda n, *said: [{"messages": chat(*said[:end]), "chat_id": n} for end in (2, 4)],
        lambda n, *said: [one | {"conv_id": n} for one in chat(*said)],
        lambda n, *said: [{"message": one, "metadata": {"session": n}} for one in chat(*said)],
        lambda n, *said: [
            {"sender": ("customer", "agent")[i % 2], "text": text, "session_id": n}
            for i, text in enumerate(said)
        ],
        lambda n, q, a, y, z: [langfuse(n, y, z, chat(q, a, y))],
        lambda n, q, a, y, z: [langfuse(n, {"args": [y, [[q, a]]], "kwargs": {}}, z)],
        lambda n, q, a, y, z: [langfuse(n, {"question": y, "chat_history": chat(q, a)}, z)],
        lambda n, q, a, y, z: [langfuse(n, {"question": y, "messages": chat(q, a)}, z)],
        lambda n, q, a, y, z: [langfuse(n + 2, y, z, session=q), langfuse(n, q, a, session=q)],
        lambda n, q, a, y, z: [
            otlp(n + 2, (chat(y), reply(z)), **{"gen_ai.conversation.id": q}),
            otlp(n, (chat(q), reply(a)), **{"session.id": q}),
        ],
    ],
)
def test_a_follow_up_keeps_its_earlier_turns(logged):
    records = [record for n, said in enumerate(FOLLOW_UPS) for record in logged(n, *said)]
    assert made(records) == (FOLLOW_UPS, "")


def test_one_answer_to_two_openings_is_two_cases():
    cases, _ = made({"messages": [reply(q), *chat("yes", z)]} for q, _, _, z in FOLLOW_UPS)
    assert cases == [["yes", "Cancelled"], ["yes", "Upgraded"]]


CALL = reply("Let me look") | {"tool_calls": [{"id": "c", "function": {"name": "look"}}]}
LOOPED = [*chat("Q"), CALL, {"role": "tool", "tool_call_id": "c", "content": "found"}]
REFUSED = {"prompt": "Q", "response": {"error": {"message": "Rate limit"}}}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "records",
    [
        [{"request": chat("Q"), "response": CALL}, {"request": LOOPED, "response": reply("A")}],
        [REFUSED, {"prompt": "Q", "response": "A"}],
        [
            REFUSED | {"session_id": 1, "ts": 1},
            {"prompt": "Q", "reply": "A", "session_id": 1, "ts": 2},
        ],
        [otlp(1, (chat("Q"), CALL)), otlp(2, (LOOPED, reply("A")))],
        [{"prompt": "Q", "reply": "wrong"}, {"prompt": "Q", "reply": "wrong", "expected": "A"}],
    ],
)
def test_of_duplicates_the_one_with_an_answer_stays(records, order):
    assert made(records[::order]) == ([["Q", "A"]], "")


@pytest.mark.parametrize(
    ("records", "cases"),
    [
        ([{"messages": [*chat("Q", "A"), reply("More?")]}], [["Q", "A\n\nMore?"]]),
        ([{"messages": chat("Hi") + chat("Q", "A", "R")}], [["Hi", None, "Q", "A", "R", None]]),
        ([{"messages": [*chat("Q"), {"type": "web_search_call"}, reply("A")]}], [["Q", "A"]]),
        ([{"prompt": q, "reply": "A", "session_id": ""} for q in "QR"], [["Q", "A"], ["R", "A"]]),
        ([{"level": "info", "message": "Started"}, {"message": "Q", "reply": 0}], [["Q", "0"]]),
        ([{"query": "Q", "messages": chat("Docs. Q", "A"), "reply": "A."}], [["Docs. Q", "A"]]),
        ([{"role": "admin", "text": "Q", "reply": "A"}], [["Q", "A"]]),
        ([{"prompt": "User: Q\nAI: A", "reply": "Polite"}], [["User: Q\nAI: A", "Polite"]]),
        ([one | {"id": n} for n, one in enumerate(chat("Q", "A"))], [["Q", "A"]]),
        (
            [{"messages": chat("Q", "A")}, {"messages": chat("Q") + chat("R", "B")}],
            [["Q", "A"], ["Q", None, "R", "B"]],
        ),
    ],
)
def test_no_answer_is_lost_or_misplaced(records, cases):
    assert made(records)[0] == cases


def test_an_expected_key_is_kept_and_is_not_unverified(cli):
    save_log([{"question": "Q", "answer": "wrong", "expected": "A"}])
    case = cli("advanced", "to-cases", "log.jsonl", "--expect-output").json
    assert case == {
        "id": case["id"],
        "input": "Q",
        "expected": "A",
        "recorded": {"output": "wrong"},
    }


HANDED_OVER = [*chat("Q", "A"), {"role": "operator", "content": "Hello"}, *chat("R", "B")]
TICKETS = [one | {"ticket": n} for n, said in enumerate(FOLLOW_UPS) for one in chat(*said)]
GUARD = [{"role": "system", "content": "Is this safe?"}, *chat("Reply: A")]
SHOP = [{"role": "system", "content": "You help shoppers"}, *chat("Q")]


@pytest.mark.parametrize(
    ("records", "said", "column", "cases"),
    [
        ([{"messages": HANDED_OVER}], '"operator"', "system=operator", [["Q", "A", "R", "B"]]),
        (
            [one | {"chat": 1} for one in HANDED_OVER],
            '"operator"',
            "assistant=operator",
            [["Q", "A\n\nHello", "R", "B"]],
        ),
        (TICKETS, "--column session=ticket", "session=ticket", FOLLOW_UPS),
        ([TICKETS], "--column session=ticket", "session=ticket", FOLLOW_UPS),
        ([{"query": "Q", "history": "asthma"}], "history=none", "history=none", [["Q", None]]),
        ([{"author": "u7", "text": "Q"}], "--column input=KEY", "input=text", [["Q", None]]),
    ],
)
def test_an_unclear_log_is_refused_with_an_option_that_reads_it(records, said, column, cases):
    with pytest.raises(UsageError, match=said):
        made(records)
    assert made(records, column) == (cases, "")


def test_what_is_unclear_in_part_of_a_log_is_noted():
    cases, notes = made([{"messages": HANDED_OVER}, {"messages": chat("S", "C")}])
    assert (cases, 'left out 1 record: the role "operator"' in notes) == ([["S", "C"]], True)
    asked = [{"prompt": q, "ticket_id": n} for n, q in [(1, "Q"), (1, "R"), (2, "S")]]
    assert "--column session=ticket_id" in made(asked)[1]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([langfuse(1, HANDED_OVER[:-1], "B")], '"operator"'),
        ([langfuse(1, "R", "B", HANDED_OVER[:-1])], '"operator"'),
        ([{"messages": [{"content": "Q"}, reply("A"), *chat("R")]}], "has no role"),
        ([{"content": "Q", "chat_id": 1}, reply("A") | {"chat_id": 1}], "has no role"),
    ],
)
def test_a_chat_is_never_read_without_a_speakers_words(records, cause):
    reviews = [{"author": "u7", "text": "Fine"}]
    cases, notes = made([*records, langfuse(2, reviews, "C")])
    assert (len(cases), cause in notes) == (1, True)


def test_a_guardrails_reply_is_not_taken_for_the_answer():
    guarded = [otlp(1, (SHOP, reply("A")), (GUARD, reply("SAFE")))]
    cases, notes = made(guarded)
    assert (cases, '"chat: You help shoppers"' in notes) == ([["Q", None]], True)
    assert made(guarded, "output=shoppers") == ([["Q", "A"]], "")
    traced = langfuse(1, "Q", "A", SHOP)
    traced["observations"].append(traced["observations"][0] | {"id": "g", "input": GUARD})
    traced["observations"][1]["output"] = "SAFE"
    assert made([traced]) == ([["Q", "A"]], "")


def test_a_wrong_answer_before_the_thanks_fails(cli, write):
    save_log([{"messages": chat("Hi") + chat("Refund?", "14 days", "Thanks!", "Welcome")}])
    result = cli("advanced", "to-cases", "log.jsonl", "--expect-output", "-o", "cases.jsonl")
    assert "1 with a turn that expects nothing" in result.stderr
    write("agent.py", "def answer(text): return '30 days' if text == 'Refund?' else 'Welcome'")
    workflow = {"steps": [{"id": "a", "python": "agent:answer"}], "cases": "cases.jsonl"}
    write("workflows/w.yaml", json.dumps(workflow | {"checks": [{"type": "equals"}]}))
    scores = cli("run", "w", "--trace-jsonl", "-").json["scores"]
    passed = {score["name"]: score["passed"] for score in scores}
    assert passed == {"turn2.equals": False, "turn3.equals": True}


def test_a_second_run_counts_the_files_cases_and_says_why_none_changed(cli):
    save_log([{"messages": chat("Q", "A")}, {"messages": chat("Q", "A", "R", "B")}])
    cli("advanced", "to-cases", "log.jsonl", "-o", "cases.jsonl")
    said = cli("advanced", "to-cases", "log.jsonl", "-o", "cases.jsonl", "--expect-output").stderr
    assert "1 duplicate dropped; 1 already there." in said
    assert "delete them from cases.jsonl" in said


def test_a_trial_gives_each_turns_output_and_a_failed_one_is_pointed_out(cli):
    steps = [StepRecord("s", "passed", [Attempt(text)], turn=n) for n, text in enumerate("AB")]
    talk = make_trial(CaseRecord("talk", "d", ["Q", "R"], [None, None]), output="B", steps=steps)
    stdin = b"\n".join(map(to_json, [talk, make_trial("b", "failed", output="wrong")])).decode()
    result = cli("advanced", "to-cases", "-", "--status", "all", "--expect-output", stdin=stdin)
    passed, failed = map(json.loads, result.stdout.splitlines())
    assert [turn["expected"] for turn in passed["turns"]] == ["A", "B"]
    assert (failed["expected"], failed["tags"]) == ("wrong", ["unverified"])
    assert "1 now expect an output that did not pass" in result.stderr


def test_an_empty_log_is_named(cli):
    save_log([])
    result = cli("advanced", "to-cases", "log.jsonl")
    assert (result.code, "log.jsonl: there are no chats" in result.stderr) == (2, True)


def said(answer, **marks):
    return {"question": "Q", "answer": answer, **marks}


def cumulative(*texts):
    return [{"messages": chat(*texts[:end])} for end in range(2, len(texts) + 1, 2)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("records", "case"),
    [
        ([said("A", ts=1), said("A", ts=2), said("rare", ts=3)], ["Q", "A"]),
        ([said("old", ts="2026-01-01T00:00Z"), said("A", ts="2027-01-01T00:00Z")], ["Q", "A"]),
        ([langfuse(1, "Q", "old"), langfuse(2, "Q", "A")], ["Q", "A"]),
        (  # one chat, logged three times over, does not outvote two
            [*cumulative("Q", "Sorry", "R", "B", "S", "C"), *cumulative("Q", "A") * 2],
            ["Q", "A", "R", "B", "S", "C"],
        ),
        (
            [{"messages": chat("Q", "A", "R", answer)} for answer in ("Sorry", "B", "B", "No")],
            ["Q", "A", "R", "B"],
        ),
    ],
)
def test_the_commonest_answer_is_expected_and_the_newest_on_a_tie(cli, records, case, order):
    assert made(records[::order])[0] == [case]
    notes = cli("advanced", "to-cases", "log.jsonl", "--expect-output").stderr
    assert "answers to 1 question disagreed" in notes


def ended(reason):
    return {"choices": [{"message": reply("bad"), "finish_reason": reason}]}


@pytest.mark.parametrize(
    "marked",
    [
        said("bad", status="error"),
        said("bad", statusCode=503),
        said("bad", error="Timeout"),
        said("bad", success=False),
        said("bad", metadata={"finish_reason": "length"}),
        {"request": chat("Q"), "response": ended("length")},
        {"request": chat("Q"), "completion": json.dumps(ended("content_filter"))},
        {"request": chat("Q"), "response": reply("bad") | {"stop_reason": "refusal"}},
        said({"object": "response", "status": "incomplete", "output": [reply("bad")]}),
        said({"candidates": [{"content": reply("bad"), "finishReason": "MAX_TOKENS"}]}),
        {"messages": [*chat("Q"), reply("bad") | {"finish_reason": "length"}]},
    ],
)
def test_an_answer_that_is_marked_as_unsound_is_never_expected(marked):
    assert made([marked])[0] == [["Q", None]]
    assert made([marked, said("A", status="ok", error=None), marked])[0] == [["Q", "A"]]


BAD = said("bad", status="error")


@pytest.mark.parametrize(
    ("records", "case"),
    [
        ([BAD, {"messages": chat("Q", "bad", "R", "B")}], ["Q", None, "R", "B"]),
        ([BAD | {"chat_id": 1}, said("A", chat_id=1)], ["Q", "A"]),
        ([*chat("Q"), {"sender": "bot", "text": "bad", "status": "failed"}], ["Q", None]),
        (
            [otlp(1, (chat("Q"), reply("bad")), **{"gen_ai.response.finish_reasons": "length"})],
            ["Q", None],
        ),
        ([langfuse(1, "Q", ended("length"), chat("Q"))], ["Q", None]),
        ([{"prompt": "Q", "response": {"status": "failed"}}], ["Q", '{"status": "failed"}']),
    ],
)
def test_a_mark_holds_in_later_chats_sessions_and_traces_but_not_in_an_answers_data(records, case):
    assert made(records)[0] == [case]


def looked_up(arguments):
    call = {"id": "c", "function": {"name": "look", "arguments": json.dumps(arguments)}}
    return [*chat("Q"), reply("") | {"tool_calls": [call]}, *LOOPED[2:], reply("A")]


AGENT = """\
from evalgate.api import StepResult
def answer(text):
    calls = {calls} if text == "Q" else []
    return StepResult("A", tool_calls=[{{"name": "look", "arguments": one}} for one in calls])
"""


@pytest.mark.parametrize(
    ("options", "check", "code_if_wrong"),
    [
        (["--expect-tools"], "tool_calls", 1),
        (["--expect-tools", "--expect-output"], "equals", 1),
        (["--expect-output"], "equals", 0),
    ],
)
def test_a_run_is_compared_with_the_logged_tool_calls(cli, write, options, check, code_if_wrong):
    asked = [{"order": 8}, {"order": 9}, {"order": 9}]
    save_log([{"messages": chat("S", "A")}, *({"messages": looked_up(one)} for one in asked)])
    cli("advanced", "to-cases", "log.jsonl", *options, "-o", "cases/real.yaml")
    assert Path("cases/real.yaml").read_text().count("unverified") == 2
    for order, code in [(9, 0), (8, code_if_wrong)]:
        write(f"agent{order}.py", AGENT.format(calls=[{"order": order}]))
        steps = [{"id": "a", "python": f"agent{order}:answer"}]
        workflow = {"steps": steps, "cases": "cases/real.yaml", "checks": [{"type": check}]}
        write("workflows/w.yaml", json.dumps(workflow))
        result = cli("run", "w", "--trace-jsonl", "-")
        scores = [s for line in result.stdout.splitlines() for s in json.loads(line)["scores"]]
        all_match = all(score["passed"] for score in scores if score["type"] == "tool_calls")
        assert (result.code, all_match) == (code, order == 9)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([{"messages": chat("S", "A")}], [None]),
        ([{"prompt": "S", "reply": "A"}, {"request": chat("Q"), "response": CALL}], [None, "look"]),
        ([otlp(1, (chat("S"), CALL)), otlp(2, (LOOPED, reply("A")))], ["look", None]),
        ([{"messages": looked_up({"text": "{{ expected }}"})}], ["look"]),
    ],
)
def test_only_what_a_log_shows_of_tool_calls_is_expected(cli, records, expected):
    save_log(records)
    cases = cli("advanced", "to-cases", "log.jsonl", "--expect-tools").stdout.splitlines()
    wanted = [name and [{"name": name}] for name in expected]
    assert [json.loads(case).get("expected") for case in cases] == wanted


@pytest.mark.parametrize(
    ("options", "then"), [([], "run agent --no-gate"), (["--expect-tools"], "test snapshot agent")]
)
def test_each_next_step_from_a_log_works(cli, write, options, then):
    save_log([{"messages": looked_up({"order": 9})}])
    write("agent.py", AGENT.format(calls=[{"order": 9}]))
    notes = cli("advanced", "to-cases", "log.jsonl", *options, "-o", "cases/real.yaml").stderr
    start = notes.rpartition("evalgate ")[2].replace("MODULE:FUNCTION", "agent:answer")
    started = cli(*start.split())
    assert (then in started.text, "type: equals" in started.text) == (True, False)
    assert cli(*then.split()).code == 0
