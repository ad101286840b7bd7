"""Stands in for the Claude CLI: sends one request to ANTHROPIC_BASE_URL and prints its events."""

import json
import os
import sys
from http.client import HTTPConnection
from pathlib import Path


def say(kind, **fields):
    print(json.dumps({"type": kind, **fields}))


def option(name):
    words = [part for word in sys.argv for part in word.split("=", 1)]
    return words[words.index(name) + 1] if name in words else None


key = os.environ.get("ANTHROPIC_API_KEY")
if not key:
    say("result", is_error=True, result="Not logged in. Please run /login")
    sys.exit(1)
settings = json.loads(Path(option("--settings")).read_bytes())["env"]
line = json.loads(sys.stdin.buffer.readline())
assert line["client_composed"] and option("--tools") == "" and "--safe-mode" in sys.argv
model = option("--model")
body = {
    "model": model,
    "max_tokens": int(settings["CLAUDE_CODE_MAX_OUTPUT_TOKENS"]),
    "system": Path(option("--system-prompt-file")).read_text(encoding="utf-8"),
    "messages": [line["message"]],
    "output_config": {"effort": option("--effort")},
    **json.loads(settings.get("CLAUDE_CODE_EXTRA_BODY", "{}")),
}
connection = HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
connection.request("POST", "/v1/messages", json.dumps(body), {"authorization": f"Bearer {key}"})
response = connection.getresponse()
reply = json.load(response)
print("a line that is not JSON")
if response.status != 200:
    say("result", is_error=True, api_error_status=response.status, result=reply["error"]["message"])
    sys.exit(1)
say("stream_event", event={"type": "message_start"})
for block in reply["content"]:
    say("assistant", message=reply | {"content": [block], "stop_reason": None})
say("stream_event", event={"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}})
usage = reply["usage"]
used = {"inputTokens": usage["input_tokens"], "outputTokens": usage["output_tokens"]}
say("result", is_error=reply["stop_reason"] != "end_turn", modelUsage={model: used})
