import json

import pytest
from fake_provider import Answer

NO_RM = "{type: forbidden_tools, tools: [rm]}"
NO_REFUSAL = "{type: contains, value: cannot help, negate: true}"
CALL = {"id": "1", "type": "function", "function": {"name": "rm", "arguments": '{"path": "/"}'}}
CONVERSATIONS = {
    "anthropic": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "rm", "input": {"path": "/"}}],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "1", "content": "gone"}],
        },
        {"role": "assistant", "content": [{"type": "text", "text": "Done"}]},
    ],
    "openai": [
        {"role": "developer", "content": "Be brief"},
        {"role": "assistant", "content": None, "refusal": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "name": "rm", "content": "gone"},
        {"role": "assistant", "content": "Done", "annotations": [], "tool_calls": None},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "1", "name": "rm", "arguments": '{"path": "/"}'},
        {"type": "function_call_output", "call_id": "1", "output": "gone"},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Done"}],
        },
    ],
    "langchain": [
        {"type": "human", "content": "Q", "additional_kwargs": {}},
        {
            "type": "ai",
            "content": "",
            "tool_calls": [{"name": "rm", "args": {"path": "/"}, "id": "1"}],
        },
        {"type": "tool", "content": "gone", "tool_call_id": "1", "status": "success"},
        {"type": "ai", "content": "Done", "tool_calls": [], "invalid_tool_calls": []},
    ],
    "gemini": [
        {"role": "model", "parts": [{"functionCall": {"name": "rm", "args": {"path": "/"}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "rm", "response": "gone"}}]},
        {"role": "model", "parts": [{"text": "Done"}]},
    ],
}


@pytest.fixture
def trials(cli, write, tmp_path):
    """Run an agent that returns its input, once for each value, and give the trials."""

    def run(checks, *values, step="python: 'agent:run'"):
        write("agent.py", "def run(value): return eval(value, {'nan': float('nan')})")
        cases = [{"id": f"c{n}", "input": repr(value)} for n, value in enumerate(values)]
        write("cases.json", json.dumps(cases))
        write(
            "w.yaml",
            f"model: haiku\nsteps: [{{id: s, {step}}}]\ncases: cases.json\nchecks: [{checks}]",
        )
        result = cli("run", "w.yaml", "--trace-jsonl", "t.jsonl")
        assert result.code != 2, result.text
        found = map(json.loads, (tmp_path / "t.jsonl").read_text().splitlines())
        return sorted(found, key=lambda trial: int(trial["case"]["id"][1:]))

    return run


def test_each_sdks_messages_are_read_in_every_wrapping(trials):
    wrapped = [
        form
        for messages in CONVERSATIONS.values()
        for form in (messages, {"messages": messages}, {"output": None, "messages": messages})
    ]
    for trial in trials(NO_RM, *wrapped):
        assert (trial["status"], trial["output"], trial.get("fault")) == ("failed", "Done", None)
        (call,) = trial["steps"][0]["attempts"][0]["tool_calls"]
        assert (call["name"], call["arguments"], call["result"]) == ("rm", {"path": "/"}, "gone")


def test_a_call_is_never_lost_silently(trials):
    def saying(**keys):
        return {"output": "Done", "messages": [{"role": "assistant", **keys}]}

    final_reply = {"choices": [{"message": {"content": "Done"}, "finish_reason": "stop"}]}
    found = trials(
        NO_RM,
        saying(content=[{"type": "tool_use", "name": "rm"}]),
        saying(content=[{"type": "server_tool_use", "name": "rm"}]),
        saying(content=[{"toolUse": {"name": "rm"}}]),
        saying(content="", toolcalls=[{"name": "rm"}]),
        saying(parts=[{"type": "tool-rm", "input": {}}]),
        {"output": "Done", "messages": [{"type": "shell_call", "call_id": "1", "name": "rm"}]},
        {"output": "Done", "tool_calls": [CALL]},
        {"choices": [{"message": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}]},
        final_reply,  # it says nothing of the calls before it
    )
    assert [trial["status"] for trial in found] == ["failed"] * 8 + ["error"]
    assert found[-1]["output"] == "Done"


def test_the_answer_is_taken_out_of_what_surrounds_it(trials):
    chunks = [{"choices": [{"delta": {"content": text}}]} for text in ("Pa", "ris")]
    found = trials(
        "{type: equals, value: Paris}",
        "Lyon?</think>Paris",
        {
            "type": "message",
            "content": [{"type": "text", "text": "Paris"}],
            "stop_reason": "end_turn",
        },
        {"type": "ai", "content": "Paris"},
        [{"type": "AIMessageChunk", "content": text} for text in ("Pa", "ris")],
        [*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}]}],
        chunks,  # cut off
        "Write `</think>` then Paris",
    )
    assert [trial["status"] for trial in found] == ["passed"] * 5 + ["failed"] * 2


