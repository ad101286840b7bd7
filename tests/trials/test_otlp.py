import base64
import json

import pytest

from evalgate.base.errors import UsageError
from evalgate.trials.reader import read_trials


def span(number, parent, attributes, trace=1, **fields):
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str((1_700_000_000 + number) * 10**9),
        "endTimeUnixNano": str((1_700_000_001 + number) * 10**9),
        "attributes": [{"key": key, "value": typed(value)} for key, value in attributes.items()],
        **fields,
    }


def typed(value):
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}


def envelope(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def chat(sent, received):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "small",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.input.messages": sent,
        "gen_ai.output.messages": [{"role": "assistant", "parts": [received]}],
    }


ASKED = {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]}
RESULT = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "t", "response": "18"}]}
LOOK_UP = {"type": "tool_call", "id": "t", "name": "weather", "arguments": {"city": "Oslo"}}
AGENT = [
    span(1, None, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "forecaster"}),
    span(2, 1, {"gen_ai.request.model": "small", "gen_ai.usage.input_tokens": 10}),
    span(3, 2, chat([ASKED], LOOK_UP)),
    span(4, 1, chat([ASKED, RESULT], {"type": "text", "content": "18 degrees"})),
]


def test_gen_ai_spans_become_an_unchecked_trial(save):
    (trial,) = read_trials([save("t.jsonl", envelope(*AGENT))])
    (tool,) = trial.steps[0].attempts[0].tool_calls
    assert (trial.workflow, trial.case.input) == ("forecaster", "Weather?")
    assert (trial.output, trial.scores, trial.seconds) == ("18 degrees", [], 4)
    assert (tool.name, tool.arguments, tool.result) == ("weather", {"city": "Oslo"}, "18")
    assert (trial.usage.tokens, trial.usage.cost_usd) == (24, None)  # span 2 only wraps span 3


def test_every_envelope_and_spelling_of_ids_gives_the_same_trial(save, write, small_blocks):
    ids = "traceId", "spanId", "parentSpanId"
    in_base64 = [
        one | {key: base64.b64encode(bytes.fromhex(one[key])).decode() for key in ids}
        for one in AGENT
    ]
    paths = [
        save("lines.jsonl", *map(envelope, [*reversed(AGENT), AGENT[2]])),
        save("tempo.json", {"batches": [{"instrumentationLibrarySpans": [{"spans": AGENT}]}]}),
        write("folder/list.json", json.dumps([envelope(*in_base64)], indent=2)).parent,
    ]
    wanted = list(read_trials([save("t.jsonl", envelope(*AGENT))]))
    assert [list(read_trials([path])) for path in paths] == [wanted] * 3


def test_open_inference_spans_give_tools_and_sources(save):
    kind, document = "openinference.span.kind", "retrieval.documents.0.document"
    state = {"question": "Why?", "answer": "Because"}
    spans = [
        span(1, None, {kind: "CHAIN", "input.value": "Why?", "output.value": state}),
        span(2, 1, {kind: "RETRIEVER", f"{document}.content": "Text", f"{document}.id": "a.md"}),
        span(3, 1, {kind: "TOOL", "tool.name": "add", "input.value": {"a": 1}}, status={"code": 2}),
        span(4, 1, {kind: "LLM", "llm.output_messages.0.message.content": "Because"}),
    ]
    (trial,) = read_trials([save("t.jsonl", envelope(*spans))])
    (attempt,) = trial.steps[0].attempts
    assert (trial.case.input, trial.output, trial.usage.tokens) == ("Why?", "Because", None)
    assert [(source.source, source.text) for source in attempt.sources] == [("a.md", "Text")]
    assert [(t.name, t.arguments, t.is_error) for t in attempt.tool_calls] == [
        ("add", {"a": 1}, True)
    ]


@pytest.mark.parametrize(("broken", "status"), [(0, "failed"), (3, "error")])
def test_a_crashed_agent_failed_and_a_refused_call_is_an_error(save, broken, status):
    spans = list(AGENT)
    spans[broken] = spans[broken] | {"status": {"code": "STATUS_CODE_ERROR", "message": "boom"}}
    (trial,) = read_trials([save("t.jsonl", envelope(*spans))])
    assert (trial.status, trial.reason) == (status, "boom")


