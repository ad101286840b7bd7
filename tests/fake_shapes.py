"""Replies and streams as OpenAI, Gemini and Bedrock shape them, for the fake provider."""

import base64
import itertools
import json
import struct
import zlib

_serial = itertools.count(1)
GEMINI_FINISH = {"max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}
INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


def halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def server_sent(events):
    named = [(f"event: {e['type']}\n" if "type" in e else "", e) for e in events]
    return "".join(
        f"{name}data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for name, e in named
    ).encode()


def aws_frames(events):
    return b"".join(
        aws_frame(
            {":event-type": "chunk", ":message-type": "event"},
            {"bytes": base64.b64encode(json.dumps(event).encode()).decode()},
        )
        for event in events
    )


def aws_frame(headers, payload):
    head = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    rest = head + json.dumps(payload).encode()
    frame = struct.pack(">II", len(rest) + 16, len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + rest
    return frame + struct.pack(">I", zlib.crc32(frame))


def chat_events(completion, *, with_usage=True):
    (choice,) = completion["choices"]
    message = choice["message"]
    deltas = [{"role": "assistant", "content": ""}]
    for key in ("reasoning", "content"):
        deltas += [{key: part} for part in halves(message.get(key) or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        opened = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        deltas.append({"tool_calls": [opened]})
        for part in halves(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
    head = {key: completion[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield head | {"choices": [], "usage": completion["usage"]}
    yield "[DONE]"


def openai_response(model, answer, counts):
    output = []
    if answer.reasoning:
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        thought = {"type": "reasoning", "summary": summary, "encrypted_content": "signed"}
        output.append(thought | {"id": f"rs_{next(_serial)}"})
    if answer.text or not answer.tool_calls:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        said = {"type": "message", "role": "assistant", "status": "completed", "content": content}
        output.append(said | {"id": f"msg_{next(_serial)}"})
    for name, arguments in answer.tool_calls:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        ids = {"id": f"fc_{next(_serial)}", "call_id": f"call_{next(_serial)}"}
        output.append({"type": "function_call", "name": name, "arguments": text} | ids)
    usage = {
        "input_tokens": counts[0],
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": counts[1],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": sum(counts),
    }
    reason = INCOMPLETE.get(answer.stop)
    return {
        "id": f"resp_{next(_serial)}",
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "error": None,
        "output": answer.blocks + output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": answer.usage if isinstance(answer.usage, dict) else usage,
    }


def response_events(response):
    opened = response | {"status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": opened}]
    for index, item in enumerate(response["output"]):
        empty, middle = {}, []
        if item["type"] == "message":
            (part,) = item["content"]
            empty, at = {"content": []}, {"item_id": item["id"], "content_index": 0}
            middle = [{"type": "response.content_part.added", "part": part | {"text": ""}} | at]
            delta = {"type": "response.output_text.delta", "logprobs": []} | at
            middle += [delta | {"delta": text} for text in halves(part["text"])]
        elif item["type"] == "function_call":
            empty = {"arguments": ""}
            delta = {"type": "response.function_call_arguments.delta", "item_id": item["id"]}
            middle = [delta | {"delta": text} for text in halves(item["arguments"])]
        added = {"type": "response.output_item.added", "item": item | empty}
        done = {"type": "response.output_item.done", "item": item}
        events += [event | {"output_index": index} for event in (added, *middle, done)]
    events.append({"type": f"response.{response['status']}", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def gemini_response(model, answer, counts):
    parts = [{"text": answer.reasoning, "thought": True}] if answer.reasoning else []
    if answer.text or not answer.tool_calls:
        parts.append({"text": answer.text})
    for name, arguments in answer.tool_calls:
        call = {"functionCall": {"name": name, "args": arguments}}
        parts.append(call | {"thoughtSignature": "c2lnbmVk"})
    names = ("promptTokenCount", "candidatesTokenCount", "totalTokenCount")
    usage = dict(zip(names, (*counts, sum(counts)), strict=True))
    content, finish = {"role": "model", "parts": parts}, GEMINI_FINISH.get(answer.stop, "STOP")
    return {
        "candidates": [{"content": content, "finishReason": finish, "index": 0}],
        "usageMetadata": answer.usage if isinstance(answer.usage, dict) else usage,
        "modelVersion": model,
        "responseId": f"gemini-{next(_serial)}",
    }


def gemini_events(response):
    (candidate,) = response["candidates"]
    so_far = {"promptTokenCount": response["usageMetadata"].get("promptTokenCount")}
    for part in candidate["content"]["parts"]:
        for piece in [part | {"text": text} for text in halves(part.get("text", ""))] or [part]:
            content = {"role": "model", "parts": [piece]}
            yield response | {"candidates": [{"content": content}], "usageMetadata": so_far}
    last = candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}
    yield response | {"candidates": [last]}


def as_messages(body):
    """Return the turns of any protocol's request, each with a role and content."""
    if "contents" in body:
        roles = {"model": "assistant"}
        return [
            {"role": roles.get(turn.get("role"), "user"), "content": turn["parts"]}
            for turn in body["contents"]
        ]
    turns = body["messages"] if "messages" in body else body["input"]
    if isinstance(turns, str):
        return [{"role": "user", "content": turns}]
    return [
        turn
        if "role" in turn
        else {"role": "tool" if "output" in turn else "assistant", "content": turn.get("output")}
        for turn in turns
    ]
