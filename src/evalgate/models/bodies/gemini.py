"""A request in the shape of Gemini's generateContent."""

from evalgate.models.bodies.schemas import tool_schema
from evalgate.models.bodies.shared import Json, as_base64, never_blank, system_text
from evalgate.models.model import Model
from evalgate.models.protocols.gemini import camel_case
from evalgate.trials.calls import Attachment, Message, Request

# Every other key of `params`, such as temperature, belongs in the generation config.
_TOP_LEVEL = ("safetySettings", "toolConfig", "cachedContent", "labels", "serviceTier")
_THINKING_BUDGETS = {"adaptive": -1, "disabled": 0}


def body_of(model: Model, request: Request, *, enforce_schema: bool = True) -> Json:
    """Return the body. The URL names the model."""
    config: Json = {"maxOutputTokens": model.max_tokens(request)}
    body: Json = {"contents": _turns(request.messages), "generationConfig": config}
    if request.stop:
        config["stopSequences"] = request.stop
    if (thinking := request.thinking) is not None:
        budget = _THINKING_BUDGETS[thinking] if isinstance(thinking, str) else thinking
        config["thinkingConfig"] = {"thinkingBudget": budget}
    elif request.effort == "none":
        config["thinkingConfig"] = {"thinkingBudget": 0}
    elif request.effort:
        config["thinkingConfig"] = {"thinkingLevel": request.effort.upper()}
    enforced = enforce_schema and request.schema and not request.tools
    if enforced:
        config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
    if system := system_text(request, with_schema=not enforced):
        body["systemInstruction"] = {"parts": [{"text": system}]}
    if request.tools:
        functions = [
            {
                "name": tool.name,
                "description": tool.description,
                "parametersJsonSchema": tool_schema(tool.schema),
            }
            for tool in request.tools
        ]
        body["tools"] = [{"functionDeclarations": functions}]
    params = camel_case(request.params)
    params |= camel_case(params.pop("generationConfig", None))
    for name, value in params.items():
        if name == "thinkingConfig":
            value = config.get(name, {}) | camel_case(value)
        (body if name in _TOP_LEVEL else config)[name] = value
    return body


def _turns(messages: list[Message]) -> list[Json]:
    turns: list[Json] = []
    called: dict[str, Json] = {}  # how each result must name its call
    previous = ""
    for message in messages:
        if message.role == "tool":
            if previous != "tool":  # the results of one reply's tool calls make one turn
                turns.append({"role": "user", "parts": []})
            response = {"error" if message.is_error else "output": message.content}
            result = called.get(message.tool_call_id, {}) | {"response": response}
            turns[-1]["parts"].append({"functionResponse": result})
        elif message.role == "user":
            files = [_file(attachment) for attachment in message.attachments]
            words = [{"text": never_blank(message.content)}] if message.content or not files else []
            turns.append({"role": "user", "parts": files + words})
        elif message.role == "assistant" and (parts := _model_parts(message)):
            turns.append({"role": "model", "parts": parts})
            asked = [part["functionCall"] for part in parts if "functionCall" in part]
            for call, sent in zip(message.tool_calls, asked, strict=False):
                called[call.id] = {key: sent[key] for key in ("name", "id") if key in sent}
        previous = message.role
    return turns


def _model_parts(message: Message) -> list[Json]:
    if isinstance(message.blocks, list):  # with the thought signatures, which must come back
        return message.blocks
    calls = [{"functionCall": {"name": c.name, "args": c.arguments}} for c in message.tool_calls]
    return [{"text": message.content}, *calls] if message.content.strip() else [*calls]


def _file(attachment: Attachment) -> Json:
    if attachment.path:
        return {"inlineData": {"mimeType": attachment.media_type, "data": as_base64(attachment)}}
    return {"fileData": {"mimeType": attachment.media_type, "fileUri": attachment.url}}
