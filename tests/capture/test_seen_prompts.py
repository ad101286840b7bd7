"""A diff shows the lines that changed in a system prompt which the agent holds in its code."""

AGENT = """
def run(text):
    ask(text, system="You route requests.")
    return ask(text, system=f"You help with orders.\\nThe customer is {text}-person.\\nRULE")
"""


def test_a_diff_names_the_changed_lines_and_not_those_that_vary_by_case(
    agent, cli, provider, tmp_path
):
    checks = [{"type": "equals", "value": "ok"}]
    agent(AGENT.replace("RULE", "Be kind."), 8, checks=checks)
    provider.reply = lambda request: "no" if "Refuse." in request.system else "ok"
    assert cli("test", "snapshot", "w").code == 0
    assert not any("-person" in path.read_text() for path in tmp_path.glob("snapshots/**/*.*"))
    agent(AGENT.replace("RULE", "Refuse."), 8, checks=checks)
    result = cli("test", "diff", "w", "--json")
    assert result.code == 1
    [change] = result.json["prompt_changes"]
    assert change["place"] == "system prompt of agent, line 3"
    assert (change["removed"], change["added"]) == (["Be kind."], ["Refuse."])
