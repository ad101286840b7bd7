import json
from pathlib import Path

import pytest


@pytest.mark.parametrize("keys_as_released", [False, True])
def test_a_reply_is_reused_only_for_the_same_order_of_properties(
    cli, write, provider, keys_as_released
):
    provider.reply = lambda request: '{"reasoning": "r", "answer": "a"}'

    def calls(*names):
        schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
        flow = {"steps": [{"id": "a", "output_schema": schema}], "cases": [{"input": "q"}]}
        write("workflows/w.yaml", json.dumps(flow))
        return cli("run", "w", "--reuse", "traces", "--json").json["totals"]["calls"]

    assert calls("reasoning", "answer") == 1
    if keys_as_released:
        (path,) = Path("traces").glob("*.jsonl")
        trial = json.loads(path.read_text())
        call = trial["steps"][0]["attempts"][0]["calls"][0]
        call["key"] = call["key"][:16]
        path.write_text(json.dumps(trial) + "\n")
    assert calls("reasoning", "answer") == 0
    assert calls("answer", "reasoning") == 1