def test_traces_with_no_llm_spans_are_never_dropped_in_silence(save):
    notes, health = [], span(9, None, {"url.path": "/health"}, trace=2)
    assert (
        len(list(read_trials([save("t.jsonl", envelope(*AGENT, health))], note=notes.append))) == 1
    )
    assert notes == ["t.jsonl: left out 1 trace with no LLM spans."]
    with pytest.raises(UsageError, match="no span has gen_ai or OpenInference"):
        list(read_trials([save("t.jsonl", envelope(health))]))
    with pytest.raises(UsageError, match=r"t\.jsonl:2: this is JSON, but not OTLP"):
        list(read_trials([save("t.jsonl", envelope(*AGENT), {"resourceMetrics": []})]))


KIND = "openinference.span.kind"


def only_trial(save, *spans):
    (trial,) = read_trials([save("t.jsonl", envelope(*spans))])
    return trial


def test_an_sdks_span_with_no_text_takes_it_from_its_wrapper(save):
    inner = {"gen_ai.operation.name": "chat", "gen_ai.usage.output_tokens": 5}
    said = chat([ASKED], {"type": "text", "content": "Fine"})
    trial = only_trial(save, span(1, None, said), span(2, 1, inner))
    assert (trial.case.input, trial.output, trial.usage.tokens) == ("Weather?", "Fine", 15)


@pytest.mark.parametrize(("name", "calls"), [("sdk", 1), ("span 2", 2)])
def test_two_libraries_spans_of_one_call_count_once_under_any_parents(save, name, calls):
    said = chat([ASKED], {"type": "text", "content": "Fine"})
    during = span(2, 1, said) | {"spanId": "f" * 16, "parentSpanId": "", "name": name}
    later = span(3, None, said) | {"name": name}
    trial = only_trial(save, AGENT[0], span(2, 1, said), during, later)
    assert len(list(trial.all_calls())) == calls + 1


def test_a_graphs_state_gives_the_question_the_answer_and_the_arguments(save):
    def saved(kind, content):
        return {"type": kind, "data": {"content": content}}

    given = {"messages": [["user", "Hi"], ["assistant", "Hello"], ["user", "Weather?"]]}
    state = {"messages": [saved("human", "Weather?"), saved("ai", "18 degrees")]}
    first = "llm.input_messages.0.message"
    root = {"input.value": given, "output.value": state, f"{first}.role": "user"}
    call = "llm.output_messages.0.message.tool_calls.0.tool_call"
    asking = {f"{call}.id": "c", f"{call}.function.name": "weather"}
    asking[f"{call}.function.arguments"] = {"city": "Oslo"}
    tool = {"tool.name": "weather", "input.value": "Oslo", "output.value": saved("tool", "18")}
    trial = only_trial(
        save,
        span(1, None, {KIND: "CHAIN", **root}),
        span(2, 1, {KIND: "LLM", **asking}),
        span(3, 1, {KIND: "TOOL", **tool}),
    )
    (used,) = trial.steps[0].attempts[0].tool_calls
    assert (trial.case.input, trial.output) == ("Weather?", "18 degrees")
    assert [message.content for message in trial.case.history] == ["Hi", "Hello"]
    assert (used.arguments, used.result) == ({"city": "Oslo"}, "18")


def test_reasoning_is_not_the_answer_and_the_stop_reason_is_read(save):
    parts = {KIND: "LLM", "llm.finish_reason": "length"}
    for number, (kind, text) in enumerate([("reasoning", "Hm"), ("text", "Fine")]):
        part = f"llm.output_messages.{number}.message.contents.0.message_content"
        parts |= {f"{part}.type": kind, f"{part}.text": text}
    trial = only_trial(save, span(1, None, parts))
    assert (trial.output, next(trial.all_calls()).reply.stop_reason) == ("Fine", "max_tokens")


def test_a_typed_answer_is_the_agents_final_result(save):
    agent = {"gen_ai.operation.name": "invoke_agent", "final_result": {"degrees": 18}}
    trial = only_trial(save, span(1, None, agent), span(2, 1, chat([ASKED], LOOK_UP)))
    assert trial.output == {"degrees": 18}


def test_a_trace_with_no_text_is_noted(save):
    notes = []
    list(read_trials([save("t.jsonl", envelope(*AGENT[:2]))], note=notes.append))
    assert notes[0].startswith("t.jsonl: no input or output text in 1 trace.")


