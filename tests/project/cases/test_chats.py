import json

import pytest

HI, HELLO = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
BYE, FINE = {"role": "user", "content": "Bye"}, {"role": "assistant", "content": "Fine"}
SYSTEM = {"role": "system", "content": "Be brief"}


def said(case):
    return [(t.input, t.expected, t.recorded and t.recorded.output) for t in case.turns]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [HI, HELLO, BYE, FINE]},
        {"turns": [HI, HELLO, BYE, FINE | {"retrieval_context": None}]},
        [HI, HELLO, BYE, FINE],
        {"turns": json.dumps([HI, HELLO, BYE, FINE])},
        {"turns": "user: Hi [retrieval_context: a]|assistant: Hello|user: Bye\nAssistant: Fine"},
        {
            "conversations": [
                {"from": "human" if m["role"] == "user" else "gpt", "value": m["content"]}
                for m in (HI, HELLO, BYE, FINE)
            ]
        },
    ],
)
def test_a_logged_chat_becomes_turns_whose_answers_are_only_recorded(load, row):
    (case,) = load("a.jsonl", json.dumps(row))
    assert said(case) == [("Hi", None, "Hello"), ("Bye", None, "Fine")]
    assert (case.input, case.variables) == (None, {})


def test_a_chats_answers_are_expected_when_the_workflow_says_so(load):
    row = json.dumps({"messages": [SYSTEM, HI, HELLO, BYE, FINE]})
    (case,) = load("a.jsonl", row, expected="messages")
    assert said(case) == [("Hi", "Hello", None), ("Bye", "Fine", None)]
    assert case.history == (SYSTEM,)


def test_a_chat_that_waits_for_an_answer_is_one_question_also_in_a_cell(load):
    cell = json.dumps([SYSTEM, HI, HELLO, BYE]).replace('"', '""')
    (case,) = load("a.csv", f'messages,ideal\n"{cell}",Fine\n')
    assert (case.history, case.input, case.expected) == ((SYSTEM, HI, HELLO), "Bye", "Fine")


def test_a_logged_tool_call_is_recorded_with_its_result(load):
    use = {"type": "tool_use", "id": "t", "name": "add", "input": {"a": 1}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "2"}
    messages = [HI, HELLO | {"content": [use]}, HI | {"content": [result]}, FINE]
    (case,) = load("a.json", json.dumps({"messages": messages}))
    assert (case.input, case.recorded.output) == ("Hi", "Fine")
    assert case.recorded.tool_calls == ({"name": "add", "arguments": {"a": 1}, "result": "2"},)


def test_a_list_of_references_gives_one_to_each_turn(load):
    (case,) = load("a.jsonl", '{"turns": ["a", "b"], "reference": ["", "y"]}')
    assert said(case) == [("a", None, None), ("b", "y", None)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": [SYSTEM, HELLO]}, "the chat has no message from a user"),
        ({"messages": [HI, {"role": "asistant", "content": "a"}]}, "message 2 of the chat is"),
        (HI, "one message of a chat"),
        ({"input": "a", "history": ["b"]}, '"history" lists messages'),
        ({"messages": [HI | {"content": [{"type": "input_audio"}]}]}, "holds sound"),
    ],
)
def test_a_chat_that_cannot_be_asked_is_refused(refusal, row, message):
    assert message in refusal("a.jsonl", json.dumps(row))
