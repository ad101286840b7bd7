"""Puts material before a judge, and reads its verdict without ever guessing."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from evalgate.base.values import as_text, digest, shorten
from evalgate.checks.finding import CheckError, quoted
from evalgate.checks.subject import Ask
from evalgate.checks.verdicts import REASON_KEYS, Unreadable, verdict_in
from evalgate.models import CallError
from evalgate.trials import Message, Request

T = TypeVar("T")
_ANSWER_TOKENS, _ANSWER_TOKENS_AFTER_CUT = 1024, 4096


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
    max_tokens: int | None = None,
    effort: str | None = None,
) -> tuple[T, str]:
    """Return `read` of the verdict's `key`, and the reason. One retry, then CheckError.

    Without `max_tokens`, the model has room to think, and more after a reply that was cut.
    """
    prompt, cap = f"{material}\n\n{instruction}", _ANSWER_TOKENS
    for _ in range(2):
        request = Request([Message("user", prompt)], system, [], max_tokens or cap, effort)
        request.room_to_think = max_tokens is None
        try:
            reply = await ask(model, request)
        except CallError as error:
            if error.status == "error":
                raise
            # A prompt too long for the judge is no failure of the system under test.
            raise CheckError(f"the judge could not answer: {error.fault.message}") from None
        try:
            verdict = verdict_in(reply, key, material)
            reasons = (verdict.get(name) for name in REASON_KEYS)
            return read(verdict[key]), shorten(next(filter(None, reasons), ""), 500)
        except Unreadable as error:
            problem = str(error)
        prompt += f"\n\nYour last reply {problem}. Reply with the JSON object alone."
        was_cut = reply.stop_reason == "max_tokens"
        cap = _ANSWER_TOKENS_AFTER_CUT if was_cut else cap
    fix = ". Raise the check's max_tokens, or lower its effort." if was_cut else ""
    raise CheckError(f"asked twice, the judge's reply {problem}: {quoted(reply.text)}{fix}")


async def together(questions: Iterable[Awaitable[T]]) -> list[T]:
    """Await all at once. If one fails the others still finish, as their calls are paid for."""
    outcomes = await asyncio.gather(*questions, return_exceptions=True)
    failures = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if failures:  # a failed call may have to stop the run, so it comes first
        raise min(failures, key=lambda failure: isinstance(failure, CheckError))
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]
