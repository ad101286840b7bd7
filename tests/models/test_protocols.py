"""The parsers, on bodies in the shapes that the providers' SDKs send and accept."""

import base64
import hashlib
import json
import subprocess
import sys

import fake_shapes as shapes
import pytest
from fake_provider import Answer, Received, reply_and_events

from evalgate.models.protocols import ANTHROPIC, GEMINI, OPENAI_CHAT, OPENAI_RESPONSES, protocol_for
from evalgate.trials.calls import Attachment, ToolCall, ToolSpec, Usage

SCHEMA = {"type": "object", "properties": {"model": {"type": "string"}}}
PICTURE = b"\x89PNG\xfb\xff\xfe"
ENCODED = base64.b64encode(PICTURE).decode()
VERTEX = "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
ARGUMENTS = {"model": "m1"}
REQUESTS = {
    "/v1/messages": {
        "model": "m1",
        "max_tokens": 99,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "find", "description": "Finds.", "input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": [
                {"type": "image",
                 "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}},
                {"type": "text", "text": "Which?"}]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "s"},
                {"type": "tool_use", "id": "call_1_0", "name": "find", "input": ARGUMENTS}]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "call_1_0",
                 "content": [{"type": "text", "text": "found"}]}]},
        ],
    },
    "/v1/chat/completions": {
        "tools": [{"type": "function", "function":
                   {"name": "find", "description": "Finds.", "parameters": SCHEMA}}],
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": [
                {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}},
                {"type": "text", "text": "Which?"}]},
            {"role": "assistant", "content": None, "tool_calls": [
                {"id": "call_1_0", "type": "function",
                 "function": {"name": "find", "arguments": json.dumps(ARGUMENTS)}}]},
            {"role": "tool", "tool_call_id": "call_1_0", "content": "found"},
        ],
        "model": "m1",
        "max_completion_tokens": 99,
    },
    "/v1/responses": {
        "instructions": "Be brief.",
        "tools": [
            {"type": "function", "name": "find", "description": "Finds.", "parameters": SCHEMA}],
        "input": [
            {"role": "user", "content": [
                {"type": "input_image", "image_url": f"data:image/png;base64,{ENCODED}"},
                {"type": "input_text", "text": "Which?"}]},
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "s"},
            {"type": "function_call", "call_id": "call_1_0", "name": "find",
             "arguments": json.dumps(ARGUMENTS)},
            {"type": "function_call_output", "call_id": "call_1_0", "output": "found"},
        ],
        "model": "m1",
        "max_output_tokens": 99,
    },
    "/v1beta/models/m1:generateContent": {
        "systemInstruction": {"parts": [{"text": "Be brief."}], "role": "user"},
        "tools": [{"functionDeclarations": [
            {"name": "find", "description": "Finds.", "parameters_json_schema": SCHEMA}]}],
        "generationConfig": {"maxOutputTokens": 99},
        "contents": [
            {"role": "user", "parts": [
                {"inlineData": {"mime_type": "image/png",
                                "data": base64.urlsafe_b64encode(PICTURE).decode()}},
                {"text": "Which?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "find", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [
                {"functionResponse": {"name": "find", "response": {"result": "found"}}}]},
        ],
    },
}  # fmt: skip
ANSWER = Answer("Één moment.", [("find", ARGUMENTS), ("find", {})], reasoning="Hm.", usage=(30, 7))
each_path = pytest.mark.parametrize("path", REQUESTS)


def encoded(value):
    return json.dumps(value).encode()


def replies(path, answer=ANSWER):
    body = REQUESTS[path] | {"stream_options": {"include_usage": True}}
    reply, events = reply_and_events(Received(body, {}, path), answer)
    return reply, list(events)


def gist(parsed):
    reply = parsed.reply
    calls = [(call.name, call.arguments) for call in reply.tool_calls]
    return reply.text, reply.reasoning, calls, reply.stop_reason, parsed.usage, parsed.whole


WHOLE = (ANSWER.text, "Hm.", ANSWER.tool_calls, "tool_use", Usage(30, 7), True)


