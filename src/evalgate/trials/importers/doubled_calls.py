"""Finds the model calls that a framework and the SDK beneath it both recorded."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from evalgate.base.values import as_text
from evalgate.trials.importers.otlp_attributes import call_of, kind_of, messages_of, usage_of
from evalgate.trials.importers.otlp_spans import Span
from evalgate.trials.importers.payloads import question_in

_CLOCK_SLACK = 0.002  # seconds: some libraries round their times
_SPANS_HELD = 1000  # two of an exporter's batches


def joined_traces(traces: Iterable[list[Span]]) -> Iterator[list[Span]]:
    """Yield the traces, with those joined that hold the same call and lie near one another.

    An SDK's span starts a trace of its own where the framework's context does not reach it.
    """
    held: OrderedDict[str, list[Span]] = OrderedDict()  # by trace
    unpaired: defaultdict[object, dict[str, list[Span]]] = defaultdict(dict)  # by mark and library
    size = 0
    for spans in traces:
        size += len(spans)
        held.setdefault(trace := spans[0].trace, []).extend(spans)
        for call in _lone_calls(spans):
            if not (mark := _mark(call)):
                continue
            alike = unpaired[mark]
            others = (one for scope in alike if scope != call.scope for one in alike[scope])
            twin = next(
                (one for one in others if one.trace in held and _are_twins(one, call)), None
            )
            if not twin:
                alike.setdefault(call.scope, []).append(call)
                continue
            alike[twin.scope].remove(twin)
            for span in held.pop(twin.trace) if twin.trace != trace else ():
                span.trace = trace
                held[trace].append(span)
        if size > 2 * _SPANS_HELD:
            while size > _SPANS_HELD:
                size -= len(oldest := held.popitem(last=False)[1])
                yield oldest
            for mark, alike in list(unpaired.items()):
                for calls in alike.values():
                    calls[:] = [one for one in calls if one.trace in held]
                if not any(alike.values()):
                    del unpaired[mark]
    yield from held.values()


def _mark(call: Span) -> object:
    """Return what two spans of one call have in common, if anything is known."""
    return usage_of(call).output_tokens or as_text(call.get("gen_ai.response.id"))


def _lone_calls(spans: list[Span]) -> list[Span]:
    """Return the calls that may have a twin elsewhere: none, if two libraries share this trace."""
    calls = [span for span in spans if kind_of(span) == "model"]
    if len({span.scope for span in calls}) > 1:
        return []
    parents = {span.parent for span in calls}
    return [span for span in calls if span.id not in parents]


def _are_twins(one: Span, other: Span) -> bool:
    """Nothing else links two traces, so the reply's id or both counts of tokens must be known."""
    if one.start > other.start:
        one, other = other, one
    if other.start >= one.start + one.seconds or not _is_same_call(one, other):
        return False
    first, second = usage_of(one), usage_of(other)
    counts = (first.input_tokens, first.output_tokens), (second.input_tokens, second.output_tokens)
    ids = one.get("gen_ai.response.id"), other.get("gen_ai.response.id")
    sent = [[question_in(messages_of(span, "input"))[0]] for span in (one, other)]
    return all(ids) or (all(counts[0]) and counts[0] == counts[1] and agree(*sent))


def nest_doubled_calls(spans: list[Span]) -> None:
    """Put a call's span below another library's span of the same call, where it is not yet."""
    parents = {span.parent for span in spans}
    alike: defaultdict[object, list[Span]] = defaultdict(list)
    for span in spans if len({(one.scope, one.name) for one in spans}) > 1 else ():
        if span.id in parents or not (mark := _mark(span)):
            continue
        outer = next((other for other in alike[mark] if _is_same_call(other, span)), None)
        if outer:
            alike[mark].remove(outer)
            span.parent = outer.id
        else:
            alike[mark].append(span)


def _is_same_call(outer: Span, inner: Span) -> bool:
    if (outer.scope, outer.name) == (inner.scope, inner.name):
        return False  # one library records a call once, so these were made side by side
    end = outer.start + outer.seconds
    if inner.start >= end or inner.start + inner.seconds > end + _CLOCK_SLACK:
        return False
    return agree(_facts(outer), _facts(inner))


def _facts(span: Span) -> list[Any]:
    call = call_of(span)
    reply = call.reply and call.reply.text
    return [span.get("gen_ai.response.id"), call.usage.input_tokens, reply]


def agree(first: list[Any], second: list[Any]) -> bool:
    """Tell whether two lists of facts are equal wherever both know one."""
    return all(
        one == other or not (one and other) for one, other in zip(first, second, strict=True)
    )
