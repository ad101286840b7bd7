import json
from pathlib import Path

from fake_provider import Answer


def calling(tool, **arguments):
    """Call the tool once, then answer with its result."""
    call = Answer(tool_calls=[(tool, arguments)])
    return lambda request: request.prompt if len(request.messages) > 1 else call


def test_a_model_answers_from_an_mcp_tool(cli, write, provider, shop_url):
    write("evalgate.yaml", f"mcp_servers: {{shop: {{url: '{shop_url}'}}}}")
    write("workflows/ask.yaml", "steps: [{id: answer, tools: ['mcp:shop:price']}]")
    provider.reply = calling("price", item="bolt")
    result = cli("run", "ask", "-i", "What does a bolt cost?")
    assert (result.code, result.stdout) == (0, "3 euros\n")


def test_a_hung_server_is_an_error_not_a_failure(cli, write, provider, shop_url):
    write("evalgate.yaml", f"mcp_servers: {{shop: {{url: '{shop_url}', timeout: 0.03}}}}")
    write("workflows/ask.yaml", "steps: [{id: answer, tools: ['mcp:shop']}]")
    provider.reply = calling("hang")
    assert cli("run", "ask", "-i", "Wait here", "--trace-jsonl", "trace.jsonl").code == 3
    assert json.loads(Path("trace.jsonl").read_text())["status"] == "error"


def test_a_dead_server_costs_no_call(cli, write, provider):
    write("evalgate.yaml", "mcp_servers: {shop: {command: no-such-program}}")
    write("workflows/ask.yaml", "steps: [{id: first}, {id: second, tools: ['mcp:shop']}]")
    result = cli("run", "ask", "-i", "Any question")
    assert result.code == 2 and "did not start" in result.stderr
    assert not provider.requests


def test_only_the_configuration_lets_a_model_edit_its_workspace(cli, write, provider):
    write(
        "workflows/edit.yaml",
        """
        steps: [{id: edit, tools: [str_replace]}]
        cases: [{input: Fix the typo, files: {a.txt: helo}}]
        checks: [{type: equals, value: Edited a.txt.}]
        """,
    )
    provider.reply = calling("str_replace", path="a.txt", old_str="helo", new_str="hello")
    refused = cli("run", "edit")
    assert refused.code == 2 and "allow: [write]" in refused.stderr
    assert not provider.requests

    write("evalgate.yaml", "tools: {allow: [write]}")
    assert cli("run", "edit", "--trials", "2").code == 0
