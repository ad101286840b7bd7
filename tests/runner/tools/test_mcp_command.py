from pathlib import Path

import pytest

from evalgate.project.config import load_config

CONFIG = """\
# Shared by the team
model:   haiku   # cheap

mcp_servers:
    # The wiki
    wiki:
        command: wiki-server  # from the platform team

# Grants
tools: {allow: [write]}
"""


def mcp(cli, *arguments):
    return cli("advanced", "mcp", *arguments)


def test_adding_then_removing_leaves_the_file_as_it_was(cli, write):
    config = write("evalgate.yaml", CONFIG)
    flags = ("--env", "DOCS_TOKEN", "--role", "writer")
    assert mcp(cli, "add", "docs", *flags, "--", "npx", "-y", "my docs").code == 0

    assert mcp(cli, "list", "--json").json["servers"][1] == {
        "name": "docs",
        "transport": "stdio",
        "address": "npx -y 'my docs'",
        "env": ["DOCS_TOKEN"],
        "headers": [],
        "allowed_roles": ["writer"],
    }
    assert mcp(cli, "remove", "docs").code == 0
    assert config.read_text() == CONFIG


def test_listing_tools_connects_and_names_a_dead_server(cli, shop_url):
    assert "no MCP servers" in mcp(cli, "list").stdout
    mcp(cli, "add", "shop", "--url", shop_url)
    assert "mcp:shop:price Look up a price." in mcp(cli, "list", "--tools").text
    mcp(cli, "add", "dead", "no-such-program")
    listed = mcp(cli, "list", "--tools")
    assert listed.code == 3 and "there is no program" in listed.text


@pytest.mark.parametrize(
    "arguments",
    [
        ("--env", "TOKEN=hunter2", "server"),
        ("--env", "hunter2", "server"),
        ("--url", "https://example.com", "--header", "Authorization: Bearer hunter2"),
        ("--url", "https://example.com", "--header", "X-Team: hunter2 ${NAME} x"),
        ("--url", "https://me:hunter2@example.com"),
        ("--url", "https://example.com/mcp?apiKey=hunter2"),
        ("--url", "https://example.com/s/hunter2a81f03c95d7e42b6a81f03c95d7e42b/mcp"),
        ("--", "server", "--api-key", "hunter2"),
        ("--", "server", "--apiKey", "hunter2"),
        ("--", "server", "--token=hunter2"),
        ("--", "server", "--config", '{"token": "hunter2"}'),
        ("--", "server", "--header", "X-Api-Key:hunter2"),
        ("--", "docker", "run", "-e", "DB_PASSWORD=hunter2", "server"),
        ("--", "server", "postgres://me:hunter2@db/shop"),
        ("--", "server", "sk-hunter2hunter2hunter2"),
        ("--", "server", "hunter2-from-the-shell"),
    ],
)
def test_a_literal_secret_is_neither_stored_nor_repeated(cli, monkeypatch, arguments):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-from-the-shell")
    refused = mcp(cli, "add", "shop", *arguments)
    assert refused.code == 2 and "${" in refused.stderr
    assert "hunter2" not in refused.text
    assert not Path("evalgate.yaml").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ("--url", "https://example.com/?key=${KEY}", "--header", "Authorization: Bearer ${KEY}"),
        ("--url", "https://example.com/sse", "--transport", "sse"),
        ("--env", "TOKEN=${SHOP_TOKEN}", "--env", "REGION", "server"),
        ("--", "server", "--api-key", "${KEY}", "--header", "Authorization: Bearer ${KEY}"),
        ("--", "uvx", "git+https://example.com/shop@a81f03c95d7e42b6a81f03c95d7e42b6a81f03c9"),
        ("--", "npx", "-y", "@pinecone-database/mcp"),
    ],
)
def test_references_to_secrets_are_stored(cli, arguments):
    assert mcp(cli, "add", "shop", *arguments).code == 0
    assert list(load_config(Path()).mcp_servers) == ["shop"]


def test_a_secret_typed_into_the_file_is_not_listed(cli, write):
    write("evalgate.yaml", "mcp_servers: {a: {command: server --token hunter2, env: {K: hunter2}}}")
    listed = mcp(cli, "list", "--json")
    assert listed.code == 0 and "hunter2" not in listed.text


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("add", "wiki", "other"), "already"),
        (("add", "docs"), '"command" or "url"'),
        (("add", "docs", "server", "--url", "https://example.com"), '"command" or "url"'),
        (("add", "docs", "--url", "example.com"), "http://"),
        (("add", "a:b", "server"), "letters"),
        (("remove", "wikki"), 'Did you mean "wiki"?'),
    ],
)
def test_a_bad_request_changes_nothing(cli, write, arguments, problem):
    config = write("evalgate.yaml", CONFIG)
    refused = mcp(cli, *arguments)
    assert refused.code == 2 and problem in refused.stderr
    assert config.read_text() == CONFIG
