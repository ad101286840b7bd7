"""Fills in an attempt from its seen calls. What the step reported itself wins."""

import os
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from evalgate.base.redaction import redact_json
from evalgate.base.values import digest, to_json
from evalgate.models.protocols import ParsedRequest
from evalgate.trials import Attempt, Call, Message, ToolCall, Usage, no_usage


def add_seen_calls(
    attempt: Attempt, calls: list[Call], embeddings: list[Call], unseen: Collection[str]
) -> float:
    """Return the dollars that the step reported beyond what its seen calls cost.

    `unseen` holds the other places that it used.
    """
    own = [call for call in calls if call.purpose == "step"]
    reported = attempt.calls.pop() if attempt.calls else None
    attempt.calls, attempt.unseen = calls + embeddings, sorted(unseen)
    attempt.capture = "not_seen" if not own else "partly_seen" if unseen else "seen"
    for number, call in enumerate(embeddings):
        if own:  # a trial whose replies are reused must stay the same sample
            call.id = digest([own[0].id, number])
        else:  # they do not show that the trial's other calls would be seen
            call.id, call.purpose = digest([call.key, number]), "discarded"
    if not own:
        attempt.calls += filter(None, [reported])
        return (reported.usage.cost_usd or 0.0) if reported else 0.0
    for call in own:
        _withhold_if_secret(call)
    replies = [call.reply for call in own if call.reply]
    by_provider = [call for reply in replies for call in reply.provider_calls]
    attempt.tool_calls = _with_reported(attempt.tool_calls, _tool_calls(own), by_provider)
    attempt.searched |= bool(by_provider)
    if attempt.bare or not attempt.messages:
        attempt.messages = list(_messages(own))
    attempt.sources = attempt.sources or [source for reply in replies for source in reply.sources]
    attempt.bare = False
    if attempt.turns is None:
        attempt.turns = len(replies)
    attempt.seconds = round(attempt.seconds + _replayed_seconds(own), 4)
    return _prefer_reported(reported.usage, own + embeddings) if reported else 0.0


class Reported(NamedTuple):
    """What a step said of itself, which stands whether or not its calls were seen."""

    tool_calls: bool = False
    usage: bool = False
    turns: int | None = None


def mark_incomplete(attempt: Attempt, reported: Reported, places: Sequence[str]) -> None:
    """Make unknown what calls to these places would have changed, rather than leave it too low."""
    add_unseen(attempt, places)
    attempt.bare, attempt.turns = not reported.tool_calls, reported.turns
    if not reported.usage:
        mark_cost_unknown(attempt, places[0])


def add_unseen(attempt: Attempt, places: Sequence[str]) -> None:
    """Name more places that the step used unread. They keep it from being replayed."""
    attempt.unseen = sorted({*attempt.unseen, *places})
    attempt.capture = "partly_seen" if attempt.capture == "seen" else attempt.capture


def mark_cost_unknown(attempt: Attempt, cause: str) -> None:
    """Add a call of unknown usage, once. It stands for any number that were not counted."""
    if not any(call.backend == "unseen" for call in attempt.calls):
        attempt.calls.append(Call(os.urandom(8).hex(), "unseen", cause, Usage()))


def _with_reported(
    reported: list[ToolCall], seen: list[ToolCall], by_provider: list[ToolCall]
) -> list[ToolCall]:
    """The tools that a step lists are its own. It has not denied those that its provider ran."""
    providers = {call.name for call in by_provider}
    own, own_seen = ([c for c in calls if c.name not in providers] for calls in (reported, seen))
    if not own or _are_the_last(own, own_seen):
        return seen
    named = {call.name for call in reported}
    return [*(call for call in by_provider if call.name not in named), *reported]


def _are_the_last(reported: Sequence[ToolCall], seen: Sequence[ToolCall]) -> bool:
    """An agent that returns its last reply has not said that nothing was called before it."""
    ids = [call.id for call in reported if call.result is None]
    return all(ids) and ids == [call.id for call in seen[-len(reported) :]] != []


def _withhold_if_secret(call: Call) -> None:
    """A stream can split a secret between two events, where masking would not find it."""
    said = to_json(call.reply)
    if call.wire and call.wire.body and redact_json(said) is not said:
        call.wire.body, call.wire.status = "", "masked"


def _prefer_reported(reported: Usage, calls: list[Call]) -> float:
    """Where the totals differ, the last call carries the step's and the others none."""
    seen = sum((call.usage for call in calls), no_usage())
    for name in ("input_tokens", "output_tokens", "cost_usd"):
        total = getattr(reported, name)
        if total is not None and total != getattr(seen, name):
            for call in calls:
                call.usage = replace(call.usage, **{name: total if call is calls[-1] else 0})
                call.list_cost_usd = None
    if reported.cost_usd is None or seen.cost_usd is None:  # the budget took the worst case
        return 0.0
    return max(0.0, round(reported.cost_usd - seen.cost_usd, 12))


def _replayed_seconds(calls: list[Call]) -> float:
    """A replayed call takes no time now, but the step keeps the length that it had."""
    total = end = 0.0
    for start, seconds in sorted((c.wire.offset, c.seconds) for c in calls if c.reused and c.wire):
        total += max(0.0, start + seconds - max(start, end))
        end = max(end, start + seconds)
    return total


def _news(call: Call) -> list[Message]:
    """Return what a request adds: all that follows the model's last message in it."""
    turns = reversed(call.request.messages if call.request else [])
    return list(takewhile(lambda message: message.role != "assistant", turns))[::-1]


def _messages(calls: list[Call]) -> Iterator[Message]:
    system = ""
    for call in calls:
        if call.request and call.reply:
            if call.request.system and call.request.system != system:
                yield Message("system", system := call.request.system)
            yield from _news(call)
            yield Message("assistant", call.reply.text, call.reply.tool_calls)


def _tool_calls(calls: list[Call]) -> list[ToolCall]:
    """Return each tool call that a model asked for, with the result that a later request sent."""
    asked: list[ToolCall] = []
    waiting: list[ToolCall] = []
    for call in calls:
        if waiting and call.request:
            answered = {message.tool_call_id for message in _news(call) if message.role == "tool"}
            for sent in ParsedRequest("", call.request).tool_calls:
                if sent.id in answered and (at := _position(sent, waiting)) is not None:
                    found = waiting.pop(at)
                    found.result, found.is_error = sent.result, sent.is_error
        if call.reply:
            new = [replace(each) for each in call.reply.tool_calls]
            asked += [*call.reply.provider_calls, *new]
            waiting += new
    return asked


def _position(sent: ToolCall, waiting: list[ToolCall]) -> int | None:
    """Ids can repeat between conversations, and a framework may send back ids of its own."""

    def likeness(at: int) -> int:
        call = waiting[at]
        same_id = call.id == sent.id and sent.name in ("", call.name)
        return 2 * same_id + ((call.name, call.arguments) == (sent.name, sent.arguments))

    best = max(range(len(waiting)), key=likeness, default=None)
    return best if best is not None and likeness(best) else None
