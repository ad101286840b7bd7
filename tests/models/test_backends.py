"""Every back end against the fake provider: its route, its key and its own words for things."""

import base64
import hashlib
import json
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from fake_provider import API_KEY, Answer, Provider, read_back

from evalgate.base.errors import UsageError
from evalgate.models import CallError, RunStopped, estimate_cost, resolve_model
from evalgate.models.http import ANTHROPIC_VERSION
from evalgate.models.prices import worst_cost
from evalgate.spec.config import Config
from evalgate.trials.calls import Attachment, Message, Request, ToolSpec

TOOLS = [ToolSpec("add", "Adds.", {"type": "object"})]
VERTEX = "/v1/projects/proj/locations/global/publishers"
ROUTES = {
    "haiku": ("/v1/messages", "authorization", f"Bearer {API_KEY}"),
    "bedrock:haiku": (
        "/model/global.anthropic.claude-haiku-5-5/invoke", "authorization", "Bearer bedrock-key"),
    "foundry:haiku": ("/anthropic/v1/messages", "x-api-key", "foundry-key"),
    "vertex-claude": (
        f"{VERTEX}/anthropic/models/claude-haiku-5-5:rawPredict",
        "authorization", "Bearer vertex-key"),
    "vertex-gemini": (
        f"{VERTEX}/google/models/gemini-3.5-flash:generateContent",
        "authorization", "Bearer vertex-key"),
    "gemini-3.5-flash": (
        "/v1beta/models/gemini-3.5-flash:generateContent", "x-goog-api-key", "gemini-key"),
    "openai:gpt-5.2": ("/v1/chat/completions", "authorization", "Bearer openai-key"),
    "openai-responses:gpt-5.6": ("/v1/responses", "authorization", "Bearer openai-key"),
    "azure:gpt-5.2": ("/openai/v1/chat/completions", "api-key", "azure-key"),
}  # fmt: skip
each_backend = pytest.mark.parametrize("name", ROUTES)


async def add(call):
    call.result = f"got {call.arguments['a']}"


def attach(path, media_type="image/png", content=b"\x89PNG picture"):
    path.write_bytes(content)
    return Attachment(media_type, hashlib.sha256(content).hexdigest(), str(path))


@each_backend
def test_a_call_takes_its_route_with_its_own_key_alone_and_is_priced(provider, clouds, ask, name):
    provider.reply = lambda request: Answer("Paris", reasoning="Lyon?", usage=(1000, 10))
    reply = ask("Where?", model=name, config=clouds, system="Be brief.", max_tokens=50)
    assert (reply.text, reply.reasoning) == ("Paris", "Lyon?")
    (sent,), (path, header, key) = provider.requests, ROUTES[name]
    assert (sent.path, sent.headers[header]) == (path, key)
    assert {value for value in sent.headers.values() if value.endswith("-key")} == {key}
    assert read_back(sent).request == Request([Message("user", "Where?")], "Be brief.", [], 50)
    assert ask.calls[0].usage.cost_usd > 0


@each_backend
@pytest.mark.parametrize("max_tokens", [None, 30_000])
def test_a_tool_loop_sends_results_and_signatures_back(provider, clouds, ask, name, max_tokens):
    asked = Answer(tool_calls=[("add", {"a": 1}), ("add", {"a": 2})], reasoning="hm")
    provider.reply = lambda request: asked if len(request.messages) == 1 else "done"
    fields = {"tools": TOOLS, "max_tokens": max_tokens, "loop": {"run_tool": add}}
    assert ask(model=name, config=clouds, **fields).text == "done"
    second = provider.requests[1]
    results = [(call.name, call.arguments, call.result) for call in read_back(second).tool_calls]
    assert results == [("add", {"a": 1}, "got 1"), ("add", {"a": 2}, "got 2")]
    assert read_back(second).request.tools == TOOLS
    signature = "c2lnbmVk" if "gemini" in name else "hm" if "chat" in second.path else "signed"
    assert json.dumps(signature) in json.dumps(second.body)


