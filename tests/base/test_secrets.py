"""Secrets reach no file or stream, and masking changes nothing but text."""

import base64
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, quote_plus
from xml.etree import ElementTree

import pytest
from fake_provider import Answer
from trial_factory import make_trial

from evalgate.base import redaction
from evalgate.base.redaction import MASK, redact, register_secret, register_variables
from evalgate.trials.writer import TraceWriter, trial_line

VALUE = "q7Zr4tW9xLm2Vb8N"
# Built from parts, so that no scanner takes this file for a leak.
SHAPED = {
    "sk-ant-" + "api03-{}": VALUE * 2,
    "sk-" + "proj-{}": VALUE * 2,
    "ghp" + "_{}": VALUE * 2,
    "github" + "_pat_{}": VALUE * 2,
    "xoxb" + "-1234-{}": VALUE,
    "sk" + "_live_{}": VALUE * 2,
    "hf" + "_{}": VALUE * 2,
    "AKIA" + "{}": VALUE.upper(),
    "AIza" + "{}abc": VALUE * 2,
    "eyJhbGciOiJI.eyJzdWIiOiIx." + "{}": VALUE,
    "Authorization: Bearer {}": VALUE,
    "authorization: bearer {}": VALUE,
    "Basic {}": "YWxpY2U6b3BlbnNlc2FtZQ==",
    "redis://:{}@cache:6379": "pw",
    "postgres://app:{}@db/shop": "p@ss",
    "https://host/v1?api-key={}&x=1": VALUE,
    "https://host/v1?key={}": VALUE,
    "{{'x-api-key': '{}'}}": VALUE,
    '{{"apiKey": "{}"}}': VALUE,
    "apikey: {}": VALUE,
    "access_token={}": VALUE,
    "Server=db;Password={};": "opensesame",
    "-----BEGIN RSA PRIVATE" + " KEY-----\n{}\n-----END RSA PRIVATE KEY-----": VALUE * 4,
    "-----BEGIN PRIVATE" + " KEY-----\n{}": VALUE * 4,
}
REPORTS = [word for end in ("json", "md", "html", "xml") for word in ("--report", f"out/r.{end}")]


@pytest.fixture(autouse=True)
def no_earlier_secrets(monkeypatch):
    monkeypatch.setattr(redaction, "_registered", set())
    monkeypatch.setattr(redaction, "_current", [])


def written(text):
    os.environ.pop("PYTEST_CURRENT_TEST", None)  # it quotes the test's parameters
    return json.loads(trial_line(make_trial(output=text)))["output"]


@pytest.mark.parametrize(
    "name",
    [
        "PGPASSWORD",
        "NGROK_AUTHTOKEN",
        "SECRET_KEY_BASE",
        "GITHUB_PAT",
        "MYSQL_PWD",
        "DB_PASS",
        "SSHPASS",
        "TOKEN_GITHUB",
        "OPENAI_API_KEY_PROD",
        "OPENAI_API_KEYS",
        "clientSecret",
        "SESSION_COOKIE",
        "REDISCLI_AUTH",
        "COSMOS_PRIMARY_KEY",
        "GPG_PASSPHRASE",
        "npm_config__authToken",
    ],
)
def test_a_variable_is_a_secret_by_its_name(name, monkeypatch):
    monkeypatch.setenv(name, VALUE)
    assert written(f"got {VALUE}.") == f"got {MASK}."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PWD", "/home/ci/build42/shop"),
        ("OLDPWD", "/home/ci/build42"),
        ("MANPATH", "/opt/python312/man"),
        ("MAX_TOKENS", "10000000"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-a1b2/agent.42"),
        ("TOKENIZERS_PARALLELISM", "disabled"),
        ("TOKEN_URL", "https://login.example.com/oauth2/token"),
        ("GIT_AUTHOR_NAME", "Ada Lovelace"),
        ("SORT_KEY", "created_at"),
        ("PASSWORD_PROMPT", "Enter your password"),
        ("KEYBOARD", "de-latin1-nodeadkeys"),
        ("POSTGRES_PASSWORD", "password"),
        ("PROMPT", "Answer as key: something"),
    ],
)
def test_a_harmless_variable_is_left_alone(name, value):
    register_variables({name: value, "LIMIT_TOKEN": 3})
    assert redact(f"see {value}") == f"see {value}"


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ("postgres://app:o%2Fpen%40sesame@db/shop", "o/pen@sesame"),
        ("mysql://app:hunter2@db", "hunter2"),
        (f"https://{VALUE}0a1b@sentry.example.com/1", f"{VALUE}0a1b"),
        (f"https://host/v1?version=2&api-key={VALUE}", VALUE),
        (f"https://hooks.example.com/services/T1/B2/{VALUE}", VALUE),
        ("Server=db;Uid=app;Pwd=opensesame;", "opensesame"),
        ("host=db password=opensesame", "opensesame"),
        (f"Authorization=Bearer%20{VALUE},x=1", VALUE),
        (json.dumps({"client_secret": VALUE}), VALUE),
    ],
)
def test_a_credential_inside_a_variable_is_masked_by_itself(value, secret, monkeypatch):
    monkeypatch.setenv("SERVICE", value)
    assert written(f"denied for {secret}") == f"denied for {MASK}"


