import gzip
import json
from pathlib import Path

import pytest

from evalgate.base.errors import UsageError
from evalgate.trials.reader import read_trials

ASKED = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Weather?"}]
TRACE = {
    "id": "t1",
    "projectId": "p",
    "name": "support",
    "timestamp": "2026-01-05T10:00:00.000Z",
    "userId": None,
    "sessionId": None,
    "input": json.dumps("Weather?"),
    "output": json.dumps("18 degrees"),
}
GENERATION = {
    "id": "o1",
    "traceId": "t1",
    "type": "GENERATION",
    "name": "support",
    "parentObservationId": None,
    "startTime": "2026-01-05T10:00:00.000Z",
    "endTime": "2026-01-05T10:00:02.000Z",
    "model": "small",
    "input": ASKED,
    "output": {"role": "assistant", "content": "18 degrees"},
    "usageDetails": {"input": 6, "input_cached_tokens": 4, "output": 2, "total": 12},
    "costDetails": {"total": 0.5},
}
IN_A_BUCKET = {
    "id": "o1",
    "trace_id": "t1",
    "type": "GENERATION",
    "name": "support",
    "parent_observation_id": "",
    "start_time": "2026-01-05 10:00:00.000000",
    "end_time": "2026-01-05 10:00:02.000000",
    "provided_model_name": "small",
    "input": json.dumps({"messages": ASKED}),
    "output": "18 degrees",
    "usage_details": {"input": "10", "output": "2"},
    "cost_details": {"total": 0.5},
}


def read(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(read_trials([name]))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"trace": TRACE, "observations": [GENERATION]}, indent=2),
        json.dumps([TRACE | {"observations": [GENERATION]}], indent=2).replace("\n", "\r\n"),
        json.dumps({"data": [GENERATION], "meta": {"page": 1}}),
        f"{json.dumps(TRACE)}\n{json.dumps(GENERATION)}\n",
        json.dumps(IN_A_BUCKET),
    ],
)
def test_each_of_langfuses_exports_gives_the_same_trial(text):
    (trial,) = read("export.json", text)
    assert (trial.workflow, trial.case.input, trial.output) == ("support", "Weather?", "18 degrees")
    assert (trial.usage.tokens, trial.usage.cost_usd) == (12, 0.5)
    assert (trial.seconds, trial.scores) == (2, [])


CRASH = GENERATION | {"id": "o2", "type": "SPAN", "level": "ERROR", "output": None}


@pytest.mark.parametrize(
    ("observations", "status"),
    [
        ([CRASH, GENERATION | {"parentObservationId": "o2"}], "failed"),
        ([GENERATION, CRASH | {"endTime": "2026-01-05T10:00:03Z"}], "failed"),
        ([CRASH | {"endTime": "2026-01-05T10:00:01Z"}, GENERATION], "passed"),
        ([GENERATION | {"endTime": None, "output": None}], "error"),
    ],
)
def test_a_langfuse_trace_ends_as_its_last_observation_does(observations, status):
    for records in ([TRACE | {"observations": observations}], [*observations, TRACE]):
        assert [trial.status for trial in read("export.json", json.dumps(records))] == [status]


def test_a_listed_trace_has_its_latency():
    (trial,) = read("export.json", json.dumps({"data": [TRACE | {"latency": 7.5}]}))
    assert trial.seconds == 7.5


def test_a_decorated_functions_argument_is_the_input():
    listed = TRACE | {"input": {"args": [], "kwargs": {"question": "Why?"}}, "observations": ["o1"]}
    (trial,) = read("export.json", json.dumps({"data": [listed]}))
    assert trial.case.input == "Why?"


