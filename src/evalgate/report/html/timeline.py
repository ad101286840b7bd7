"""Puts one try's messages, model calls and tool calls in the order in which they happened."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from evalgate.trials import Attempt, Call, ToolCall
from evalgate.trials.calls import Message

Event = Message | Call | ToolCall


def timeline(attempt: Attempt) -> list[Event]:
    """Return each event once, however many of the attempt's lists hold it.

    A model call stands for the message that it produced, and a tool call for its result's message.
    """
    if not attempt.messages and not attempt.tool_calls and len(attempt.calls) == 1:
        return [attempt.calls[0], *_asked(attempt.calls[0])]
    events: list[Event] = []
    unplaced = list(attempt.tool_calls)
    unanswered: list[ToolCall] = []
    for event in _spoken(attempt):
        if isinstance(event, Message) and event.role == "tool" and _answer(unanswered, event):
            continue
        tools = [_as_recorded(asked, unplaced) for asked in _asked(event)]
        if isinstance(event, Call) or event.content or event.attachments or not tools:
            events.append(event)
        events += tools
        unanswered += tools
    # Nothing says when the remaining tools ran, except that it was before the answer.
    end = len(events) - bool(events and _is_answer(events[-1]))
    judges = [call for call in attempt.calls if call.purpose == "judge"]
    return [*events[:end], *unplaced, *events[end:], *judges]


def _spoken(attempt: Attempt) -> Iterator[Message | Call]:
    calls = [call for call in attempt.calls if call.purpose != "judge"]
    for message in attempt.messages:
        candidates = enumerate(calls if message.role == "assistant" else ())
        made = next((n for n, call in candidates if _made(call, message)), None)
        if made is None:
            yield message
        else:
            yield from calls[: made + 1]
            del calls[: made + 1]
    yield from calls


def _made(call: Call, message: Message) -> bool:
    if not call.reply or call.reply.text != message.content:
        return False
    return [t.name for t in call.reply.tool_calls] == [t.name for t in message.tool_calls]


def _asked(event: Message | Call) -> Sequence[ToolCall]:
    said = event.reply if isinstance(event, Call) else event
    return said.tool_calls if said else ()


def _is_answer(event: Event) -> bool:
    if isinstance(event, Message):
        return event.role == "assistant"
    return isinstance(event, Call) and event.reply is not None


def _as_recorded(asked: ToolCall, unplaced: list[ToolCall]) -> ToolCall:
    """Take the record of a call that was asked for, which has its result. Return a copy."""
    for place, tool in enumerate(unplaced):
        by_id = tool.id and asked.id
        same = tool.id == asked.id if by_id else tool.arguments in (None, asked.arguments)
        if same and tool.name == asked.name:
            del unplaced[place]
            arguments = asked.arguments if tool.arguments is None else tool.arguments
            return replace(tool, id=tool.id or asked.id, arguments=arguments)
    return replace(asked)


def _answer(unanswered: list[ToolCall], message: Message) -> bool:
    """Give a tool's message to its call, and tell whether that says all that the message does."""
    for place, tool in enumerate(unanswered):
        if tool.id == message.tool_call_id or not (tool.id and message.tool_call_id):
            del unanswered[place]
            tool.is_error |= message.is_error
            if tool.result is None:
                tool.result = message.content
            return tool.result == message.content
    return False
