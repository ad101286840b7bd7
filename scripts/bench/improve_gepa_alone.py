"""Measure gepa alone, with its defaults, on the split that `advanced improve` uses.

    python scripts/bench/improve_gepa_alone.py CASES.csv PROMPT.txt URL MODEL [CALLS]

CASES.csv has the columns `text` and `label`. URL is a server that speaks the Anthropic protocol;
MODEL answers the cases and reflects. Task and reflection calls share the budget. Scoring the
winner on the held-out cases comes on top of it. Prints one JSON line for each event.
"""

import csv
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import anthropic
import gepa
from gepa.adapters.default_adapter.default_adapter import EvaluationResult

from evalgate.commands.improve.splits import HELD_OUT, TRAIN, VALIDATION, hashed_split


def show(**event):
    print(json.dumps(event), flush=True)


def read_splits(path):
    splits = defaultdict(list)
    with Path(path).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            case = {"input": f"Message: {row['text']}\nLabel:", "answer": row["label"]}
            splits[hashed_split(row["text"])].append(case)
    return splits


def score(case, reply):
    if reply.strip().removesuffix(".").casefold() == case["answer"]:
        return EvaluationResult(1.0, f"Correct: the answer is '{case['answer']}'.")
    return EvaluationResult(0.0, f"Incorrect. The reply must be exactly '{case['answer']}'.")


def main(cases, prompt, url, model, budget="600"):
    client = anthropic.Anthropic(base_url=url, api_key="unused", timeout=900)
    splits = read_splits(cases)
    calls = Counter()

    def ask(purpose, text, **settings):
        calls[purpose] += 1
        messages = [{"role": "user", "content": text}]
        reply = client.messages.create(model=model, messages=messages, **settings)
        return "".join(block.text for block in reply.content if block.type == "text")

    def answer(system, text, purpose="task"):
        return ask(purpose, text, system=system, max_tokens=8, extra_body={"temperature": 0})

    show(splits={name: len(found) for name, found in splits.items()})
    result = gepa.optimize(
        seed_candidate={"system": Path(prompt).read_text(encoding="utf-8").strip()},
        trainset=splits[TRAIN],
        valset=splits[VALIDATION],
        task_lm=lambda messages: answer(messages[0]["content"], messages[1]["content"]),
        evaluator=score,
        reflection_lm=lambda text: ask("reflection", text, max_tokens=512),
        stop_callbacks=lambda _state: calls.total() >= int(budget),
        logger=SimpleNamespace(log=lambda message: show(calls=calls, log=message)),
    )
    best = result.best_candidate["system"]
    show(calls=calls, validation=result.val_aggregate_scores, best=best)
    held_out = splits[HELD_OUT]
    passed = sum(score(case, answer(best, case["input"], "held-out")).score for case in held_out)
    show(calls=calls, held_out_passed=passed, held_out_cases=len(held_out))


if __name__ == "__main__":
    main(*sys.argv[1:])