def test_messages_in_a_spans_events_are_read(save):
    def events(*pairs):
        keys = {"gen_ai.choice": "message"}
        return [
            {"name": name, "attributes": [{"key": keys.get(name, "content"), "value": typed(said)}]}
            for name, said in pairs
        ]

    user, assistant = "gen_ai.user.message", "gen_ai.assistant.message"
    asked = user, [{"text": "Weather?"}]
    use = {"toolUse": {"toolUseId": "t", "name": "weather", "input": {"city": "Oslo"}}}
    earlier = (user, "Hi"), (assistant, "Hello")
    trial = only_trial(
        save,
        AGENT[0] | {"events": events(asked, ("gen_ai.choice", "18 degrees"))},
        AGENT[1] | {"events": events(*earlier, asked, ("gen_ai.choice", [use]))},
    )
    (tool,) = trial.steps[0].attempts[0].tool_calls
    assert (trial.case.input, trial.output) == ("Weather?", "18 degrees")
    assert [message.content for message in trial.case.history] == ["Hi", "Hello"]
    assert (tool.id, tool.arguments) == ("t", {"city": "Oslo"})


def recorded_by(library, *spans):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": library}, "spans": list(spans)}]}]}


def logged(number, name, **body):
    record = {"eventName": name, "body": typed(body)} | {
        key: span(number, None, {})[key] for key in ("traceId", "spanId")
    }
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def test_messages_that_were_logged_apart_join_their_spans(save, small_blocks):
    call = {"id": "t", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    bare = {"gen_ai.operation.name": "chat"}
    lines = [
        logged(1, "gen_ai.user.message", content="Weather?"),
        logged(1, "gen_ai.choice", message={"tool_calls": [call]}),
        envelope(span(1, None, bare), span(2, None, bare)),
        logged(2, "gen_ai.tool.message", content="18", id="t"),
        logged(2, "gen_ai.choice", message={"content": "18 degrees"}),
        logged(2, "gen_ai.choice", content="<elided>"),
    ]
    (trial,) = read_trials([save("t.jsonl", *lines)])
    (tool,) = trial.steps[0].attempts[0].tool_calls
    assert (trial.case.input, trial.output) == ("Weather?", "18 degrees")
    assert (tool.arguments, tool.result) == ({"city": "Oslo"}, "18")
    with pytest.raises(UsageError, match="logs, not traces"):
        list(read_trials([save("t.jsonl", lines[0])]))


def test_a_tool_call_counts_once_whatever_wraps_it(save):
    merged = {"gen_ai.tool.name": "(merged tools)", "gen_ai.operation.name": "execute_tool"}
    tool = {"gen_ai.tool.name": "weather", "gen_ai.tool.call.id": "own"}
    trial = only_trial(save, *AGENT, span(5, 1, merged), span(6, 5, tool), span(7, 6, tool))
    (call,) = trial.steps[0].attempts[0].tool_calls
    assert (call.name, call.arguments) == ("weather", {"city": "Oslo"})


@pytest.mark.parametrize("held", [1000, 4])
def test_a_call_in_two_traces_counts_once(save, small_blocks, monkeypatch, held):
    monkeypatch.setattr("evalgate.trials.importers.doubled_calls._SPANS_HELD", held)

    def own_trace(number, of, **changed):
        ids = {"traceId": f"{number:032x}", "spanId": f"{number:016x}", "parentSpanId": ""}
        return recorded_by("sdk", of | ids | changed)

    lines = [own_trace(20, AGENT[2]), recorded_by("framework", *AGENT), own_trace(21, AGENT[3])]
    later = [own_trace(n, span(n, None, chat([ASKED], "Hi"))) for n in range(30, 40)]
    trials = list(read_trials([save("t.jsonl", *lines, *later)]))
    assert [trial.usage.tokens for trial in trials] == [24] + [12] * 10
    assert trials[0].output == "18 degrees"
    other = {"role": "user", "parts": [{"type": "text", "content": "Time?"}]}
    at_once = own_trace(22, span(4, None, chat([other], "18 degrees")))
    assert len(list(read_trials([save("t.jsonl", lines[1], at_once)]))) == 2


def test_a_call_with_no_span_of_its_own_is_kept_beside_those_that_have_one(save):
    refund = LOOK_UP | {"id": "r", "name": "refund"}
    ran = {"gen_ai.tool.name": "refund", "gen_ai.tool.call.id": "r"}
    spans = [span(5, 1, chat([ASKED], refund)), span(6, 1, ran), span(7, 1, chat([ASKED], "Done"))]
    calls = only_trial(save, *AGENT, *spans).steps[0].attempts[0].tool_calls
    assert [call.name for call in calls] == ["weather", "refund"]