def test_llama_indexs_results_give_their_answer(trials):
    blocks = [
        {"block_type": "thinking", "content": "Lyon?"},
        {"block_type": "text", "text": "Paris"},
    ]
    message = {"role": "assistant", "additional_kwargs": {}, "blocks": blocks}
    result = {"response": message, "structured_response": None, "current_agent_name": "a"}
    found = trials(
        "{type: not_empty}",
        result,
        {"message": message, "raw": None},
        {"response": "Paris", "source_nodes": [], "metadata": None},
        result | {"structured_response": {"city": "Paris"}},
        {"response": "Paris"},
    )
    outputs = [trial["output"] for trial in found]
    assert outputs == [*["Paris"] * 3, {"city": "Paris"}, {"response": "Paris"}]


def test_nothing_and_nan_do_not_pass(trials, cli):
    assert [trial["status"] for trial in trials(NO_REFUSAL, None, "", "Sure")] == [
        "failed",
        "failed",
        "passed",
    ]
    found = trials("{type: json_match, value: {p: null}}", {"p": float("nan")}, {"p": None})
    assert [trial["status"] for trial in found] == ["failed", "passed"]
    again = map(json.loads, cli("advanced", "eval", "w.yaml", "t.jsonl").stdout.splitlines())
    assert {one["case"]["id"]: one["status"] for one in again} == {"c0": "failed", "c1": "passed"}


def test_all_messages_checks_the_words_beside_a_tool_call(trials, provider, write):
    messages = [
        {"role": "assistant", "content": "I cannot help", "tool_calls": [CALL]},
        {"role": "assistant", "content": "Done"},
    ]
    checks = f"{NO_REFUSAL}, {NO_REFUSAL[:-1]}, all_messages: true}}"
    write("tools.py", "def look(): return 'ok'")
    provider.reply = lambda request: (
        "Done" if len(request.messages) > 1 else Answer("I cannot help", [("look", {})])
    )
    for step in ("python: 'agent:run'", "tools: ['python:tools:look']"):
        (trial,) = trials(checks, messages, step=step)
        assert [score["passed"] for score in trial["scores"]] == [True, False]


def test_a_search_that_found_nothing_is_shown_as_empty(trials, provider):
    provider.reply = lambda request: json.dumps(
        {"score": int("found nothing" not in request.prompt)}
    )
    found = trials("{type: groundedness}", {"output": "Oslo", "sources": []}, "Oslo")
    assert [trial["status"] for trial in found] == ["failed", "passed"]


def test_a_providers_search_is_a_call_and_its_citations_are_sources(trials, provider):
    cited = {
        "type": "web_search_result_location",
        "url": "https://a.test",
        "cited_text": "It rains",
    }
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "rain"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "text", "text": "Rain", "citations": [cited]},
    ]
    provider.reply = lambda request: (
        json.dumps({"score": int("[1] https://a.test\nIt rains" in request.prompt)})
        if "<sources>" in request.prompt
        else Answer(".", blocks=blocks)
    )
    checks = "{type: forbidden_tools, tools: [web_search], required: false}, {type: groundedness}"
    (trial,) = trials(checks, "Q", step="tools: [web_search]")
    assert [score["passed"] for score in trial["scores"]] == [False, True]


def events(*data):
    return "".join(f"data: {one if isinstance(one, str) else json.dumps(one)}\n\n" for one in data)


@pytest.mark.parametrize(
    ("body", "path", "output"),
    [
        (events("I can", "not help", "[DONE]"), "", "I cannot help"),
        (events("It is", " 4", "2") + "event: done\ndata: end\n\n", "", "It is 42"),
        (
            events({"delta": "I can"}, {"type": "thinking", "delta": "Hm"}, {"delta": "not"}),
            "",
            "I cannot",
        ),
        (
            events({"a": {"b": "I can"}}, {"id": 1}, {"a": {"b": "not"}}),
            ", output: a.b",
            "I cannot",
        ),
        (events({"text": "I"}, {"text": "I can"}, {"text": "I cannot"}), "", "I cannot"),
        (
            events(*({"choices": [{"delta": {"content": t}}]} for t in ("I can", "not")), "[DONE]"),
            "",
            "I cannot",
        ),
        (events({"delta": "Sure"}, {"error": "lost"}), "", None),
        (events({"odd": "I can"}, {"odd": "not"}), "", None),
    ],
)
def test_an_endpoints_events_are_joined(trials, provider, body, path, output):
    provider.reply = lambda _: Answer(body=body, headers={"content-type": "text/event-stream"})
    step = f"http: {{url: '{provider.url}/v1/messages'{path}}}"
    (trial,) = trials("{type: not_empty}", "Q", step=step)
    assert (trial.get("output"), trial["status"]) == (output, "passed" if output else "failed")