@pytest.mark.parametrize(
    ("url", "protocol"),
    [
        ("https://api.anthropic.com/v1/messages?beta=true", ANTHROPIC),
        ("https://r.services.ai.azure.com/anthropic/v1/messages", ANTHROPIC),
        (f"{BEDROCK}/us.anthropic.claude-haiku-4-5-v1%3A0/invoke-with-response-stream", ANTHROPIC),
        (f"{VERTEX}/anthropic/models/claude-haiku-4-5@20251001:rawPredict", ANTHROPIC),
        ("https://r.openai.azure.com/openai/deployments/d/chat/completions?v=1", OPENAI_CHAT),
        ("http://localhost:8000/v1/responses", OPENAI_RESPONSES),
        (f"{VERTEX}/google/models/gemini-3-pro:streamGenerateContent?alt=sse", GEMINI),
        (f"{VERTEX}/anthropic/models/count-tokens:rawPredict", None),
        ("https://api.anthropic.com/v1/messages/count_tokens", None),
        ("https://api.anthropic.com/v1/messages/batches", None),
        ("https://api.openai.com/v1/threads/t/messages", None),
        ("https://api.openai.com/v1/responses/resp_1/cancel", None),
        ("https://example.com/search?next=/v1/messages", None),
    ],
)
def test_a_protocol_is_known_by_its_path(url, protocol):
    assert protocol_for(url) is protocol


@each_path
def test_every_protocol_gives_the_same_request(path):
    parsed = protocol_for(path).read_request(path, encoded(REQUESTS[path]))
    request = parsed.request
    assert (parsed.model, request.system, request.max_tokens) == ("m1", "Be brief.", 99)
    assert request.tools == [ToolSpec("find", "Finds.", SCHEMA)]
    turns = [(message.role, message.content) for message in request.messages]
    assert turns == [("user", "Which?"), ("assistant", ""), ("tool", "found")]
    picture = Attachment("image/png", hashlib.sha256(PICTURE).hexdigest())
    assert request.messages[0].attachments == [picture]
    assert parsed.tool_calls == [ToolCall("find", ARGUMENTS, "call_1_0", "found")]
    assert not (parsed.stored or parsed.continues or parsed.stream)


@each_path
@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"to": "+1555"}', b'{"model": "m", "messages": 3, "input": 3}']
)
def test_another_services_body_is_refused(path, body):
    with pytest.raises(ValueError, match="not a request"):
        protocol_for(path).read_request(path, body)


@pytest.mark.parametrize(
    ("path", "fields", "stored", "continues"),
    [
        ("/v1/messages", {"tools": [{"type": "web_fetch_1", "name": "w"}]}, ["web_fetch_1"], False),
        ("/v1/messages", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, [], False),
        ("/v1/chat/completions", {"web_search_options": {}}, ["web_search_options"], False),
        ("/v1/responses", {"prompt": {"id": "p"}}, ["prompt"], False),
        ("/v1/responses", {"tools": [{"type": "file_search"}]}, ["file_search"], False),
        ("/v1/responses", {"previous_response_id": "resp_1"}, [], True),
        ("/v1/responses", {"input": [{"type": "item_reference", "id": "m"}]}, [], True),
        ("/v1beta/models/m1:generateContent", {"tools": [{"google_search": {}}]},
         ["googleSearch"], False),
    ],
)  # fmt: skip
def test_what_lives_at_the_provider_is_named(path, fields, stored, continues):
    parsed = protocol_for(path).read_request(path, encoded(REQUESTS[path] | fields))
    assert (parsed.stored, parsed.continues) == (stored, continues)


@each_path
def test_a_reply_reads_the_same_streamed_or_not(path):
    reply, events = replies(path)
    stream = shapes.server_sent(events)
    for body in (encoded(reply), stream, b": ping\r\n\r\n" + stream.replace(b"\n", b"\r\n")):
        parsed = protocol_for(path).read_reply(body, turn=1)
        assert gist(parsed) == WHOLE
        assert (parsed.id, parsed.model) == (reply.get("id") or reply["responseId"], "m1")
        assert len({call.id for call in parsed.reply.tool_calls}) == 2


@pytest.mark.parametrize(
    ("path", "frame"),
    [
        *[(path, shapes.server_sent) for path in REQUESTS],
        ("/v1/messages", shapes.aws_frames),
        ("/v1beta/models/m1:generateContent", encoded),
    ],
)
def test_a_stream_cut_anywhere_is_never_taken_for_less_than_it_is(path, frame):
    stream, protocol = frame(replies(path)[1]), protocol_for(path)
    assert gist(protocol.read_reply(stream)) == WHOLE
    cuts = [protocol.read_reply(stream[:end]) for end in range(0, len(stream), 23)]
    for parsed in cuts:
        assert ANSWER.text.startswith(parsed.reply.text)
        assert parsed.usage.output_tokens in (None, 7)
        assert gist(parsed)[:4] == WHOLE[:4] if parsed.whole else not parsed.reply.stop_reason
    assert any(parsed.reply.text and not parsed.whole for parsed in cuts)


