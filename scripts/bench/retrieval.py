"""Times indexing and search on generated text whose word frequencies follow Zipf's law.

Usage: python scripts/bench/retrieval.py [--chunks 50000] [--embeddings MODEL]
"""

import argparse
import asyncio
import random
import statistics
import string
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from evalgate.runner.rag import Retriever
from evalgate.runner.tools import Toolbox
from evalgate.spec import Config, parse

VOCABULARY = 50_000
WORDS_IN_A_CHUNK = 120
CHUNKS_IN_A_FILE = 50
QUERIES = 50


def passages(count: int, chance: random.Random) -> list[list[str]]:
    letters = string.ascii_lowercase
    words = ["".join(chance.choices(letters, k=chance.randint(3, 9))) for _ in range(VOCABULARY)]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    return [chance.choices(words, cum_weights=weights, k=WORDS_IN_A_CHUNK) for _ in range(count)]


async def measure(root: Path, count: int, embeddings: str | None) -> None:
    chance = random.Random(0)
    texts = passages(count, chance)
    for start in range(0, count, CHUNKS_IN_A_FILE):
        part = texts[start : start + CHUNKS_IN_A_FILE]
        (root / f"{start}.md").write_text("\n\n".join(map(" ".join, part)))
    config = parse(Config, {"indexes": {"default": {"embeddings": embeddings}}})
    retriever = Retriever(root, Toolbox(config, root))

    wall, cpu = time.perf_counter(), time.process_time()
    done = await retriever.build("default", [root])
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"index {done.chunks:,} chunks: {wall:.1f} s ({cpu:.1f} s of CPU)")

    retriever.check("default", "")
    for length in (3, 10, 100):
        walls, cpus, found = [], [], 0
        for text in chance.sample(texts, QUERIES):
            wall, cpu = time.perf_counter(), time.process_time()
            hits = await retriever.search("default", " ".join(chance.sample(text, length)), 5)
            walls.append((time.perf_counter() - wall) * 1000)
            cpus.append((time.process_time() - cpu) * 1000)
            found += any(hit.text == " ".join(text) for hit in hits)
        print(
            f"search {length} words: median {statistics.median(walls):.0f} ms, "
            f"slowest {max(walls):.0f} ms ({max(cpus):.0f} ms of CPU); "
            f"their passage is in the top 5 for {found} of {QUERIES}"
        )
    retriever.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=50_000)
    parser.add_argument("--embeddings")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), arguments.chunks, arguments.embeddings))
