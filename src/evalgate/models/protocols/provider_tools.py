"""The tools that a provider ran itself during a reply, and the passages that the reply cites."""

from collections.abc import Iterator
from typing import Any

from evalgate.base.values import as_text, as_value
from evalgate.trials.calls import Source, ToolCall

_WEB = "web"
# Where replies and messages nest their parts. A tool's arguments and results are never entered.
_NESTED = ("content", "output", "choices", "message", "candidates", "annotations", "citations")


def provider_work(value: Any) -> tuple[list[ToolCall], list[Source]]:
    """Find both in a reply or a list of messages, in any protocol. Never raises.

    A source has no text where the provider gives only its address.
    """
    found = list(_found_in(value))
    calls = [one for one in found if isinstance(one, ToolCall)]
    sources = {(one.source, one.text): one for one in found if isinstance(one, Source)}
    if not calls and any(source.id == _WEB for source in sources.values()):
        calls = [ToolCall("web_search")]  # chat completions show a search only by its citations
    return calls, [Source(source.source, source.text) for source in sources.values()]


def _found_in(value: Any) -> Iterator[ToolCall | Source]:
    match value:
        case list():
            for item in value:
                yield from _found_in(item)
        case {"type": "server_tool_use" | "mcp_tool_use" | "server_tool_call", "name": str(name)}:
            yield ToolCall(name, value.get("input") or value.get("args"), as_text(value.get("id")))
        case {"type": str(kind)} if kind.endswith("_call") and _has_no_caller(value):
            name = as_text(value.get("name")) or kind.removesuffix("_call")
            arguments = value.get("action") or as_value(value.get("arguments"))
            result = as_text(value["output"]) if value.get("output") else None
            yield ToolCall(name, arguments, as_text(value.get("id")), result)
            for hit in _mappings(value.get("results")):
                yield Source(as_text(hit.get("filename")), as_text(hit.get("text")))
        case {"cited_text": str(text)}:
            yield Source(as_text(value.get("url") or value.get("document_title")), text)
        case {"type": "url_citation"}:
            for cited in _mappings([value.get("url_citation") or value]):
                yield Source(as_text(cited.get("url")), as_text(cited.get("content")), id=_WEB)
        case {"groundingMetadata": dict(grounding)}:
            for query in grounding.get("webSearchQueries") or ():
                yield ToolCall("web_search", {"query": query})
            for chunk in _mappings(grounding.get("groundingChunks")):
                for cited in _mappings(list(chunk.values())):
                    yield Source(as_text(cited.get("uri")), as_text(cited.get("text")))
        case dict() if not as_text(value.get("type")).endswith(("_result", "_output")):
            for key in _NESTED:
                yield from _found_in(value.get(key))


def _has_no_caller(item: dict[str, Any]) -> bool:
    """A call that the client must answer has a `call_id`, or is LangChain's `tool_call`."""
    asked = ("function_call", "tool_call", "invalid_tool_call")
    return not item.get("call_id") and item["type"] not in asked


def _mappings(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
