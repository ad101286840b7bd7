"""OTLP traces as trials: one for each trace of an LLM system. Nothing in them was checked."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.values import as_text, as_value, digest, pluralize
from evalgate.trials.calls import Call, ToolCall
from evalgate.trials.importers import imported_run
from evalgate.trials.importers.otlp_attributes import (
    Kind,
    call_of,
    kind_of,
    messages_of,
    sources_of,
    tool_call_of,
)
from evalgate.trials.importers.otlp_spans import Span, traces_of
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


def otlp_trials(lines: Lines) -> Iterator[Trial]:
    found = others = 0
    for spans in traces_of(lines):
        tree = _Tree(spans)
        if tree.outermost:
            found += 1
            yield _trial(tree)
        else:
            others += 1
    if others and not found:
        problem = "no span has gen_ai or OpenInference attributes."
        raise UsageError(f"{problem} Export traces of an instrumented LLM system.", lines.name)
    if others:
        lines.note(f"{lines.name}: left out {pluralize(others, 'trace')} with no LLM spans.")


class _Tree:
    def __init__(self, spans: list[Span]) -> None:
        # By id, because an exporter that retries sends spans twice.
        self.by_id = {span.id: span for span in sorted(spans, key=lambda span: span.start)}
        self.kinds = {span.id: kind_of(span) for span in self.by_id.values()}
        self.depths: dict[str, int] = {}
        wrappers = set()
        for span in self.of_kind("model", "tool", "retrieval", "agent"):
            above = self._known_above(span)
            self.depths[span.id] = len(above)
            if above and self.kinds[span.id] == self.kinds[above[0].id] == "model":
                wrappers.add(above[0].id)
        # A framework and the SDK beneath it each record the same call. The innermost counts.
        self.calls = [span for span in self.of_kind("model") if span.id not in wrappers]
        self.outermost = [
            self.by_id[key] for key in sorted(self.depths, key=self.depths.__getitem__)
        ]
        self.tops = [span for span in self.outermost if not self.depths[span.id]]
        self.roots = [span for span in self.by_id.values() if span.parent not in self.by_id]

    def of_kind(self, *kinds: Kind) -> list[Span]:
        return [span for span in self.by_id.values() if self.kinds[span.id] in kinds]

    def _known_above(self, span: Span) -> list[Span]:
        above: dict[str, Span] = {}
        while span.parent in self.by_id and span.parent not in above:
            span = above[span.parent] = self.by_id[span.parent]
        return [span for span in above.values() if self.kinds[span.id] != "other"]


def _trial(tree: _Tree) -> Trial:
    spans = list(tree.by_id.values())
    began, top = spans[0].start, tree.outermost[0]
    seconds = max(span.start + span.seconds for span in spans) - began
    calls = [call_of(span) for span in tree.calls]
    asked, output = _input(tree, calls), _output(tree, calls)
    status, fault = _outcome(tree)
    attempt = Attempt(
        output,
        calls,
        _tool_calls(tree, calls),
        [source for span in tree.of_kind("retrieval") for source in sources_of(span)],
        fault=fault,
        seconds=seconds,
    )
    names = (span.get("gen_ai.workflow.name", "gen_ai.agent.name") for span in tree.outermost)
    service = "" if top.service.startswith("unknown_service") else top.service
    fingerprint = top.trace if asked is None else digest(asked)
    return Trial(
        FORMAT,
        imported_run(datetime.fromtimestamp(began, UTC), top.trace),
        as_text(next(filter(None, names), None)) or service or top.name,
        "default",
        CaseRecord(fingerprint[:12], fingerprint, asked, ad_hoc=True),
        0,
        status,
        _SYSTEM,
        output,
        fault,
        steps=[StepRecord("agent", status, [attempt], seconds=seconds)],
        started=began,
        seconds=seconds,
    )


def _input(tree: _Tree, calls: list[Call]) -> Any:
    """What the outermost agent was given, or else the user's last words to the first call."""
    for span in tree.outermost:
        if tree.kinds[span.id] == "agent":
            if said := [one for one in messages_of(span, "input") if one.role == "user"]:
                return said[-1].content
            if (value := span.get("input.value")) is not None:
                return as_value(value)
    for call in calls:
        if call.request and (said := [m for m in call.request.messages if m.role == "user"]):
            return said[-1].content
    return as_value(tree.outermost[0].get("input.value"))


def _output(tree: _Tree, calls: list[Call]) -> Any:
    """What the outermost agent returned, or else the last reply."""
    reply = calls[-1].reply.text if calls and calls[-1].reply else None
    span = tree.tops[-1] if tree.tops else tree.outermost[0]
    if tree.kinds[span.id] != "agent" and reply is not None:
        return reply
    if said := messages_of(span, "output"):
        return said[-1].content
    value = as_value(span.get("output.value"))
    # A chain returns its whole state, with the answer somewhere in it.
    is_state = reply and isinstance(value, dict) and reply in value.values()
    return reply if value is None or is_state else value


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
    tools = [tool_call_of(span) for span in tree.of_kind("tool")]
    tools = tools or [ToolCall(tool.name, tool.arguments, tool.id) for tool in asked]
    for tool in tools:
        tool.arguments = arguments.get(tool.id, tool.arguments)
        tool.result = results.get(tool.id, tool.result)
    return tools
