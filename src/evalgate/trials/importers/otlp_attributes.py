"""What the `gen_ai` and OpenInference attributes of a span say."""

from collections.abc import Mapping
from typing import Any, Literal

from evalgate.base.values import as_text, as_value
from evalgate.trials.calls import Call, Message, Reply, Request, Source, ToolCall, Usage
from evalgate.trials.chats import ROLES, is_message, read_chat
from evalgate.trials.importers.otlp_spans import Span
from evalgate.trials.importers.payloads import asked_in, replied_in

Kind = Literal["model", "tool", "retrieval", "agent", "other"]
Side = Literal["input", "output"]
OLDER_NAMES: dict[Side, str] = {"input": "gen_ai.prompt", "output": "gen_ai.completion"}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content", "llm"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("retrieval", "retriever"), "retrieval"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent", "chain"), "agent"),
}
_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_call": "tool_use",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_FINISHED = (
    *("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason"),
    *("llm.finish_reason", "anthropic.message.stop_reason"),
)
_ADK = "gcp.vertex.agent."
_USAGE = "gen_ai.usage."


def kind_of(span: Span) -> Kind:
    """Say what a span recorded: by its own word, or else by the attributes that it has."""
    if span.get("gen_ai.tool.name", "tool.name") == "(merged tools)":  # ADK's, for calls at once
        return "other"
    named = span.get("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
    if named is not None:
        return _KINDS.get(str(named).lower(), "other")
    if span.name.startswith(("invoke_agent ", "execute_tool ")):
        return _KINDS[span.name.partition(" ")[0]]
    return "tool" if span.get("gen_ai.tool.name") else "model" if span.get(*_MODEL) else "other"


def call_of(span: Span) -> Call:
    """Read a model's span. What it does not hold, such as the request, is None."""
    sent, answers = messages_of(span, "input"), messages_of(span, "output")
    system = [one.content for one in sent if one.role == "system"]
    if instructions := as_value(span.get("gen_ai.system_instructions")):
        system.insert(0, _content(instructions))
    request = Request([one for one in sent if one.role != "system"], "\n\n".join(system))
    reply = None
    if answers:  # reasoning, each tool call and the answer may all be messages of their own
        text = next((one.content for one in answers if one.content), "")
        reply = Reply(text, tool_calls=[call for one in answers for call in one.tool_calls])
    reason = as_value(span.get(*_FINISHED))
    if reply and reason:
        reason = str(reason[0] if isinstance(reason, list) else reason).lower()
        reply.stop_reason = _STOP_REASONS.get(reason, reason)
    if reply and reply.tool_calls and reply.stop_reason == "end_turn":  # as Gemini ends any turn
        reply.stop_reason = "tool_use"
    return Call(
        id=f"{span.trace}:{span.id}",
        backend=as_text(span.get("gen_ai.provider.name", "gen_ai.system", "llm.provider")),
        model=as_text(span.get(*_MODEL)),
        usage=usage_of(span),
        request=request if sent else None,
        reply=reply,
        seconds=span.seconds,
    )


def usage_of(span: Span) -> Usage:
    """Read the tokens and cost of a model's span. What it does not give is unknown."""

    def count(gen_ai: str, open_inference: str) -> int | None:
        value = span.get(
            *(_USAGE + name for name in gen_ai.split()), f"llm.token_count.{open_inference}"
        )
        text = str(value).removesuffix(".0")
        return int(text) if text.isdecimal() else None

    written = "cache_write.input_tokens cache_creation.input_tokens cache_creation_input_tokens"
    cost = span.get("gen_ai.usage.cost", "llm.cost.total", "operation.cost")
    return Usage(
        count("input_tokens prompt_tokens", "prompt"),
        count("output_tokens completion_tokens", "completion"),
        count("cache_read.input_tokens cache_read_input_tokens", "prompt_details.cache_read") or 0,
        count(written, "prompt_details.cache_write") or 0,
        float(cost) if isinstance(cost, int | float) else None,
    )


def messages_of(span: Span, side: Side) -> list[Message]:
    """Return the messages that went in or came out, from the first attribute that has any."""
    if listed := _mappings(as_value(span.get(f"gen_ai.{side}.messages"))):
        return read_chat({"role": "user", **item} for item in listed)
    older = OLDER_NAMES[side]
    flat = _numbered(span.attributes, f"llm.{side}_messages") or _numbered(span.attributes, older)
    found = [_flat_message({k.removeprefix("message."): v for k, v in m.items()}) for m in flat]
    if any(message.content or message.tool_calls for message in found):
        return found
    if side == "input":
        sent = span.get("input.value", f"{_ADK}llm_request", "ai.prompt.messages", older)
        return asked_in(as_value(sent))
    if text := span.get("ai.response.text"):  # Vercel's AI SDK
        return [Message("assistant", as_text(text))]
    return replied_in(as_value(span.get("output.value", f"{_ADK}llm_response", older)))


def _flat_message(fields: dict[str, Any]) -> Message:
    calls = [
        ToolCall(
            as_text(call.get("name", call.get("tool_call.function.name"))),
            as_value(call.get("arguments", call.get("tool_call.function.arguments"))),
            as_text(call.get("id", call.get("tool_call.id"))),
        )
        for call in _numbered(fields, "tool_calls")
    ]
    parts = (
        p for p in _numbered(fields, "contents") if p.get("message_content.type") != "reasoning"
    )
    pieces = (as_text(part.get("message_content.text")) for part in parts)
    text = as_text(fields.get("content")) or "\n".join(filter(None, pieces))
    role = ROLES.get(str(fields.get("role")), "user")
    return Message(role, text, calls, as_text(fields.get("tool_call_id")))


def tool_call_of(span: Span) -> ToolCall:
    """Read a tool's span."""
    result = span.get("gen_ai.tool.call.result", "output.value", f"{_ADK}tool_response")
    arguments = span.get("gen_ai.tool.call.arguments", "input.value", f"{_ADK}tool_call_args")
    if arguments == result == span.get(f"{_ADK}tool_response") == "{}":  # content is not recorded
        arguments = result = None
    if is_message(wrapped := as_value(result)):
        result = "".join(message.content for message in read_chat([wrapped]))
    return ToolCall(
        as_text(span.get("gen_ai.tool.name", "tool.name"))
        or span.name.removeprefix("execute_tool "),
        as_value(arguments),
        as_text(span.get("gen_ai.tool.call.id", "tool_call.id", "tool.id")),
        span.error if result is None else as_text(result),
        is_error=span.error is not None,
        seconds=span.seconds,
    )


def sources_of(span: Span) -> list[Source]:
    """Read the passages of a retriever's span."""
    documents = _mappings(as_value(span.get("gen_ai.retrieval.documents"))) or [
        {key.removeprefix("document."): value for key, value in document.items()}
        for document in _numbered(span.attributes, "retrieval.documents")
    ]
    sources = []
    for document in documents:
        metadata = as_value(document.get("metadata"))
        name = metadata.get("source") if isinstance(metadata, dict) else None
        score, identifier = document.get("score"), as_text(document.get("id"))
        score = float(score) if isinstance(score, int | float) else 0.0
        text = as_text(document.get("content"))
        sources.append(Source(as_text(name) or identifier or span.name, text, score, identifier))
    return sources


def _content(parts: Any) -> str:
    if not isinstance(parts, list):
        return as_text(parts)
    texts = (part for part in _mappings(parts) if part.get("type") == "text")
    return "\n".join(as_text(part.get("content", part.get("text"))) for part in texts)


def _mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _numbered(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Gather `PREFIX.0.key`, `PREFIX.1.key` and so on into a list of mappings."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            number, _, rest = key[len(prefix) + 1 :].partition(".")
            if number.isdecimal():
                items.setdefault(int(number), {})[rest] = value
    return [items[number] for number in sorted(items)]