def test_a_compatible_servers_signatures_and_reasoning_go_back(provider, ask):
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    turn = {
        "role": "assistant",
        "content": "",
        "reasoning_content": "",
        "tool_calls": [call | signed],
    }
    first = Answer(body={"choices": [{"message": turn, "finish_reason": "tool_calls"}]})
    provider.reply = lambda request: first if len(request.messages) == 1 else "done"
    ask(model="openai:x", tools=TOOLS, loop={"run_tool": add})
    assert provider.requests[1].messages[1] == turn


@each_backend
def test_pictures_and_pdfs_arrive_as_what_they_are(provider, clouds, ask, name, tmp_path):
    files = [attach(tmp_path / "a.png"), attach(tmp_path / "b.pdf", "application/pdf", b"%PDF")]
    ask([Message("user", "What?", attachments=files)], model=name, config=clouds)
    (arrived,) = read_back(provider.requests[0]).request.messages
    assert arrived.content == "What?"
    assert arrived.attachments == [Attachment(file.media_type, file.digest) for file in files]
    assert base64.b64encode(b"%PDF").decode() not in repr(ask.calls)


@pytest.mark.parametrize(
    ("name", "media_type", "problem"),
    [
        ("haiku", "application/pdf", None),
        ("openai-responses:x", "application/pdf", None),
        ("openai:x", "image/png", None),
        ("gemini:x", "image/png", None),
        ("openai:x", "application/pdf", "does not fetch it by URL"),
        ("bedrock:haiku", "image/png", "does not fetch it by URL"),
        ("haiku", "image/tiff", "it is image/tiff"),
    ],
)
def test_a_linked_file_is_passed_on_or_refused_by_name(
    provider, clouds, ask, name, media_type, problem
):
    url = "https://example.com/scan"
    messages = [Message("user", attachments=[Attachment(media_type, url=url)])]
    if problem:
        with pytest.raises(UsageError, match=f"cannot take {url}: .*{problem}"):
            ask(messages, model=name)
    else:
        ask(messages, model=name)
        assert read_back(provider.requests[0]).request.messages[0].attachments[0].url == url


def test_a_file_is_known_by_its_content(provider, ask, tmp_path):
    here, there = attach(tmp_path / "a.png"), attach(tmp_path / "b.png")
    edited = attach(tmp_path / "a.png", content=b"other")
    model = resolve_model("haiku", Config())
    requests = [Request([Message("user", attachments=[f])]) for f in (here, there, edited)]
    first, moved, other = map(model.request_key, requests)
    assert first == moved != other
    with pytest.raises(CallError, match=r"a\.png has changed"):
        ask(requests[0].messages)
    costs = [worst_cost(model, r, batch=False) for r in (requests[0], Request([Message("user")]))]
    assert costs[0] - costs[1] > estimate_cost(model, 5000, 0)


@pytest.mark.parametrize("name", ["haiku", "gemini:x"])
def test_nothing_blank_is_sent_where_it_is_refused(provider, clouds, ask, name):
    ask(" ", model=name)
    assert provider.requests[0].prompt == "(empty)"


def test_a_tools_silent_error_and_either_or_schema_are_put_as_claude_takes_them(provider, ask):
    branches = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in "ab"]
    provider.reply = lambda r: Answer(tool_calls=[("get", {})]) if len(r.messages) == 1 else "ok"

    async def fail(call):
        call.result, call.is_error = "", True

    ask(tools=[ToolSpec("get", "", {"anyOf": branches})], loop={"run_tool": fail})
    schema = provider.requests[1].body["tools"][0]["input_schema"]
    assert (schema["type"], list(schema["properties"])) == ("object", ["a", "b"])
    assert "anyOf" not in schema and "anyOf" in schema["description"]
    assert provider.requests[1].prompt == "(empty)"


def test_words_before_a_search_are_not_the_answer(provider, ask):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    provider.reply = lambda r: Answer("ok", blocks=[{"type": "text", "text": "I'll look."}, search])
    assert ask(tools=[ToolSpec("web_search"), *TOOLS]).text == "ok"
    assert provider.requests[0].body["tools"][0]["allowed_callers"] == ["direct"]


