"""What the `gen_ai` and OpenInference attributes of a span say."""

from collections.abc import Mapping
from typing import Any, Literal

from evalgate.base.values import as_text, as_value
from evalgate.trials.calls import Call, Message, Reply, Request, ToolCall, Usage
from evalgate.trials.importers.otlp_spans import Span
from evalgate.trials.record import Source

Kind = Literal["model", "tool", "retrieval", "agent", "other"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content", "llm"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("retrieval", "retriever"), "retrieval"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent", "chain"), "agent"),
}
_ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_call": "tool_use",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_USAGE = "gen_ai.usage."


def kind_of(span: Span) -> Kind:
    named = span.get("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
    if named is not None:
        return _KINDS.get(str(named).lower(), "other")
    return "tool" if span.get("gen_ai.tool.name") else "model" if span.get(*_MODEL) else "other"


def call_of(span: Span) -> Call:
    sent, answers = messages_of(span, "input"), messages_of(span, "output")
    system = [one.content for one in sent if one.role == "system"]
    if instructions := as_value(span.get("gen_ai.system_instructions")):
        system.insert(0, _content(instructions))
    request = Request([one for one in sent if one.role != "system"], "\n\n".join(system))
    reply = Reply(answers[0].content, tool_calls=answers[0].tool_calls) if answers else None
    reason = as_value(
        span.get("gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason")
    )
    if reply and reason:
        reason = str(reason[0] if isinstance(reason, list) else reason).lower()
        reply.stop_reason = _STOP_REASONS.get(reason, reason)
    return Call(
        id=f"{span.trace}:{span.id}",
        backend=as_text(span.get("gen_ai.provider.name", "gen_ai.system", "llm.provider")),
        model=as_text(span.get(*_MODEL)),
        usage=_usage(span),
        request=request if sent else None,
        reply=reply,
        seconds=span.seconds,
    )


def _usage(span: Span) -> Usage:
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


def messages_of(span: Span, side: Literal["input", "output"]) -> list[Message]:
    if listed := _mappings(as_value(span.get(f"gen_ai.{side}.messages"))):
        return [message for item in listed for message in _messages_of_parts(item)]
    older = "gen_ai.prompt" if side == "input" else "gen_ai.completion"
    flat = _numbered(span.attributes, f"llm.{side}_messages") or _numbered(span.attributes, older)
    return [_flat_message({k.removeprefix("message."): v for k, v in m.items()}) for m in flat]


def _messages_of_parts(item: Mapping[str, Any]) -> list[Message]:
    parts = _mappings(item.get("parts"))
    results = [
        Message("tool", as_text(p.get("response", p.get("result"))), [], as_text(p.get("id")))
        for p in parts
        if p.get("type") == "tool_call_response"
    ]
    calls = [
        ToolCall(
            as_text(part.get("name")), as_value(part.get("arguments")), as_text(part.get("id"))
        )
        for part in parts
        if part.get("type") == "tool_call"
    ]
    text = _content(parts or item.get("content"))
    own = [Message(_ROLES.get(str(item.get("role")), "user"), text, calls)]
    return results + (own if text or calls or not results else [])


def _flat_message(fields: dict[str, Any]) -> Message:
    calls = [
        ToolCall(
            as_text(call.get("name", call.get("tool_call.function.name"))),
            as_value(call.get("arguments", call.get("tool_call.function.arguments"))),
            as_text(call.get("id", call.get("tool_call.id"))),
        )
        for call in _numbered(fields, "tool_calls")
    ]
    pieces = (as_text(part.get("message_content.text")) for part in _numbered(fields, "contents"))
    text = as_text(fields.get("content")) or "\n".join(filter(None, pieces))
    role = _ROLES.get(str(fields.get("role")), "user")
    return Message(role, text, calls, as_text(fields.get("tool_call_id")))


def tool_call_of(span: Span) -> ToolCall:
    adk = "gcp.vertex.agent."
    result = span.get("gen_ai.tool.call.result", "output.value", f"{adk}tool_response")
    return ToolCall(
        as_text(span.get("gen_ai.tool.name", "tool.name")) or span.name,
        as_value(span.get("gen_ai.tool.call.arguments", "input.value", f"{adk}tool_call_args")),
        as_text(span.get("gen_ai.tool.call.id", "tool_call.id", "tool.id")),
        span.error if result is None else as_text(result),
        is_error=span.error is not None,
        seconds=span.seconds,
    )


def sources_of(span: Span) -> list[Source]:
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
