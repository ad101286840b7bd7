"""A request in the shape of OpenAI's chat completions."""

from evalgate.base.values import as_text
from evalgate.models.bodies.schemas import strict_for_openai, tool_schema
from evalgate.models.bodies.shared import PDF, Json, as_url, pdf_fields, system_text
from evalgate.models.model import Model
from evalgate.trials.calls import Attachment, Message, Request, ToolCall, ToolSpec


def body_of(model: Model, request: Request, *, enforce_schema: bool = True) -> Json:
    """Return the body. A schema is always in the system prompt too."""
    messages = [_turn(message) for message in request.messages if message.role != "system"]
    if system := system_text(request, with_schema=True):
        messages.insert(0, {"role": "system", "content": system})
    body: Json = {"model": model.id, "messages": messages}
    body[model.max_tokens_field] = model.max_tokens(request)
    if request.effort:
        body["reasoning_effort"] = request.effort
    if request.stop:
        body["stop"] = request.stop
    if request.tools:
        body["tools"] = [{"type": "function", "function": function_of(t)} for t in request.tools]
    elif request.schema and enforce_schema:  # on local servers, a format leaves no way to a tool
        named = format_of(model, request.schema)
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return body | request.params


def function_of(tool: ToolSpec) -> Json:
    """Return a tool in the fields that both of OpenAI's protocols use."""
    schema = tool_schema(tool.schema)
    return {"name": tool.name, "description": tool.description, "parameters": schema}


def format_of(model: Model, schema: Json) -> Json:
    """Return an output schema in the fields that both of OpenAI's protocols use."""
    strict = strict_for_openai(schema) if model.is_openais_own else None
    return {"name": "output", "schema": strict or schema} | ({"strict": True} if strict else {})


def call_of(call: ToolCall) -> Json:
    """Return a tool call in the fields that both of OpenAI's protocols use."""
    return {"name": call.name, "arguments": as_text(call.arguments or {})}


def _turn(message: Message) -> Json:
    signed = message.blocks if isinstance(message.blocks, dict) else {}
    turn: Json = {"role": message.role, "content": message.content, **signed}
    if message.attachments:
        words = [{"type": "text", "text": message.content}] if message.content else []
        turn["content"] = [*map(_file, message.attachments), *words]
    if message.role == "tool":
        turn["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        signatures = signed.get("tool_calls") or [{}] * len(message.tool_calls)
        turn["tool_calls"] = [
            {"id": call.id, "type": "function", "function": call_of(call), **signature}
            for call, signature in zip(message.tool_calls, signatures, strict=True)
        ]
    return turn


def _file(attachment: Attachment) -> Json:
    if attachment.media_type == PDF:
        return {"type": "file", "file": pdf_fields(attachment)}
    return {"type": "image_url", "image_url": {"url": as_url(attachment)}}
