"""Measures the CPU time of each rule check on a typical output: python scripts/bench/checks.py"""

import asyncio
import json
from pathlib import Path
from time import process_time

from evalgate.checks import CheckBuilder, Subject, run_checks
from evalgate.project.code import ProjectCode
from evalgate.spec import Check
from evalgate.trials import ToolCall, Usage

ROUNDS = 300
BODY = "The refund of $1,250.50 reached the card within 3 working days [1]. " * 14
PROSE = f"# Refunds\n\n{BODY}\n\n## References\n\n[1] Policy, page 18"
RECORD = {"queue": "billing", "score": 0.9, "items": [{"id": n, "ok": True} for n in range(10)]}
ITEM = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
ON_PROSE = {
    **{kind: {"value": PROSE.lower()} for kind in ("equals", "edit_distance", "rouge")},
    **{kind: {"value": "refund"} for kind in ("contains", "starts_with", "ends_with")},
    **{kind: {"value": ["card", "cash"]} for kind in ("contains_any", "contains_all")},
    "number": {"value": "18"},
    "regex": {"pattern": r"page \d+"},
    "length": {"max": 2000},
    "format": {"format": "markdown"},
    "citations": {},
    "custom": {"check": "no_empty_sections"},
    "latency": {"max_seconds": 2},
    "cost": {"max_usd": 1},
    "max_turns": {"max": 3},
    "tool_calls": {"value": [{"name": "get", "arguments": {"id": n}} for n in range(5)]},
    "forbidden_tools": {"tools": ["drop_*"]},
}
ON_JSON = {
    "choice": {"field": "queue", "value": "billing", "choices": ["billing", "outage"]},
    "enum": {"field": "queue", "values": ["billing", "outage"]},
    "range": {"field": "score", "max": 1},
    "not_empty": {},
    "required_fields": {"fields": ["queue", "items"]},
    "schema": {"fields": {"queue": "string", "items": "array"}},
    "json_match": {"value": RECORD},
    "json_schema": {"schema": {"type": "object", "properties": {"items": {"items": ITEM}}}},
}


async def microseconds(kind, options, output):
    checkers = CheckBuilder(ProjectCode(Path())).build([Check(type=kind, **options)])
    calls = [ToolCall("get", {"id": n}) for n in range(5)]
    subject = Subject(output, tool_calls=calls, turns=2, seconds=1.0, usage=Usage(cost_usd=0.1))
    [first] = await run_checks(checkers, lambda _: subject, None)
    assert first.score is not None, first
    began = process_time()
    for _ in range(ROUNDS):
        await run_checks(checkers, lambda _: subject, None)
    return (process_time() - began) / ROUNDS * 1e6


async def main():
    print(f"{'equals, one word':18} {await microseconds('equals', {'value': 'a'}, 'A.'):5.0f} µs")
    for checks, output in ((ON_PROSE, PROSE), (ON_JSON, json.dumps(RECORD))):
        for kind, options in checks.items():
            print(f"{kind:18} {await microseconds(kind, options, output):5.0f} µs")


if __name__ == "__main__":
    asyncio.run(main())
