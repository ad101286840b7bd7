import pytest

from evalgate.base.errors import UsageError
from evalgate.project.config import load_config
from evalgate.project.config_edit import set_key


@pytest.mark.parametrize(
    ("before", "key", "value", "after"),
    [
        ("# note", "model", "opus", "# note\nmodel: opus\n"),
        ("model: a  # why\n# end\n", "model", "opus", "model: opus  # why\n# end\n"),
        ("model: a\r\n# end\r\n", "language", "ko", "model: a\r\nlanguage: ko\r\n# end\r\n"),
        ("model:\n# next\nlanguage: ko\n", "model", "007", "model: '007'\n# next\nlanguage: ko\n"),
        ("tools:\n\n# end\n", "tools.timeout", 5, "tools:\n  timeout: 5\n\n# end\n"),
        ("tools: {folder: a} # x\n", "tools.timeout", 5, "tools: {folder: a, timeout: 5} # x\n"),
        ("tools:\n  folder: a\n# 東京\nmodel: b\n", "tools.folder", None, "# 東京\nmodel: b\n"),
        ("model: a\n", "language", None, "model: a\n"),
        ("{model: a}\n", "language", "ko", "{model: a, language: ko}\n"),
        (
            "tools:\n    allow:\n    - write # ok\n# end\n",
            "tools.folder",
            "a: b",
            "tools:\n    allow:\n    - write # ok\n    folder: 'a: b'\n# end\n",
        ),
        (
            "tools:\n  test_command: |\n    make\n\n# end\n",
            "model",
            "opus",
            "tools:\n  test_command: |\n    make\nmodel: opus\n\n# end\n",
        ),
        (
            "mcpServers:\n  a: &a {command: x}\n  b: *a # twin\n",
            "mcp_servers.c",
            {"command": "y"},
            "mcpServers:\n  a: &a {command: x}\n  b: *a # twin\n  c:\n    command: y\n",
        ),
    ],
)
def test_only_the_key_changes(tmp_path, before, key, value, after):
    config = tmp_path / "evalgate.yaml"
    config.write_bytes(before.encode())
    set_key(tmp_path, key.split("."), value)
    assert config.read_bytes().decode() == after


@pytest.mark.parametrize(
    ("before", "key", "value", "problem"),
    [
        ("model: a\n", "language", "fr", "language"),
        ("model: a\n", "modle", "b", 'Did you mean "model"'),
        ("model: [a\n", "model", "b", "not valid YAML"),
        ("- a\n", "model", "b", "should be a mapping"),
        ("mcp_servers:\n  a: &a {command: x}\n  b: *a\n", "mcp_servers.a", None, "by hand"),
    ],
)
def test_a_refused_edit_leaves_the_file_alone(write, tmp_path, before, key, value, problem):
    config = write("evalgate.yaml", before)
    with pytest.raises(UsageError, match=problem):
        set_key(tmp_path, key.split("."), value)
    assert config.read_text() == before


def test_a_new_file_keeps_eddgates_settings_but_not_its_secrets(write, tmp_path):
    write(
        "eddgate.config.yaml",
        """
        model: {default: haiku, provider: {type: anthropic, apiKey: hunter2}}
        mcp:
          servers: [{name: wiki, transport: stdio, command: wiki, env: {WIKI_KEY: hunter2}}]
        """,
    )
    set_key(tmp_path, ["language"], "ko")
    config = load_config(tmp_path)
    assert (config.model, config.language, list(config.mcp_servers)) == ("haiku", "ko", ["wiki"])
    assert "hunter2" not in (tmp_path / "evalgate.yaml").read_text()
