"""A model provider on loopback that speaks Anthropic's, OpenAI's and Gemini's protocols."""

import contextlib
import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

import fake_shapes as shapes
import pytest

API_KEY = "sk-test-not-a-real-key"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
FINISH_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
_serial = itertools.count(1)
_ROUTES = re.compile(
    r"(/messages|/chat/completions|/responses|/embeddings|/invoke.*"
    r"|:\w*([rR]awPredict|[gG]enerateContent))$"
)


@dataclass
class Answer:
    text: str = ""  # with an error status, the error's message
    tool_calls: list = field(default_factory=list)  # of (name, arguments)
    stop_reason: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0.0
    usage: Any = None  # (input, output), or a dict of the protocol's own keys
    reasoning: str = ""
    blocks: list = field(default_factory=list)  # more Anthropic content, put before the text
    body: Any = None  # sent in place of a well-formed reply: text or JSON
    cut: bool = False  # a stream closes before its last events

    @property
    def stop(self):
        return self.stop_reason or ("tool_use" if self.tool_calls else "end_turn")


def text_of(content):
    if isinstance(content, list):
        return "".join(block.get("text") or text_of(block.get("content")) for block in content)
    return content if isinstance(content, str) else ""


@dataclass
class Received:
    body: dict
    headers: dict  # names in lower case
    path: str = "/v1/messages"

    @property
    def model(self):
        in_path = re.search(r"/models?/(.+)(/invoke.*|:\w+)$", self.path)
        return unquote(in_path[1]) if in_path else self.body["model"]

    @property
    def messages(self):
        return [message for message in shapes.as_messages(self.body) if message["role"] != "system"]

    @property
    def system(self):
        body = self.body
        inline = [text_of(m["content"]) for m in shapes.as_messages(body) if m["role"] == "system"]
        apart = body.get("system") or body.get("instructions")
        return text_of(apart or body.get("systemInstruction", {}).get("parts")) + "".join(inline)

    @property
    def prompt(self):
        """The last user text. In Anthropic's protocol, tools' results are that too."""
        return [text_of(m["content"]) for m in self.messages if m["role"] == "user"][-1]


def read_back(received):
    """Return a request as evalgate's own parser reads it, whatever its protocol."""
    from evalgate.models.protocols import protocol_for

    body = json.dumps(received.body).encode()
    return protocol_for(received.path).read_request(received.path, body)


def token_counts(request, answer):
    if isinstance(answer.usage, tuple):
        return answer.usage
    sent = request.system + "".join(text_of(m.get("content")) for m in request.messages)
    return len(sent) // 4 + 1, len(answer.text) // 4 + 1


def error_body(answer):
    kind = ERROR_TYPES.get(answer.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": answer.text or kind}}


def anthropic_message(request, answer):
    content = list(answer.blocks)
    if answer.reasoning:
        content.insert(0, {"type": "thinking", "thinking": answer.reasoning, "signature": "signed"})
    if answer.text or not answer.tool_calls:
        content.append({"type": "text", "text": answer.text})
    for name, arguments in answer.tool_calls:
        use = {"type": "tool_use", "id": f"toolu_{next(_serial)}", "name": name, "input": arguments}
        content.append(use)
    usage = dict(zip(("input_tokens", "output_tokens"), token_counts(request, answer), strict=True))
    return {
        "id": f"msg_{next(_serial)}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": answer.stop,
        "stop_sequence": None,
        "usage": answer.usage if isinstance(answer.usage, dict) else usage,
    }


def anthropic_events(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        start, deltas = block, []
        if block["type"] in ("text", "thinking"):
            keys = [key for key in ("text", "thinking", "signature") if key in block]
            start = block | dict.fromkeys(keys, "")
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in keys]
        elif "input" in block:
            start = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}