def test_every_spelling_is_masked():
    secret = "a/b+c \"é'\\" + VALUE
    register_secret(secret)
    for spell in (str, quote, quote_plus, json.dumps, repr, lambda s: repr(s.encode())):
        assert VALUE not in written(spell(secret))
    assert VALUE not in written(json.dumps(json.dumps(secret)))
    for user in ("", "a:", "ab:", "abc:"):
        encoded = base64.b64encode(f"{user}{secret}".encode()).decode()
        assert len(written(encoded).replace(MASK, "")) <= 10


@pytest.mark.parametrize("shape", SHAPED)
def test_a_well_known_shape_is_masked_with_no_variable(shape):
    text = shape.format(SHAPED[shape])
    for said in (text, f"failed:\n{text}", repr(f"\n{text}"), json.dumps([text])):
        masked = written(said)
        assert SHAPED[shape] not in masked
        assert masked == redact(said) == redact(masked)


@pytest.mark.parametrize(
    "text",
    [
        "task-management-for-2027-projects and risk-Assessment-Framework-2027",
        "sk-learn-compatible-estimators-v2",
        "the bearer of bad news; Basic understanding; Basic Authentication",
        "https://example.com:8080/a?mail=me@example.com ssh://git@example.com/x",
        "postgres://user:${PASSWORD}@db or postgres://user:<password>@db",
        'api_key = os.environ["OPENAI_API_KEY"]; api_key="YOUR_API_KEY_GOES_HERE"',
        "hf_hub_download_with_a_very_long_name(repo)",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert written(text) == text


@pytest.mark.parametrize("piece", ["sk-", "sk-a-", "eyJ-", "hf_", "://a:", "Bearer a", "api_key="])
def test_a_long_repetitive_output_does_not_hang(piece):
    text = "Basic " + piece * 20_000
    assert redact(text) == text


def test_a_writer_masks_what_becomes_a_secret_after_it_was_opened(monkeypatch):
    file = io.BytesIO()
    writer = TraceWriter(file)
    writer.write(make_trial())
    register_secret("registered-later")
    monkeypatch.setenv("LATE_TOKEN", VALUE)
    writer.write(make_trial(output=["registered-later", {"id": VALUE, VALUE: 1}]))
    first, second = map(json.loads, file.getvalue().splitlines())
    assert "masked" not in first
    assert second["output"] == [MASK, {"id": MASK, MASK: 1}]


@pytest.mark.parametrize("field", ["x-api-key", "apiKey", "access_token", "AWS_SECRET_ACCESS_KEY"])
def test_a_generated_value_under_a_key_named_like_a_credential_is_masked(field):
    assert written({field: VALUE, "order": VALUE}) == {field: MASK, "order": VALUE}


def test_half_a_character_hides_no_secret(monkeypatch):
    monkeypatch.setenv("ODD_TOKEN", f"\udcff{VALUE}")
    assert redact(f"\ud83d \udcff{VALUE}") == f"\ud83d {MASK}"
    assert written(f"\ud83d \udcff{VALUE}") == f"\ufffd {MASK}"


def test_a_librarys_warning_is_masked_on_stderr(write, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", VALUE)
    script = """
        import logging, os
        from evalgate.cli.failure import reported

        with reported("run", as_json=False, reports=[]):
            logging.getLogger("library").warning("sent %s", os.environ["SHOP_TOKEN"])
    """
    done = subprocess.run([sys.executable, write("s.py", script)], capture_output=True, text=True)
    assert done.stderr == f"sent {MASK}\n"


def test_numbers_and_keys_stay(monkeypatch):
    monkeypatch.setenv("PIN_PASSWORD", "12345678")
    monkeypatch.setenv("DB_PASSWORD", "workflow")
    output = {"workflow": 12345678, "share": 0.12345678, "said": "0.12345678, 12345678, workflow"}
    assert written(output) == output | {"said": f"0.12345678, {MASK}, {MASK}"}


def left_behind(*results):
    folders = ("traces", "snapshots", "out", ".evalgate")
    files = [path for name in folders for path in Path(name).rglob("*") if path.is_file()]
    streams = {f"stream {n}": result.stdout + result.stderr for n, result in enumerate(results)}
    return {str(path): path.read_text() for path in files} | streams


def test_nothing_that_a_run_leaves_holds_a_secret(cli, write, monkeypatch):
    secrets = [f"{word}{VALUE}" for word in ("pg", "url", "file", "sk-" + "ant-own0")]
    monkeypatch.setenv("PGPASSWORD", secrets[0])
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{secrets[1]}@db/shop")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(write("out/summary.md", "")))
    write(".env", f'not a setting\nexport VENDOR_TOKEN="{secrets[2]}"  # ours\n')
    agent = """
        def answer(question):
            said = " ".join({secrets})
            if question == "crash" and {broken}:
                raise RuntimeError(said)
            return {{"text": "no" if {broken} else "fine", "said": said}}

        def check(subject):
            return {{"passed": subject.output["text"] == "fine", "reason": subject.output["said"]}}
    """
    for module, broken in (("sound", False), ("leaking", True)):
        write(f"{module}.py", agent.format(secrets=secrets, broken=broken))
    workflow = """
        steps: [{id: agent, python: "MODULE:answer"}]
        cases: [{input: crash}, {input: one}, {input: two}]
        checks: [{type: python, function: "sound:check"}, {type: contains, value: fine}]
    """
    write("workflows/w.yaml", workflow.replace("MODULE", "sound"))
    results = [cli("test", "snapshot", "w")]
    write("workflows/w.yaml", workflow.replace("MODULE", "leaking"))
    results += [
        cli("test", "diff", "w", *REPORTS),
        cli("run", "w", "--json", "--report", "out/run.html"),
        cli("run", "w", "--trace-jsonl", "-"),
        cli("analyze", "--report", "out/analyze.json"),
        cli("advanced", "to-cases", "--expect-output", "-o", "out/cases.jsonl"),
    ]
    monkeypatch.delenv("GITHUB_ACTIONS")
    results.append(cli("run", "w", "-i", "one"))
    assert [result.code for result in results] == [0, 1, 1, 1, 0, 0, 1]
    left = left_behind(*results)
    assert [name for name, text in left.items() if VALUE[:8] in text] == []
    for name in ("out/r.json", "out/r.html", "out/r.xml", "stream 1"):
        assert MASK in left[name]
    assert any(MASK in text for name, text in left.items() if ".evalgate/replies" in name)
    assert "dotenv" not in left["stream 0"]


@pytest.mark.parametrize("word", ["password", "workflow", "contains", "escalate"])
def test_a_weak_secret_leaves_ids_names_and_tags_alone(word, cli, write, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", word)
    ids = [f"{word}-reset-1", word, f"{word} again"]
    cases = [{"id": each, "input": f"say {n}", "tags": [word]} for n, each in enumerate(ids)]
    workflow = {"cases": cases, "checks": [{"type": "contains", "value": "say"}]}

    def use(command):
        steps = [{"id": word, "command": command}]
        write(f"workflows/{word}.yaml", json.dumps(workflow | {"steps": steps}))

    use("cat")
    assert cli("test", "snapshot", word).code == 0
    assert cli("test", "diff", word).code == 0
    use("echo no")
    result = cli("test", "diff", word, *REPORTS)
    assert result.code == 1
    report = json.loads(Path("out/r.json").read_text())
    assert (report["workflow"], {case["id"] for case in report["cases"]}) == (word, set(ids))
    assert set(ids) < {case.get("name") for case in ElementTree.parse("out/r.xml").iter()}
    assert [name for name, text in left_behind(result).items() if "redacted" in text] == []


def test_a_key_in_a_base_url_is_in_no_message(cli, write, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1?who=shortone&sig={VALUE}")
    provider.reply = lambda _: Answer(f"no route for {VALUE}", status=404)
    write("workflows/w.yaml", "steps: [{id: a, model: 'openai:m'}]\ncases: [{input: hi}]")
    result = cli("run", "w", "--no-gate", *REPORTS)
    assert result.code == 2
    assert "does not serve" in result.text
    left = left_behind(result)
    assert [name for name, text in left.items() if VALUE in text or "shortone" in text] == []


def test_a_masked_reply_is_never_checked_as_if_it_were_the_real_one(cli, write, provider):
    provider.reply = lambda _: "use ghp" + f"_{VALUE * 2}"
    write(
        "workflows/w.yaml",
        """
        steps: [{id: a, model: haiku}]
        cases: [{input: hi}]
        checks: [{type: contains, value: ghp_, negate: true}]
        """,
    )
    assert cli("run", "w", "--trace-jsonl", "t.jsonl").code == 1
    assert cli("run", "w", "--reuse", "t.jsonl").code == 1
    assert cli("run", "w", "--replay", "t.jsonl").code == 3
    cli("advanced", "eval", "w", "t.jsonl", "--trace-jsonl", "again.jsonl")
    rescored = json.loads(Path("again.jsonl").read_text())
    assert (rescored["status"], rescored["masked"]) == ("error", True)


def test_git_ignores_folders_that_were_there_already(cli, write):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("traces").mkdir()
    write(".evalgate/.gitignore", "")
    write("workflows/w.yaml", "steps: [{id: a, command: cat}]")
    assert cli("run", "w", "-i", "hello").code == 0
    assert any(Path(".evalgate").rglob("*.json"))
    status = subprocess.run(["git", "status", "-suall"], capture_output=True, text=True, check=True)
    assert status.stdout == "?? workflows/w.yaml\n"
