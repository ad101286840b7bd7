import base64
import json
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from trial_factory import make_trial

from evalgate.base.values import to_json
from evalgate.spec.exporters import Exporter
from evalgate.trials import (
    Attempt,
    Call,
    CaseRecord,
    Fault,
    Message,
    Reply,
    Request,
    Score,
    Source,
    StepRecord,
    ToolCall,
    Usage,
)
from evalgate.trials.exporters import open_exporters
from evalgate.trials.exporters.services import Langfuse
from evalgate.trials.reader import read_trials


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.posts.append((self.path, self.headers, body))
        self.send_response(self.server.refusal(self.path, body) or self.server.status)
        self.send_header("retry-after", "0")
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.status = [], 200
        server.refusal = lambda path, body: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def full_trial():
    """Every text that a user or a model wrote holds the word "private"."""
    request = Request([Message("user", "private question")], "private system")
    call = Call("r", "anthropic", "small", Usage(10, 2, cost_usd=0.5), request=request)
    call.reply = Reply("private answer")
    tool = ToolCall("search", {"q": "private"}, result="private result", is_error=True)
    attempt = Attempt("private answer", [call], [tool], [Source("private.md", "private text")])
    attempt.fault = Fault("crash", "private message")
    return make_trial(
        CaseRecord("a", "d", "private question", "private expected"),
        "failed",
        output="private answer",
        scores=[Score("equals", "equals", 0.0, False, "private reason")],
        steps=[StepRecord("answer", "failed", [attempt])],
        started=1.7e9,
    )


STDIN = to_json(full_trial()).decode()


def spans_in(body):
    return ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans


def test_a_trial_is_one_trace_with_scores_and_no_text(cli, collector):
    result = cli("advanced", "export", "-", "--url", collector.url, stdin=STDIN)
    ((path, _, body),) = collector.posts
    root, step, *below = spans_in(body)
    assert (result.code, path, root.name) == (0, "/v1/traces", "invoke_workflow demo")
    assert [span.name for span in below] == ["retrieval", "chat small", "execute_tool search"]
    assert {span.parent_span_id for span in below} == {step.span_id}
    assert [event.name for event in root.events] == ["gen_ai.evaluation.result"]
    assert b"private" not in body


def test_exported_text_reads_back_without_secrets(cli, collector, write, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "private result")
    cli("advanced", "export", "-", "--url", collector.url, "--include-text", stdin=STDIN)
    sent = MessageToJson(ExportTraceServiceRequest.FromString(collector.posts[0][2]))
    (trial,) = read_trials([write("back.json", sent)])
    (attempt,) = trial.steps[0].attempts
    assert (trial.case.input, trial.output) == ("private question", "private answer")
    assert (trial.usage, attempt.calls[0].request.system) == (full_trial().usage, "private system")
    assert [(t.arguments, t.result) for t in attempt.tool_calls] == [
        ({"q": "private"}, "[redacted]")
    ]


def test_langfuse_gets_spans_and_scores_with_only_its_own_keys(cli, collector, write, monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk")
    monkeypatch.setenv("OUR_LANGFUSE", "sk")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-other=key")
    exporter = {"type": "langfuse", "url": collector.url, "secret_key_env": "OUR_LANGFUSE"}
    write("evalgate.yaml", json.dumps({"exporters": [exporter]}))
    assert cli("advanced", "export", "-", stdin=STDIN).code == 0
    (path, headers, body), (scores_path, _, score) = collector.posts
    assert (path, scores_path) == ("/api/public/otel/v1/traces", "/api/public/scores")
    assert headers["authorization"] == f"Basic {base64.b64encode(b'pk:sk').decode()}"
    assert "x-other" not in headers
    assert json.loads(score)[0]["traceId"] == spans_in(body)[0].trace_id.hex()
    assert b"private" not in body + score


@pytest.fixture
def langfuse(collector, monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk")

    def export(count):
        notes = []
        with open_exporters([Exporter(type="langfuse", url=collector.url)], notes.append) as send:
            for _ in range(count):
                send(full_trial())
        return notes, [json.loads(body) for path, _, body in collector.posts if "scores" in path]

    return export


def test_langfuse_gets_scores_in_one_request_after_the_wait_that_it_asks(
    langfuse, collector, monkeypatch
):
    waits = []
    monkeypatch.setattr("evalgate.trials.exporters.services.time.sleep", waits.append)
    collector.refusal = lambda path, body: 429 if len(collector.posts) == 1 else None
    notes, posted = langfuse(40)
    assert (notes, [len(scores) for scores in posted], waits) == ([], [40], [0])


def test_an_older_langfuse_gets_one_score_at_a_time(langfuse, collector):
    collector.refusal = lambda path, body: 400 if body.startswith(b"[") else None
    notes, posted = langfuse(2)
    assert (notes, [type(body) for body in posted]) == ([], [list, dict, dict])


@pytest.mark.parametrize(("status", "words"), [(207, "only some"), (429, "rate limit")])
def test_langfuses_refusal_is_given_its_cause(langfuse, collector, status, words):
    collector.refusal = lambda path, body: status if "scores" in path else None
    (note,), _ = langfuse(1)
    assert words in note


def test_langfuses_cloud_is_the_default(langfuse):
    with closing(Langfuse(Exporter(type="langfuse"))) as service:  # nothing is sent
        assert service.name == "cloud.langfuse.com"


def test_a_run_sends_every_trial_with_the_named_headers(collector, monkeypatch):
    monkeypatch.setenv("TEAM", "ours")
    notes = []
    exporter = Exporter(type="otel", url=collector.url, headers_env={"x-team": "TEAM"})
    with open_exporters([exporter], notes.append) as send:
        for number in range(120):
            send(make_trial(f"c{number}"))
    traces = {span.trace_id for _, _, body in collector.posts for span in spans_in(body)}
    assert (len(traces), notes, collector.posts[0][1]["x-team"]) == (120, [], "ours")


def test_failures_in_a_run_are_only_notes(collector):
    collector.status, notes = 401, []
    exporters = [Exporter(type=kind, url=collector.url) for kind in ("langfuse", "otel")]
    with open_exporters(exporters, notes.append) as send:
        send(make_trial())
    assert "needs the environment variable LANGFUSE_PUBLIC_KEY" in notes[0]
    assert notes[1].startswith("1 trial not exported")
    assert "401" in notes[1]


def test_the_command_says_why_nothing_was_sent(cli, collector, monkeypatch):
    collector.status = 401
    refused = cli("advanced", "export", "-", "--url", collector.url, stdin=STDIN)
    assert (refused.code, "401" in refused.stderr) == (2, True)
    assert "nowhere to send them" in cli("advanced", "export", "-", stdin=STDIN).stderr

    monkeypatch.delitem(sys.modules, "evalgate.trials.exporters.services")
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace.export", None)
    without = cli("advanced", "export", "-", "--url", collector.url, stdin=STDIN)
    assert (without.code, "evalgate-toolkit[otel]" in without.stderr) == (2, True)