def test_settings_reach_gemini_and_responses_in_their_own_words(provider, clouds, ask):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    shared = {"effort": "minimal", "schema": schema, "max_tokens": 9}
    ask(model="gemini:x", stop=["END"], params={"top_k": 3, "safety_settings": []}, **shared)
    ask(model="openai-responses:gpt-5.6", params={"reasoning": {"summary": "auto"}}, **shared)
    gemini, responses = (request.body for request in provider.requests)
    assert gemini["safetySettings"] == []
    assert gemini["generationConfig"] == {
        "maxOutputTokens": 9,
        "stopSequences": ["END"],
        "thinkingConfig": {"thinkingLevel": "MINIMAL"},
        "responseMimeType": "application/json",
        "responseJsonSchema": schema,
        "topK": 3,
    }
    assert responses["reasoning"] == {"effort": "minimal", "summary": "auto"}
    assert (responses["store"], responses["text"]["format"]["strict"]) == (False, True)
    assert responses["text"]["format"]["schema"] == schema | {"additionalProperties": False}


@pytest.mark.parametrize(
    ("name", "said", "status"),
    [
        ("gpt-6.1-sol", "Function tools are not supported.", 400),
        ("my-name", "Function tools are not supported here. Please use /v1/responses.", 400),
        ("my-name", "This model is only supported in v1/responses.", 404),
    ],
)
def test_a_model_that_refuses_chat_is_called_on_responses(provider, ask, name, said, status):
    def reply(request):
        if request.path.endswith("/chat/completions"):
            return Answer(said, status=status)
        return Answer(tool_calls=[("add", {"a": 1})]) if len(request.messages) == 1 else "done"

    provider.reply = reply
    assert ask(model=f"openai:{name}", tools=TOOLS, loop={"run_tool": add}).text == "done"
    assert [r.path for r in provider.requests] == ["/v1/chat/completions", *["/v1/responses"] * 2]


@pytest.mark.parametrize(
    ("name", "fields", "route"),
    [
        ("gpt-5.6", {"tools": TOOLS}, "responses"),
        ("gpt-5.4", {"tools": TOOLS, "effort": "low"}, "responses"),
        ("gpt-5.2-pro", {}, "responses"),
        ("gpt-5.6", {"tools": TOOLS, "effort": "none"}, "completions"),
        ("gpt-5.6", {}, "completions"),
        ("gpt-35-turbo", {"tools": TOOLS}, "completions"),
    ],
)
def test_at_the_source_the_right_route_is_taken_at_once(provider, clouds, ask, name, fields, route):
    ask(model=f"azure:{name}", **fields)
    assert [request.path.rpartition("/")[2] for request in provider.requests] == [route]


def test_a_gateway_without_responses_gives_its_first_answer(provider, ask):
    provider.reply = lambda r: Answer("bad tool", status=400 if "chat" in r.path else 404)
    with pytest.raises(CallError, match="HTTP 400: bad tool"):
        ask(model="openai:gpt-5.6", tools=TOOLS)


@pytest.mark.parametrize("route", ["deployments/d/chat/completions", "responses"])
def test_an_address_copied_from_azures_portal_is_its_endpoint(monkeypatch, route):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"http://127.0.0.1:9/openai/{route}?api-version=1")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    assert resolve_model("azure:x", Config()).base_url == "http://127.0.0.1:9/openai/v1"


def test_the_output_cap_takes_the_name_that_the_server_wants(provider, ask, monkeypatch):
    refusal = Answer("'max_tokens' is not supported. Use 'max_completion_tokens'.", status=400)
    provider.reply = lambda request: refusal if "max_tokens" in request.body else "ok"
    assert ask(model="openai:x").text == "ok"
    for url in ("https://eu.api.openai.com/v1", "https://r.openai.azure.com/openai/v1"):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert resolve_model("openai:x", Config()).max_tokens_field == "max_completion_tokens"


@pytest.mark.parametrize("name", ["haiku", "openai:x", "openai-responses:x", "gemini:x"])
def test_a_refused_schema_is_put_in_words_from_then_on(provider, clouds, ask, name):
    schema = {"type": "array", "items": {"type": "string"}}
    provider.reply = lambda r: Answer("no", status=400) if read_back(r).request.schema else "[]"
    replies = ask.many("abc", model=name, schema=schema, caller={"concurrency": 1})
    assert [reply.text for reply in replies] == ["[]"] * 3
    assert [json.dumps(schema) in r.system for r in provider.requests[1:]] == [True] * 3


