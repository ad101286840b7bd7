"""A request in the shape of OpenAI's Responses API."""

from evalgate.models.bodies.openai_chat import call_of, format_of, function_of
from evalgate.models.bodies.shared import PDF, Json, as_url, pdf_fields, system_text
from evalgate.models.model import Model
from evalgate.models.prices import MAX_SEARCHES
from evalgate.models.support import searches_web
from evalgate.trials.calls import Attachment, Message, Request, ToolSpec


def body_of(model: Model, request: Request, *, enforce_schema: bool = True) -> Json:
    """Return the body. Every turn is sent again, so nothing is stored at the provider."""
    body: Json = {
        "model": model.id,
        "input": [item for message in request.messages for item in _items(message)],
        "max_output_tokens": model.max_tokens(request),
        "store": False,
    }
    if system := system_text(request, with_schema=True):
        body["instructions"] = system
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    if searches_web(request):
        body["max_tool_calls"] = MAX_SEARCHES
    body |= request.params
    if request.effort:
        body["reasoning"] = {"effort": request.effort, **body.get("reasoning", {})}
    # On other servers, a forced format leaves no way to call a tool.
    if request.schema and enforce_schema and (model.is_openais_own or not request.tools):
        wanted = {"type": "json_schema", "strict": False} | format_of(model, request.schema)
        body["text"] = {"format": wanted, **body.get("text", {})}
    return body


def _tool(tool: ToolSpec) -> Json:
    if tool.schema is None:
        return {"type": "web_search"}
    # Strict is the default here, and would make every optional argument required.
    return {"type": "function", **function_of(tool), "strict": False}


def _items(message: Message) -> list[Json]:
    if message.role == "system":
        return []
    if message.role == "tool":
        result = {"call_id": message.tool_call_id, "output": message.content}
        return [{"type": "function_call_output", **result}]
    if isinstance(message.blocks, list):  # with the reasoning that led to its tool calls
        return message.blocks
    said: Json = {"role": message.role, "content": message.content}
    if message.attachments:
        words = [{"type": "input_text", "text": message.content}] if message.content else []
        said["content"] = [*map(_file, message.attachments), *words]
    calls = [{"type": "function_call", "call_id": c.id, **call_of(c)} for c in message.tool_calls]
    return [said, *calls] if said["content"] or not calls else calls


def _file(attachment: Attachment) -> Json:
    if attachment.media_type != PDF:
        return {"type": "input_image", "image_url": as_url(attachment), "detail": "auto"}
    source = pdf_fields(attachment) if attachment.path else {"file_url": attachment.url}
    return {"type": "input_file", **source}
