"""Puts material before a judge, and reads its verdict without ever guessing."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from evalgate.base.values import as_text, digest, shorten
from evalgate.checks.finding import CheckError, quoted
from evalgate.checks.subject import Ask
from evalgate.models import CallError
from evalgate.trials import Message, Reply, Request

T = TypeVar("T")
_MAX_TOKENS = 1024
_MAX_TOKENS_AFTER_CUT = 4096
_MAX_OBJECTS = 200  # tried in one reply
_OBJECT_START = re.compile(r'\{\s*"')
_LAYOUT = re.compile(r"\\[nrt]|[\s\\]")
_decode = json.JSONDecoder(strict=False).raw_decode


class Unreadable(Exception):
    """Its text completes "the judge's reply ..."."""


def tagged(parts: Mapping[str, Any]) -> str:
    """Wrap each part in tags that none of them holds, so that no text can end its own part."""
    texts = {name: as_text(part) for name, part in parts.items()}
    everything = "".join(texts.values()).lower()
    suffix = f"-{digest(texts)[:8]}" if any(f"</{name}" in everything for name in texts) else ""
    return "\n\n".join(f"<{n}{suffix}>\n{text}\n</{n}{suffix}>" for n, text in texts.items())


async def ask_for_verdict(
    ask: Ask,
    model: str | None,
    *,
    system: str,
    material: str,
    instruction: str,
    key: str,
    read: Callable[[Any], T],
) -> tuple[T, str]:
    """Return `read` of the verdict's `key`, and the reason. One retry, then CheckError."""
    prompt, max_tokens = f"{material}\n\n{instruction}", _MAX_TOKENS
    for _ in range(2):
        try:
            reply = await ask(model, Request([Message("user", prompt)], system, [], max_tokens))
        except CallError as error:
            if error.status == "error":
                raise
            # A prompt too long for the judge is no failure of the system under test.
            raise CheckError(f"the judge could not answer: {error.fault.message}") from None
        try:
            verdict = _verdict(reply, key, material)
            reasons = (verdict.get(name) for name in ("reason", "explanation", "reasoning"))
            return read(verdict[key]), shorten(next(filter(None, reasons), ""), 500)
        except Unreadable as error:
            problem = str(error)
        prompt += f"\n\nYour last reply {problem}. Reply with the JSON object alone."
        max_tokens = _MAX_TOKENS_AFTER_CUT if reply.stop_reason == "max_tokens" else max_tokens
    raise CheckError(f"asked twice, the judge's reply {problem}: {quoted(reply.text)}")


def _verdict(reply: Reply, key: str, material: str) -> dict[str, Any]:
    if reply.stop_reason == "refusal":
        raise Unreadable("was a refusal")
    if reply.stop_reason not in ("end_turn", "stop_sequence"):
        raise Unreadable("was cut short")
    text, shown = reply.text, _LAYOUT.sub("", material)
    # An object that the material holds is a quotation, not the judge's own word.
    own = [
        (found, end)
        for found, start, end in _objects(text)
        if key in found and _LAYOUT.sub("", text[start:end]) not in shown
    ]
    if not own:
        raise Unreadable(f'held no JSON object with a "{key}" of its own')
    verdict, end = own[-1]
    if text[end:].strip("`. \r\n") and any(other[key] != verdict[key] for other, _ in own):
        raise Unreadable("held several verdicts")
    return verdict


def _objects(text: str) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Yield the outermost JSON objects, each with its start and end."""
    position = 0
    for _ in range(_MAX_OBJECTS):
        if not (opening := _OBJECT_START.search(text, position)):
            return
        try:
            found, position = _decode(text, opening.start())
        except (ValueError, RecursionError):
            position = opening.end()
        else:
            yield found, opening.start(), position
    raise Unreadable("held too many objects")


async def together(questions: Iterable[Awaitable[T]]) -> list[T]:
    """Await all at once. If one fails the others still finish, as their calls are paid for."""
    outcomes = await asyncio.gather(*questions, return_exceptions=True)
    failures = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if failures:  # a failed call may have to stop the run, so it comes first
        raise min(failures, key=lambda failure: isinstance(failure, CheckError))
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]