def openai_completion(request, answer):
    message = {"role": "assistant", "content": answer.text or None}
    if answer.reasoning:
        message["reasoning"] = answer.reasoning
    for name, arguments in answer.tool_calls:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {"name": name, "arguments": text}
        call = {"id": f"call_{next(_serial)}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    names = ("prompt_tokens", "completion_tokens")
    usage = dict(zip(names, token_counts(request, answer), strict=True))
    usage["total_tokens"] = sum(usage.values())
    finish = FINISH_REASONS.get(answer.stop, "stop")
    return {
        "id": f"chatcmpl-{next(_serial)}",
        "object": "chat.completion",
        "created": 0,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": answer.usage if isinstance(answer.usage, dict) else usage,
    }


def reply_and_events(request, answer):
    """Return a reply in the protocol of the request's path, and the same as a stream's events."""
    counts = token_counts(request, answer)
    if request.path.endswith("/chat/completions"):
        reply = openai_completion(request, answer)
        with_usage = (request.body.get("stream_options") or {}).get("include_usage")
        return reply, shapes.chat_events(reply, with_usage=with_usage)
    if request.path.endswith("/responses"):
        reply = shapes.openai_response(request.model, answer, counts)
        return reply, shapes.response_events(reply)
    if request.path.endswith("enerateContent"):
        reply = shapes.gemini_response(request.model, answer, counts)
        return reply, shapes.gemini_events(reply)
    reply = anthropic_message(request, answer)
    return reply, anthropic_events(reply)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def send(self, body, status=200, headers=None, kind="application/json"):
        text = body if isinstance(body, str | bytes) else json.dumps(body)
        data = text.encode() if isinstance(text, str) else text
        self.send_response(status)
        sent = {"content-type": kind, "content-length": len(data)} | (headers or {})
        for name, value in sent.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        path = self.path.partition("?")[0]
        content = self.rfile.read(int(self.headers["content-length"]))
        if path.endswith("/token"):  # a login's exchange
            return self.send({"access_token": "exchanged-token", "expires_in": 3600})
        body = json.loads(content)
        request = Received(body, {k.lower(): v for k, v in self.headers.items()}, path)
        if path.endswith("/batches"):
            return self.send(self.server.submit_batch(request))
        if not _ROUTES.search(path):
            return self.send(error_body(Answer(status=404)), 404)
        answer = self.server.answer(request)
        if answer.body is not None or answer.status != 200:
            body = error_body(answer) if answer.body is None else answer.body
            return self.send(body, answer.status, answer.headers)
        reply, events = reply_and_events(request, answer)
        if not (body.get("stream") or ":stream" in path or path.endswith("-stream")):
            return self.send(reply, 200, answer.headers)
        lost = 3 if path.endswith("/chat/completions") else 2
        events = list(events)[: -lost if answer.cut else None]
        if path.endswith("-stream"):
            kind = "application/vnd.amazon.eventstream"
            return self.send(shapes.aws_frames(events), 200, answer.headers, kind)
        return self.send(shapes.server_sent(events), 200, answer.headers, "text/event-stream")

    def do_GET(self):
        provider = self.server
        match self.path.partition("?")[0].strip("/").split("/"):
            case ["v1", "messages", "batches", name] if name in provider.batches:
                self.send(provider.batch_status(name))
            case ["v1", "messages", "batches", name, "results"] if name in provider.batches:
                lines = "".join(json.dumps(line) + "\n" for line in provider.batches[name][::-1])
                self.send(lines, kind="application/x-jsonl")
            case ["v1", "models", name] if provider.models.get(name, {}) is not None:
                known = {"id": name, "type": "model", "display_name": name, "lifecycle": "active"}
                self.send(known | provider.models.get(name, {}))
            case _:
                self.send(error_body(Answer(status=404)), 404)


class Provider(ThreadingHTTPServer):
    """Set `reply` to a function from a `Received` request to a text or an `Answer`."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reply = lambda request: "ok"
        self.requests = []  # those inside batches too
        self.in_flight = self.peak_in_flight = 0
        self.batches = {}  # id -> result lines
        self.batches_end = True  # False keeps every batch in progress
        self.models = {}  # id -> what models.retrieve says of it; None for a 404
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self.shutdown()
        self.server_close()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            self.in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            answer = self.reply(request)
            answer = answer if isinstance(answer, Answer) else Answer(answer)
            self._closing.wait(answer.delay)
            return answer
        finally:
            with self._lock:
                self.in_flight -= 1

    def submit_batch(self, submitted):
        lines = []
        for entry in submitted.body["requests"]:
            request = Received(entry["params"], submitted.headers, submitted.path)
            answer = self.answer(request)
            result = {"type": "errored", "error": error_body(answer)}
            if answer.status == 200:
                result = {"type": "succeeded", "message": anthropic_message(request, answer)}
            lines.append({"custom_id": entry["custom_id"], "result": result})
        name = f"msgbatch_{next(_serial)}"
        self.batches[name] = lines
        return self.batch_status(name) | {"processing_status": "in_progress", "results_url": None}

    def batch_status(self, name):
        results = f"{self.url}/v1/messages/batches/{name}/results"
        return {
            "id": name,
            "type": "message_batch",
            "processing_status": "ended" if self.batches_end else "in_progress",
            "results_url": results if self.batches_end else None,
        }


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr("evalgate.models.retries.FIRST_WAIT", 0.002)  # retries need not sleep
    with Provider() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield server
