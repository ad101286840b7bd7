"""Spans as trials: one for each trace of an LLM system. Nothing in them was checked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from evalgate.base.errors import UsageError
from evalgate.base.values import as_text, as_value, digest, pluralize
from evalgate.trials.calls import Call, Message, ToolCall, Usage
from evalgate.trials.importers import imported_run
from evalgate.trials.importers.doubled_calls import agree, joined_traces, nest_doubled_calls
from evalgate.trials.importers.log_fields import Columns
from evalgate.trials.importers.otlp_attributes import (
    OLDER_NAMES,
    Kind,
    call_of,
    kind_of,
    messages_of,
    sources_of,
    tool_call_of,
)
from evalgate.trials.importers.otlp_spans import Span
from evalgate.trials.importers.payloads import asked_in, question_in, replied_in
from evalgate.trials.importers.sessions import joined_sessions
from evalgate.trials.importers.traced_chats import Traced, traced_chats
from evalgate.trials.lines import Lines
from evalgate.trials.record import (
    FORMAT,
    Attempt,
    CaseRecord,
    Fault,
    Status,
    StepRecord,
    SystemRecord,
    Trial,
)

_SYSTEM = SystemRecord("otlp", opaque=True)


def span_trials(
    traces: Iterable[list[Span]], lines: Lines, log_columns: Columns | None
) -> Iterator[Trial]:
    """Yield a trial for each trace with LLM spans, and note what was left out or lacks text.

    With `log_columns`, which may be empty, they are read as a log: a trial for each chat.
    """
    traced = _traced(traces, lines, is_log=log_columns is not None)
    if log_columns is None:
        return (one.trial for one in traced)
    return joined_sessions(traced_chats(traced, lines, log_columns))


def _traced(traces: Iterable[list[Span]], lines: Lines, *, is_log: bool) -> Iterator[Traced]:
    found = others = silent = partial = 0
    for spans in joined_traces(traces):
        tree = _Tree(spans)
        if tree.outermost:
            found += 1
            trial = _trial(tree)
            silent += trial.case.input is None and trial.output is None
            partial += tree.lacks_calls
            agents = [span for span in tree.tops if tree.kinds[span.id] == "agent"]
            yield Traced(trial, spans, tree.calls, agents)
        else:
            others += 1
    if others and not found:
        problem = "no span has gen_ai or OpenInference attributes."
        raise UsageError(f"{problem} Export traces of an instrumented LLM system.", lines.name)
    if others:
        lines.note(f"{lines.name}: left out {pluralize(others, 'trace')} with no LLM spans.")
    if silent:
        problem = f"no input or output text in {pluralize(silent, 'trace')}."
        lines.note(f"{lines.name}: {problem} Have the instrumentation record message content.")
    if partial and not is_log:
        lines.note(
            f"{lines.name}: no model's span, or not every listed observation, for "
            f"{pluralize(partial, 'trace')}. Cost, tokens and tool calls may be unknown: to check "
            "them, export all the spans into the same file."
        )


class _Tree:
    def __init__(self, spans: list[Span]) -> None:
        # By id, because an exporter that retries sends spans twice.
        self.by_id = {span.id: span for span in sorted(spans, key=lambda span: span.start)}
        self.kinds = {span.id: kind_of(span) for span in self.by_id.values()}
        nest_doubled_calls(self.of_kind("model"))
        self.depths: dict[str, int] = {}
        wrapped: defaultdict[str, list[Span]] = defaultdict(list)
        for span in self.of_kind("model", "tool", "retrieval", "agent"):
            above = self._known_above(span)
            self.depths[span.id] = len(above)
            if above and self._repeats(span, above[0]):
                wrapped[above[0].id].append(span)
        self.outermost = [
            self.by_id[key] for key in sorted(self.depths, key=self.depths.__getitem__)
        ]
        # A framework and the SDK beneath it each record the same call. The innermost counts, and
        # takes what it lacks from a wrapper that holds no other.
        for span in self.outermost:
            if len(inner := wrapped.get(span.id, [])) == 1:
                inner[0].attributes = _filled(inner[0], span)
        self.calls = [span for span in self.of_kind("model") if span.id not in wrapped]
        self.tools = [span for span in self.of_kind("tool") if span.id not in wrapped]
        self.tops = [span for span in self.outermost if not self.depths[span.id]]
        self.roots = [span for span in self.by_id.values() if span.parent not in self.by_id]
        self.lacks_spans = any(key not in self.by_id for span in spans for key in span.listed)
        self.lacks_calls = self.lacks_spans or not self.calls

    def of_kind(self, *kinds: Kind) -> list[Span]:
        return [span for span in self.by_id.values() if self.kinds[span.id] in kinds]

    def _repeats(self, span: Span, above: Span) -> bool:
        """A tool's call is recorded twice too: by MCP's client, and by its server."""
        kind = self.kinds[span.id]
        if kind != self.kinds[above.id] or kind != "tool":
            return kind == self.kinds[above.id] == "model"
        inner, outer = tool_call_of(span), tool_call_of(above)
        return inner.name == outer.name and agree([inner.arguments], [outer.arguments])

    def _known_above(self, span: Span) -> list[Span]:
        above: dict[str, Span] = {}
        while span.parent in self.by_id and span.parent not in above:
            span = above[span.parent] = self.by_id[span.parent]
        return [span for span in above.values() if self.kinds[span.id] != "other"]


def _filled(inner: Span, wrapper: Span) -> dict[str, Any]:
    """Messages are numbered attributes, so each side comes whole from one span or the other."""
    taken = wrapper.attributes
    for side, older in OLDER_NAMES.items():
        if messages_of(inner, side):
            own = (f"gen_ai.{side}.", f"llm.{side}_messages.", older, f"{side}.")
            taken = {key: value for key, value in taken.items() if not key.startswith(own)}
    return taken | inner.attributes


def _trial(tree: _Tree) -> Trial:
    spans = list(tree.by_id.values())
    began, top = spans[0].start, tree.outermost[0]
    seconds = max(span.start + span.seconds for span in spans) - began
    calls = [call_of(span) for span in tree.calls]
    (asked, history), output = _input(tree), _output(tree, calls)
    status, fault = _outcome(tree)
    attempt = Attempt(
        output,
        calls,
        _tool_calls(tree, calls),
        [source for span in tree.of_kind("retrieval") for source in sources_of(span)],
        fault=fault,
        seconds=seconds,
        bare=not _shows_tools(tree, calls),
    )
    if tree.lacks_calls:  # it stands for any number of calls, so that no sum comes out too low
        attempt.calls = [*calls, Call(f"{top.trace}:unseen", "unseen", "missing spans", Usage())]
    names = (span.get("gen_ai.workflow.name", "gen_ai.agent.name") for span in tree.outermost)
    service = "" if top.service.startswith("unknown_service") else top.service
    fingerprint = top.trace if asked is None else digest(asked)
    return Trial(
        FORMAT,
        imported_run(datetime.fromtimestamp(began, UTC), top.trace),
        as_text(next(filter(None, names), None)) or service or top.name,
        "default",
        CaseRecord(fingerprint[:12], fingerprint, asked, ad_hoc=True, history=history),
        0,
        status,
        _SYSTEM,
        output,
        fault,
        steps=[StepRecord("agent", status, [attempt], seconds=seconds)],
        started=began,
        seconds=seconds,
    )


def _shows_tools(tree: _Tree, calls: list[Call]) -> bool:
    """With no tool's span, only the model's replies can show that none was called."""
    replies = [call.reply or span.error for span, call in zip(tree.calls, calls, strict=True)]
    return not tree.lacks_spans and bool(tree.tools or (replies and all(replies)))


def _input(tree: _Tree) -> tuple[Any, list[Message]]:
    """What the outermost agent was given, or else the first call; and what was said before."""
    agents = [span for span in tree.outermost if tree.kinds[span.id] == "agent"]
    for span in (*agents, *tree.calls):
        value = as_value(span.get("input.value"))
        # A chain's own list of messages may hold only the first of those in its value.
        asked, history = question_in(asked_in(value, files=True) or messages_of(span, "input"))
        if asked is not None:
            # An agent that remembers is given only the new question. Its model gets the rest.
            sent = question_in(messages_of(tree.calls[0], "input")) if tree.calls else (None, [])
            return asked, history or (sent[1] if sent[0] == asked else [])
        if value not in (None, "", {}, []) and not asked_in(value):
            return value, []
    return as_value(tree.outermost[0].get("input.value")), []


def _output(tree: _Tree, calls: list[Call]) -> Any:
    """What the outermost agent returned, or else the last reply."""
    reply = calls[-1].reply.text if calls and calls[-1].reply else None
    agents = [span for span in tree.tops if tree.kinds[span.id] == "agent"]
    span = (agents or tree.tops or tree.outermost[:1])[-1]
    if tree.kinds[span.id] != "agent" and reply is not None:
        return reply
    value = as_value(span.get("final_result", "output.value"))
    if said := [one.content for one in messages_of(span, "output") if one.content]:
        return said[-1]
    # A chain returns its whole state, with the answer somewhere in it.
    is_state = reply and isinstance(value, dict) and reply in value.values()
    return reply if value is None or is_state or replied_in(value) else value


def _outcome(tree: _Tree) -> tuple[Status, Fault | None]:
    if tree.calls and (message := tree.calls[-1].error):
        return "error", Fault("provider", message)
    for span in (*tree.tops, *tree.roots):
        if span.error and (tree.kinds[span.id] == "agent" or span in tree.roots):
            return "failed", Fault("crash", span.error)
    return "passed", None


def _tool_calls(tree: _Tree, calls: list[Call]) -> list[ToolCall]:
    """Tools' own spans where there are any, filled in from the messages; else the messages'."""
    asked = [tool for call in calls if call.reply for tool in call.reply.tool_calls]
    arguments = {tool.id: tool.arguments for tool in asked if tool.id}
    results = {
        message.tool_call_id: message.content
        for call in calls
        for message in (call.request.messages if call.request else ())
        if message.tool_call_id
    }
    tools = [tool_call_of(span) for span in tree.tools]
    tools = tools or [ToolCall(tool.name, tool.arguments, tool.id) for tool in asked]
    unclaimed = [call for call in asked if call.id not in {tool.id for tool in tools if tool.id}]
    for tool in tools:
        namesake = next((call for call in unclaimed if call.name == tool.name), None)
        if namesake and tool.id not in arguments:  # its span names no call of the model's
            unclaimed.remove(namesake)
            tool.id = tool.id or namesake.id
            if not (tool.arguments and isinstance(tool.arguments, dict)):  # or only one of them
                tool.arguments = namesake.arguments
        else:
            tool.arguments = arguments.get(tool.id, tool.arguments)
        tool.result = results.get(tool.id, tool.result)
    if len(tools) >= len(asked):
        return tools
    # A handoff has no span. The model went on after it, unlike after a call that was never run.
    timed = [(span.start, tool) for span, tool in zip(tree.tools, tools, strict=True)]
    for span, call in zip(tree.calls[:-1], calls, strict=False):
        for one in call.reply.tool_calls if call.reply else ():
            if any(one is other for other in unclaimed):
                timed.append((span.start, replace(one, result=results.get(one.id))))
    return [tool for _, tool in sorted(timed, key=itemgetter(0))]
