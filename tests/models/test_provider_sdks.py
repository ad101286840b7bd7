"""The fake provider, the parsers and the back ends against each provider's own SDK.

These SDKs are heavy, so a test is skipped without its own: `pip install --group sdks`.
"""

import json

import pytest
from fake_provider import Answer, Received, read_back, reply_and_events
from pydantic import TypeAdapter

from evalgate.models import RunStopped
from evalgate.trials.calls import Attachment, Message, ToolSpec

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
ASKED = Answer("Adding.", [("add", {"a": 1})], reasoning="hm", usage=(30, 7))


@pytest.fixture
def looping(provider):
    provider.reply = lambda request: ASKED if len(request.messages) == 1 else "It is 2."
    return provider


def assert_loop_was_read(provider, model):
    parsed = read_back(provider.requests[-1])
    request = parsed.request
    assert (parsed.model, request.system, request.max_tokens) == (model, "Be brief.", 99)
    assert [(c.name, c.arguments, c.result) for c in parsed.tool_calls] == [("add", {"a": 1}, "2")]
    assert [tool.name for tool in request.tools] == ["add"]
    assert parsed.stream and not parsed.stored


def test_openais_responses_are_read(looping):
    openai = pytest.importorskip("openai")
    tools = [{"type": "function", "name": "add", "parameters": SCHEMA, "strict": False}]
    fields = {"model": "m", "instructions": "Be brief.", "tools": tools, "max_output_tokens": 99}
    with openai.OpenAI(api_key="dummy") as client:
        turns = [{"role": "user", "content": "1+1?"}]
        first = client.responses.create(input=turns, **fields)
        result = {
            "type": "function_call_output",
            "call_id": first.output[-1].call_id,
            "output": "2",
        }
        with client.responses.stream(input=[*turns, *first.output, result], **fields) as stream:
            assert stream.get_final_response().output_text == "It is 2."
    assert_loop_was_read(looping, "m")


def test_azures_chat_is_read(looping):
    openai = pytest.importorskip("openai")
    tools = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
    fields = {"model": "deployed", "tools": tools, "max_completion_tokens": 99}
    login = {"api_key": "dummy", "api_version": "1", "azure_endpoint": looping.url}
    with openai.AzureOpenAI(**login) as client:
        turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "1+1?"}]
        first = client.chat.completions.create(messages=turns, **fields).choices[0].message
        turns += [first, {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "2"}]
        chunks = client.chat.completions.create(messages=turns, stream=True, **fields)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "It is 2."
    assert_loop_was_read(looping, "deployed")


def test_geminis_calls_are_read(looping):
    genai = pytest.importorskip("google.genai")
    declared = {"function_declarations": [{"name": "add", "parameters_json_schema": SCHEMA}]}
    config = {"system_instruction": "Be brief.", "tools": [declared], "max_output_tokens": 99}
    with genai.Client(api_key="dummy", http_options={"base_url": looping.url}) as client:
        chat = client.chats.create(model="gemini-x", config=config)
        assert chat.send_message("1+1?").function_calls[0].args == {"a": 1}
        result = genai.types.Part.from_function_response(name="add", response={"result": 2})
        assert "".join(chunk.text or "" for chunk in chat.send_message_stream(result)) == "It is 2."
    assert_loop_was_read(looping, "gemini-x")


def test_bedrocks_stream_is_read(looping):
    pytest.importorskip("botocore")
    import anthropic

    tools = [{"name": "add", "input_schema": SCHEMA}]
    fields = {"model": "us.m-v1:0", "system": "Be brief.", "tools": tools, "max_tokens": 99}
    with anthropic.AnthropicBedrock(
        api_key="dummy", aws_region="r", base_url=looping.url
    ) as client:
        turns = [{"role": "user", "content": "1+1?"}]
        first = client.messages.create(messages=turns, **fields)
        result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": "2"}
        turns += [first.to_param(), {"role": "user", "content": [result]}]
        with client.messages.stream(messages=turns, **fields) as stream:
            assert stream.get_final_text() == "It is 2."
    assert_loop_was_read(looping, "us.m-v1:0")