@each_path
def test_an_error_inside_a_200_is_found(path):
    error, protocol = {"type": "overloaded_error", "message": "Busy"}, protocol_for(path)
    midway = shapes.server_sent([*replies(path)[1][:-1], {"type": "error", "error": error}])
    for body in (encoded({"error": error}), midway):
        parsed = protocol.read_reply(body)
        assert (parsed.error, parsed.whole) == (error, False)


def test_bedrocks_error_frame_is_found():
    headers = {":exception-type": "throttlingException", ":message-type": "exception"}
    start = shapes.aws_frames(replies("/v1/messages")[1][:1])
    parsed = ANTHROPIC.read_reply(start + shapes.aws_frame(headers, {"message": "Slow down"}))
    assert parsed.error == {"type": "throttlingException", "message": "Slow down"}
    assert parsed.usage == Usage(30, None)


@each_path
def test_what_is_unreadable_is_not_whole_and_of_unknown_usage(path):
    for body in (b"", b"<html>", b"{}", b"null", b"[1]", b"data: {\n\n", b"\x00" * 40):
        parsed = protocol_for(path).read_reply(body)
        assert (parsed.whole, parsed.usage) == (False, Usage(None, None))
    first, *rest = (shapes.server_sent([event]) for event in replies(path)[1])
    assert not protocol_for(path).read_reply(b"".join([first, b"data: {x\n\n", *rest])).whole


@pytest.mark.parametrize(
    ("path", "usage"),
    [
        ("/v1/messages", {"input_tokens": 20, "cache_read_input_tokens": 80, "output_tokens": 50}),
        ("/v1/chat/completions", {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 150,
                                  "prompt_tokens_details": {"cached_tokens": 80}}),
        ("/v1/responses", {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 80},
                           "output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 45}}),
        ("/v1beta/models/m1:generateContent",
         {"promptTokenCount": 100, "cachedContentTokenCount": 80, "candidatesTokenCount": 5,
          "thoughtsTokenCount": 45}),
    ],
)  # fmt: skip
def test_cached_and_reasoning_tokens_are_counted_once(path, usage):
    read = protocol_for(path).read_reply
    assert read(encoded(replies(path, Answer("a", usage=usage))[0])).usage == Usage(100, 50, 80)
    assert read(encoded(replies(path, Answer("a", usage={}))[0])).usage == Usage(None, None)


@each_path
@pytest.mark.parametrize("stop_reason", ["end_turn", "max_tokens", "refusal"])
def test_stop_reasons_have_one_set_of_names(path, stop_reason):
    reply, _ = replies(path, Answer("a", stop_reason=stop_reason))
    assert protocol_for(path).read_reply(encoded(reply)).reply.stop_reason == stop_reason


@each_path
def test_swapping_the_model_changes_no_other_byte(path):
    body = json.dumps({"metadata": {"model": "m1"}} | REQUESTS[path], indent=1).encode()
    url, swapped = protocol_for(path).swap_model(f"{path}?m1", body, "m2")
    assert url == path.replace("m1", "m2") + "?m1"
    assert swapped == body.replace(b'\n "model": "m1"', b'\n "model": "m2"')
    assert protocol_for(path).read_request(url, swapped).model == "m2"


def test_on_bedrock_the_url_names_the_model():
    url = f"{BEDROCK}/us.anthropic.claude-v1%3A0/invoke-with-response-stream"
    body = encoded({"anthropic_version": "bedrock-2023-05-31", "messages": []})
    parsed = ANTHROPIC.read_request(url, body)
    assert (parsed.model, parsed.stream) == ("us.anthropic.claude-v1:0", True)
    swapped = ANTHROPIC.swap_model(url, body, "arn:profile/x")
    assert swapped == (f"{BEDROCK}/arn:profile%2Fx/invoke-with-response-stream", body)
    with pytest.raises(ValueError, match="names no model"):
        OPENAI_RESPONSES.swap_model("/v1/responses", b'{"prompt": {"id": "p"}}', "m2")


def test_the_parsers_load_no_sdk():
    code = "import sys, evalgate.models.protocols; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"anthropic", "openai", "aiohttp", "httpx2"} & set(loaded)
