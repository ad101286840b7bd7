"""What a user asked and was answered in a trace, for a case to be made of it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalgate.base.values import as_text, as_value, pluralize, shorten
from evalgate.trials.calls import Call, Message
from evalgate.trials.chats import read_chat
from evalgate.trials.flaws import BAD_ENDINGS, is_flawed
from evalgate.trials.importers.log_fields import (
    Columns,
    UnclearError,
    before,
    chat_in,
    chat_in_prompt,
    field_of,
    listed_turns,
    lone_text,
    session_of,
    split_history,
)
from evalgate.trials.importers.otlp_attributes import messages_of
from evalgate.trials.importers.otlp_spans import Span
from evalgate.trials.importers.payloads import asked_in, question_in
from evalgate.trials.importers.sessions import FLAWED, Logged
from evalgate.trials.lines import Lines
from evalgate.trials.record import Fault, Trial

_SESSIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_Calls = list[tuple[Span, Call]]


class Traced(NamedTuple):
    """A trial of one attempt, with the spans that it was made from."""

    trial: Trial
    spans: list[Span]
    calls: list[Span]  # one for each of the attempt's calls that was seen
    agents: list[Span]  # the outermost


def traced_chats(traces: Iterable[Traced], lines: Lines, columns: Columns) -> Iterator[Logged]:
    """Yield each trial with its earlier turns, and with an output only if that is the answer.

    `columns` may name the "session" attribute, and the call that has the "input" or "output".
    """
    unclear, choices = 0, ""
    left_out: Counter[str] = Counter()  # by cause
    for traced in traces:
        trial, step = traced.trial, traced.trial.steps[0]
        calls = list(zip(traced.calls, step.attempts[0].calls, strict=False))
        try:
            asked, history = _question(traced, calls, columns)
        except UnclearError as error:
            left_out[str(error)] += 1
            continue
        output = trial.output if trial.status == "passed" else None
        if calls and output and ("output" in columns or not _is_stated(output, traced.agents)):
            answers = _answers(_named(calls, columns.get("output", "")))
            output = next(iter(answers.values())) if len({*answers.values()}) == 1 else None
            if output is None and _answers(calls):
                unclear += 1
                labels = (f'"{shorten(_label(span, call))}"' for span, call in calls)
                choices = choices or ", ".join(list(dict.fromkeys(labels))[:5])
        case = replace(trial.case, input=asked, history=history)
        attempt = replace(step.attempts[0], output=output, calls=[], fault=_flaw(calls, output))
        sent = calls[0][1].request.messages if calls and calls[0][1].request else []
        attempt.bare |= bool(sent) and sent[-1].role == "tool"  # an earlier trace has that call
        step = replace(step, attempts=[attempt])
        trial = replace(trial, case=case, output=output, steps=[step])
        yield Logged(trial, _session(traced.spans, columns), trial.started)
    for cause, count in left_out.items():
        lines.note(f"{lines.name}: left out {pluralize(count, 'trace')}: {cause}")
    if unclear:
        lines.note(
            f"{lines.name}: took no answer from {pluralize(unclear, 'trace')}: it is not known "
            "which call's reply the user saw. Pass --column output=TEXT, with words from that "
            f"call's name or system prompt. The calls: {choices}."
        )


def _flaw(calls: _Calls, output: Any) -> Fault | None:
    """Judge by the call that gave the output, or else by the last."""
    giving = [(span, call) for span, call in calls if call.reply and call.reply.text == output]
    for span, call in (giving or calls)[-1:]:
        raw = as_value(span.get("gen_ai.output.messages", "output.value"))
        if is_flawed(raw, is_answer=True) or (call.reply and call.reply.stop_reason in BAD_ENDINGS):
            return FLAWED
    return None


def _session(spans: list[Span], columns: Columns) -> str | None:
    keys = [columns["session"]] if "session" in columns else _SESSIONS
    ids = (session_of({"session": span.get(key)}, {}) for key in keys for span in spans)
    return next(filter(None, ids), None)


def _question(traced: Traced, calls: _Calls, columns: Columns) -> tuple[Any, list[Message]]:
    """An agent may be given the earlier turns beside the question, or send them unasked."""
    sent = [
        question_in(_own_roles(span, columns) or call.request.messages)
        for span, call in _named(calls, columns.get("input", ""))
        if call.request
    ]
    if "input" in columns and sent:
        return sent[0]
    first = next(iter(traced.agents or traced.calls), None)
    if first and (chat := _own_roles(first, columns)):
        return question_in(chat)
    trial = traced.trial
    asked, history = trial.case.input, trial.case.history
    given = as_value(traced.agents[0].get("input.value")) if traced.agents else None
    if isinstance(given, dict) and (
        given == asked or isinstance(field_of(given, "input", {}), str)
    ):
        rest, earlier = _arguments(given, columns)
        if earlier or given == asked:
            asked, history = rest, before(earlier, lone_text(rest, "input"), trial.output)
    elif chat := chat_in_prompt(asked):
        return question_in(chat)
    # A lone call may have the question inside a template. One of several may be a guardrail's.
    words = as_text(lone_text(asked, "input"))
    seen = [
        earlier
        for text, earlier in sent
        if text == words or (len(sent) == 1 and words in as_text(text))
    ]
    return asked, history or next(filter(None, seen), [])


def _own_roles(span: Span, columns: Columns) -> list[Message]:
    """Return the chat that a span was given, if it takes a log's own roles to read all of it."""
    given = as_value(span.get("input.value"))
    chat = chat_in(given, columns)
    return chat if len(chat) > len(asked_in(given)) and chat[-1].role != "assistant" else []


def _arguments(given: dict[str, Any], columns: Columns) -> tuple[Any, list[Message]]:
    """Take the history out of a function's arguments. It holds answers, so it is no input."""
    if given.keys() == {"args", "kwargs"} and isinstance(given["kwargs"], dict):
        args = given["args"] if isinstance(given["args"], list) else []
        chats = [listed_turns(one, columns) for one in args]
        args = [one for one, chat in zip(args, chats, strict=True) if not chat and one != []]
        kwargs, history = split_history(given["kwargs"], columns)
        history = history or read_chat(next(filter(None, chats), []))
        rest, values = {"args": args, "kwargs": kwargs}, [*args, *kwargs.values()]
    else:
        rest, history = split_history(given, columns)
        values = list(rest.values())
    return values[0] if len(values) == 1 and rest != given else rest, history


def _is_stated(output: Any, agents: list[Span]) -> bool:
    """Tell whether an agent's own span gives this output, and not just its last call."""
    return any(
        as_value(span.get("final_result", "output.value")) == output
        or any(one.content == output for one in messages_of(span, "output"))
        for span in agents
    )


def _named(calls: _Calls, words: str) -> _Calls:
    return [(span, call) for span, call in calls if words in _label(span, call)]


def _label(span: Span, call: Call) -> str:
    return f"{span.name}: {_system(call)}"


def _answers(calls: _Calls) -> dict[tuple[str, str], str]:
    """Return the last reply to each prompt. Words beside a tool call are no answer."""
    answers = {}
    for _, call in calls:
        if call.reply and call.reply.text and not call.reply.tool_calls:
            asked = question_in(call.request.messages)[0] if call.request else None
            answers[_system(call), as_text(asked)] = call.reply.text
    return answers


def _system(call: Call) -> str:
    return " ".join(call.request.system.split()) if call.request else ""