@pytest.mark.parametrize(
    ("path", "module", "reply_type", "event_type"),
    [
        ("/responses", "openai.types.responses", "Response", "ResponseStreamEvent"),
        ("/chat/completions", "openai.types.chat", "ChatCompletion", "ChatCompletionChunk"),
        ("/models/m:generateContent", "google.genai.types", *["GenerateContentResponse"] * 2),
    ],
)
def test_the_fakes_replies_fit_the_sdks_types(path, module, reply_type, event_type):
    types = pytest.importorskip(module)
    reply, events = reply_and_events(Received({"model": "m", "messages": []}, {}, path), ASKED)
    TypeAdapter(getattr(types, reply_type)).validate_json(json.dumps(reply))
    adapter = TypeAdapter(getattr(types, event_type))
    assert len([adapter.validate_json(json.dumps(e)) for e in events if e != "[DONE]"]) > 3


@pytest.fixture
def our_bodies(looping, clouds, ask, tmp_path):
    """Return what we send for a tool loop with files, and for a call with a schema."""

    async def add(call):
        call.result = "2"

    def bodies(model):
        (tmp_path / "file").write_bytes(b"content")
        files = [Attachment(kind, path="file") for kind in ("image/png", "application/pdf")]
        messages, shared = [Message("user", "1+1?", attachments=files)], {"model": model}
        ask(messages, tools=[ToolSpec("add", "", SCHEMA)], loop={"run_tool": add}, **shared)
        ask(system="Be brief.", schema=SCHEMA, effort="minimal", **shared)
        return [request.body for request in looping.requests]

    return bodies


def drained(value):
    """Pydantic checks an iterable's items only as they are read."""
    if isinstance(value, dict):
        return {key: drained(inner) for key, inner in value.items()}
    return value if isinstance(value, str | int | None) else [drained(inner) for inner in value]


@pytest.mark.parametrize(
    ("model", "module", "name"),
    [
        ("openai-responses:gpt-5.6", "responses.response_create_params", "ResponseCreateParams"),
        ("openai:gpt-5.2", "chat.completion_create_params", "CompletionCreateParams"),
    ],
)
def test_our_requests_fit_openais_types(our_bodies, model, module, name):
    adapter = TypeAdapter(getattr(pytest.importorskip(f"openai.types.{module}"), f"{name}Base"))
    for body in our_bodies(model):
        assert drained(adapter.validate_python(body)).keys() == body.keys()


def test_our_requests_fit_geminis_types(our_bodies):
    types = pytest.importorskip("google.genai.types")  # which forbid unknown fields
    for body in our_bodies("gemini:x"):
        contents = TypeAdapter(list[types.Content]).validate_json(json.dumps(body.pop("contents")))
        config = types.GenerateContentConfig.model_validate(body.pop("generationConfig") | body)
        assert (contents[0].role, config.max_output_tokens) == ("user", 8192)


def test_bedrock_signs_with_an_aws_login(provider, clouds, ask, monkeypatch):
    pytest.importorskip("boto3")
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "DUMMY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    assert ask(model="bedrock:haiku").text == "ok"
    signature = provider.requests[0].headers["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=DUMMY/")
    assert "/eu-west-1/bedrock/" in signature


@pytest.mark.parametrize("model", ["vertex:haiku", "vertex:gemini-3.5-flash"])
def test_vertex_logs_in_with_a_service_account(provider, clouds, ask, write, monkeypatch, model):
    pytest.importorskip("google.auth")
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(write("account.json", "{}")))
    with pytest.raises(RunStopped, match=r"cannot log in .*gcloud auth"):
        ask(model=model)
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    account = {"type": "service_account", "client_email": "a@example.com", "project_id": "proj"}
    account |= {"private_key": pem.decode(), "token_uri": f"{provider.url}/token"}
    write("account.json", json.dumps(account))
    assert ask(model=model).text == "ok"
    assert provider.requests[0].headers["authorization"] == "Bearer exchanged-token"
