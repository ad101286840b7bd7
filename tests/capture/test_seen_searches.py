"""What a provider searched for and cited in a seen call reaches the checks."""

import json

import pytest
from fake_provider import Answer

SEARCH = [
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "rain"}},
    {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
]
CITED = {"type": "web_search_result_location", "url": "https://a.test", "cited_text": "It rains"}
TEXT = "run = lambda text: client.post(URL, json=body(text)) and 'Rain'"
OWN_TOOLS = TEXT.replace("'Rain'", "{'output': 'Rain', 'tool_calls': [{'name': 'look'}]}")
LAST_REPLY = """
def run(text):
    client.post(URL, json=body("first"))
    return client.post(URL, json=body(text)).json()
"""


@pytest.mark.parametrize(
    ("code", "citations", "tools"),
    [
        (TEXT, [CITED], ["web_search"]),
        (TEXT, [], ["web_search"]),
        (OWN_TOOLS, [CITED], ["web_search", "look"]),
        (LAST_REPLY, [CITED], ["rm", "web_search"]),
    ],
    ids=["text", "nothing found", "own tools", "last reply"],
)
def test_a_search_is_a_call_and_its_citations_are_sources(
    agent, run, provider, code, citations, tools
):
    def reply(request):
        if "<sources>" in request.prompt:
            shown = "https://a.test\nIt rains" if citations else "found nothing"
            return json.dumps({"score": int(shown in request.prompt)})
        if request.prompt == "first":
            return Answer(tool_calls=[("rm", {})])
        return Answer(".", blocks=[*SEARCH, {"type": "text", "text": "R", "citations": citations}])

    forbidden = {"type": "forbidden_tools", "tools": ["web_search"], "required": False}
    agent(code, checks=[forbidden, {"type": "groundedness", "model": "haiku"}])
    provider.reply = reply
    ran = run()
    assert [score.passed for score in ran.trials[0].scores] == [False, True]
    assert [call.name for call in ran.attempt.tool_calls] == tools