@pytest.mark.parametrize(
    ("field", "required", "most"), [("string", False, 24), (["string", "null"], True, 16)]
)
def test_a_schema_past_claudes_limits_is_put_in_words(provider, ask, field, required, most):
    for count in (most, most + 1):
        fields = {f"f{n}": {"type": field} for n in range(count)}
        ask(schema={"type": "object", "properties": fields, "required": list(fields) * required})
    assert ["output_config" in request.body for request in provider.requests] == [True, False]


def test_requests_match_those_of_anthropics_sdk(provider, ask):
    import anthropic

    schema = {
        "$defs": {"Tag": {"type": "string", "enum": ["a", "b"], "title": "Tag"}},
        "type": "object",
        "properties": {
            "tags": {"type": "array", "items": {"$ref": "#/$defs/Tag"}, "minItems": 1},
            "when": {"oneOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
            "n": {"type": "integer", "description": "Count.", "minimum": 1},
        },
        "required": ["n"],
    }
    ask(schema=schema)
    expected = anthropic.transform_schema(schema)
    expected["properties"]["n"]["description"] = 'Count.\n\n{"minimum": 1}'
    assert provider.requests[0].body["output_config"]["format"]["schema"] == expected
    with anthropic.Anthropic() as sdk:
        assert sdk.default_headers["anthropic-version"] >= ANTHROPIC_VERSION


def test_calling_claude_loads_no_sdk(provider, write):
    write("w.yaml", "model: haiku\nsteps: [{id: a, output_schema: {type: string}}]\n")
    provider.reply = lambda request: '"ok"'
    command = [sys.executable, "-X", "importtime", "-m", "evalgate", "run", "w.yaml", "-i", "hi"]
    imports = subprocess.run(command, capture_output=True, text=True).stderr.split()
    assert provider.requests[0].headers["anthropic-version"] == ANTHROPIC_VERSION
    assert "aiohttp" in imports and "anthropic" not in imports


@pytest.mark.parametrize("backend", ["anthropic", "openai", "gemini", "foundry"])
def test_a_gateway_gets_its_headers_and_their_secrets_stay_masked(
    provider, clouds, ask, monkeypatch, backend
):
    headers = {"X-Gateway-Key": "${GATEWAY}", "Authorization": "Token ${GATEWAY}"}
    config = {"models": {"m": {"backend": backend, "model": "m", "headers": headers}}}
    with pytest.raises(UsageError, match="GATEWAY is not set"):
        ask(model="m", config=config)
    monkeypatch.setenv("GATEWAY", "open-sesame")
    provider.reply = lambda request: Answer(request.headers["x-gateway-key"], status=401)
    with pytest.raises(RunStopped, match=r"401: \[redacted\]"):
        ask(model="m", config=config)
    assert provider.requests[0].headers["authorization"] == "Token open-sesame"


@pytest.mark.parametrize("name", ["haiku", "bedrock:haiku", "openai:x"])
def test_anthropics_header_variable_goes_to_claude_alone(provider, clouds, ask, monkeypatch, name):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a\nX-Url: http://b")
    ask(model=name)
    assert provider.requests[0].headers.get("x-url") == ("http://b" if "haiku" in name else None)


def test_an_auth_token_stands_in_for_a_key(provider, ask, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "a-token")
    ask()
    assert provider.requests[0].headers["authorization"] == "Bearer a-token"


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_a_proxy_needs_no_scheme_and_no_proxy_passes_it(
    provider, ask, model, monkeypatch, variable
):
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv(variable, "me:pw@" + provider.url.removeprefix("http://"))
    ask(model=model)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    ask(model=model)
    proxied, direct = provider.requests
    assert proxied.path == provider.url + direct.path
    assert proxied.headers["proxy-authorization"] == "Basic bWU6cHc="


def test_a_servers_certificate_must_be_trusted(ask, model, monkeypatch, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout k -out c -subj /CN=test -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Provider()
    context.load_cert_chain("c", "k")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    for maker in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{maker}_BASE_URL", server.url.replace("http", "https"))
        monkeypatch.setenv(f"{maker}_API_KEY", API_KEY)
    with server:
        with pytest.raises(RunStopped, match=r"not trusted .*SSL_CERT_FILE"):
            ask(model=model)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing"))
        with pytest.raises(UsageError, match="SSL_CERT_FILE: there is no file"):
            ask(model=model)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "c"))
        assert ask(model=model).text == "ok"