def test_jaegers_json_is_read_from_a_folder(write):
    def span(name, parent, **tags):
        return {
            "spanID": name,
            "operationName": name,
            "references": [{"refType": "CHILD_OF", "spanID": parent}] if parent else [],
            "startTime": 1_700_000_000_000_000,
            "duration": 1_500_000,
            "tags": [{"key": key, "value": value} for key, value in tags.items()],
            "processID": "p1",
        }

    call = {
        "gen_ai.request.model": "small",
        "gcp.vertex.agent.llm_request": '{"contents":[{"role":"user","parts":[{"text":"Q"}]}]}',
        "gcp.vertex.agent.llm_response": '{"content": {"role": "model", "parts": [{"text": "A"}]}}',
    }
    root = "invoke_agent helper"
    spans = [
        span(root, None),
        span("execute_tool add", root, error=True),
        span("llm", root, **call),
    ]
    trace = {"traceID": "ab", "spans": spans, "processes": {"p1": {"serviceName": "shop"}}}
    write("traces/jaeger.json", json.dumps({"data": [trace], "total": 0}, indent=4))
    (trial,) = read_trials(["traces"])
    (tool,) = trial.steps[0].attempts[0].tool_calls
    assert (trial.workflow, trial.case.input, trial.output, trial.seconds) == (
        "shop",
        "Q",
        "A",
        1.5,
    )
    assert (tool.name, tool.is_error) == ("add", True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> main\n", "t.json:1: the file holds a merge conf"),
        ("[\n {},\n<<<<<<< HEAD\n {}\n]", "t.json:3: the file holds a merge conflict"),
        ('[\n {"a": 1},\n]', "t.json:3: this is not JSON"),
        (json.dumps([{"traceId": "a", "id": "b", "localEndpoint": {}}]), "Zipkin's spans are not"),
        (json.dumps({"run_type": "llm", "inputs": {}}), "LangSmith's runs are not read"),
        (json.dumps({"name": "a", "context": {}, "attributes": {}}, indent=4) * 2, "console"),
        (json.dumps({"messages": ASKED}), "a log of chats, not a trace"),
        (json.dumps({"settings": 1}, indent=1), "JSON, but not a trace"),
        (json.dumps(TRACE | {"timestamp": "noon"}), "not Langfuse's export: Invalid RFC3339"),
        ("id,input,output\n1,a,b\n", "this is a table"),
        (json.dumps(TRACE).encode("utf-16"), "is UTF-16"),
        (gzip.compress(b"{}", mtime=0), "is compressed"),
    ],
)
def test_a_form_that_is_not_read_is_named(text, said):
    with pytest.raises(UsageError, match=said):
        read("t.json", text)


def verdict(cli, write, check, *records):
    """Return the exit code and the notes of a gate on an export that was scored with a check."""
    write("workflows/support.yaml", json.dumps({"steps": [{"id": "a"}], "checks": [check]}))
    write("export.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    scored = cli("advanced", "eval", "support", "export.jsonl")
    return cli("advanced", "gate", "-", stdin=scored.stdout).code, scored.stderr


NO_RM = {"type": "forbidden_tools", "tools": ["rm"]}
TOOL = GENERATION | {"id": "o2", "type": "TOOL", "name": "look"}


@pytest.mark.parametrize(
    ("records", "codes"),
    [
        ([TRACE | {"observations": ["o1", "o2"]}, GENERATION, TOOL], [0, 0, 0]),
        ([TRACE | {"observations": ["o1", "o2"]}, GENERATION], [3, 3, 0]),
        ([TRACE | {"observations": ["o1", "o2"]}], [3, 3, 0]),
        ([TRACE], [3, 3, 0]),
        ([TRACE, TOOL], [0, 3, 0]),
        ([TRACE, GENERATION | {"output": None}], [3, 0, 0]),
    ],
)
def test_what_missing_spans_would_show_is_unknown(cli, write, records, codes):
    checks = NO_RM, {"type": "cost", "max_usd": 1}, {"type": "contains", "value": "18"}
    assert [verdict(cli, write, check, *records)[0] for check in checks] == codes
    assert (read("export.json", json.dumps(records))[0].usage.tokens is None) == (codes[1] == 3)


def page(*items, **meta):
    return {"data": items, "meta": meta}


OF_TWO = {"totalItems": 2, "totalPages": 2}


@pytest.mark.parametrize(
    ("pages", "code", "said"),
    [
        ([page(GENERATION, **OF_TWO)], 3, "hold 1 of 2 items, so any trace may be cut"),
        ([page(GENERATION, **OF_TWO)] * 2, 3, "hold 1 of 2 items, so any trace may be cut"),
        ([page(TRACE), page(GENERATION, cursor="next")], 3, "last page, so any trace may be cut"),
        ([page(GENERATION, **OF_TWO), page(TOOL, **OF_TWO)], 0, ""),
        ([page(GENERATION, cursor="next"), page(TOOL)], 0, ""),
        ([page(GENERATION, cursor="next"), page()], 0, ""),
        ([page(TRACE, **OF_TWO), page(GENERATION)], 0, "sample of the traces: its pages hold 1 of"),
    ],
)
def test_no_gate_passes_on_some_pages_of_observations(cli, write, pages, code, said):
    found, notes = verdict(cli, write, NO_RM, *pages)
    assert (found, said in notes, "pages" in notes) == (code, True, bool(said))
    write("cheap.yaml", "rules: [{metric: cost_usd, condition: <= 1}]")
    assert cli("advanced", "gate", "export.jsonl", "--rules", "cheap.yaml").code == code
    cases = cli("advanced", "to-cases", "export.jsonl")
    assert (cases.json["recorded"]["output"], said in cases.stderr) == ("18 degrees", True)
