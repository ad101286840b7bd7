"""The floor, with no eval tool: `python bare_sdk.py [CONCURRENCY]` beside cases.jsonl."""

import asyncio
import gc
import json
import sys
from pathlib import Path

from anthropic import AsyncAnthropic, DefaultAioHttpClient


async def main(at_once: int) -> None:
    rows = map(json.loads, Path("cases.jsonl").read_text().splitlines())

    async def work() -> None:
        for row in rows:
            message = await client.messages.create(
                model="claude-haiku-4-5-20251001",
                max_tokens=64,
                messages=[{"role": "user", "content": row["input"]}],
            )
            if row["expected"] not in message.content[0].text:
                sys.exit(f"wrong answer for {row['id']}")

    async with AsyncAnthropic(http_client=DefaultAioHttpClient()) as client:
        await asyncio.gather(*(work() for _ in range(at_once)))


gc.freeze()
asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 20))