def test_connections_are_probed_while_a_model_thinks(provider, ask, monkeypatch):
    options, connect = [], socket.socket.connect

    def watched(opened, address):
        options.append(opened.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        connect(opened, address)

    monkeypatch.setattr(socket.socket, "connect", watched)
    ask()
    assert options and all(options)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("bedrock:haiku", "Set AWS_REGION"),
        ("vertex:haiku", "Set GOOGLE_CLOUD_PROJECT"),
        ("foundry:haiku", "Set ANTHROPIC_FOUNDRY_RESOURCE"),
        ("azure:x", "Set AZURE_OPENAI_ENDPOINT"),
        ("gemini:x", "Set GEMINI_API_KEY"),
    ],
)
def test_what_a_back_end_lacks_is_named(ask, name, advice):
    with pytest.raises(UsageError, match=advice):
        ask(model=name)


@pytest.mark.parametrize("backend", ["bedrock", "vertex", "foundry"])
def test_a_clouds_login_never_goes_where_a_file_points(provider, clouds, ask, backend):
    named = {"backend": backend, "model": "haiku", "base_url": provider.url}
    with pytest.raises(UsageError, match="api_key_env"):
        ask(model="m", config={"models": {"m": named}})


def test_a_dry_run_refuses_a_setting_that_the_model_would(cli, write):
    write("w.yaml", "model: sonnet\nthinking: 2000\nsteps: [{id: a}]\n")
    result = cli("run", "w.yaml", "-i", "hi", "--dry-run")
    assert (result.code, "takes no number" in result.text) == (2, True)


def test_a_missing_extra_is_named(provider, clouds, ask, monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(UsageError, match=r"evalgate-toolkit\[bedrock\]"):
        ask(model="bedrock:haiku")


def test_a_workload_identity_is_exchanged_for_a_token(provider, ask, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for name in ("FEDERATION_RULE_ID", "ORGANIZATION_ID", "IDENTITY_TOKEN"):
        monkeypatch.setenv(f"ANTHROPIC_{name}", "dummy")
    ask()
    assert provider.requests[0].headers["authorization"] == "Bearer exchanged-token"


def test_foundry_logs_in_with_entra_id(provider, clouds, ask, monkeypatch, write):
    pytest.importorskip("azure.identity")
    token = '{"accessToken": "entra-token", "expires_on": 99999999999}'
    az = write("bin/az", f"#!/bin/sh\necho \"$@\" > {Path.cwd()}/asked\necho '{token}'\n")
    az.chmod(0o755)
    monkeypatch.setenv("PATH", str(az.parent))
    monkeypatch.delenv("ANTHROPIC_FOUNDRY_API_KEY")
    ask(model="foundry:haiku")
    headers = provider.requests[0].headers
    assert (headers["authorization"], headers.get("x-api-key")) == ("Bearer entra-token", None)
    assert "https://ai.azure.com" in (az.parent.parent / "asked").read_text()
    az.unlink()
    with pytest.raises(RunStopped, match=r"cannot log in .*az login"):
        ask(model="foundry:haiku")


def test_a_broken_profile_stops_the_run(provider, ask, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_PROFILE", "missing")
    with pytest.raises(RunStopped, match=r"cannot log in .*missing") as stop:
        ask()
    assert stop.value.exit_code == 2


def test_open_weights_on_ones_own_server_have_no_listed_price(provider):
    assert estimate_cost(resolve_model("openai:gpt-oss-20b", Config()), 9, 9) is None
    hosted = {
        "backend": "openai",
        "model": "openai/gpt-oss-20b",
        "base_url": "https://api.groq.com",
    }
    assert estimate_cost(resolve_model("m", Config(models={"m": hosted})), 9, 9) > 0
