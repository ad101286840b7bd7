import json

import openai
from orders import DESCRIPTION, SCHEMA, SYSTEM, in_thread, look_up

client, async_client = openai.OpenAI(), openai.AsyncOpenAI()
TOOL = {"name": "look_up", "description": DESCRIPTION, "parameters": SCHEMA}


async def ask(way, api, final, **request):
    def blocking():
        if way == "sync":
            return api(client).create(**request)
        with api(client).stream(**request) as stream:
            return getattr(stream, final)()

    if way == "async":
        return await api(async_client).create(**request)
    if way != "async-streamed":
        return await in_thread(blocking)
    async with api(async_client).stream(**request) as stream:
        return await getattr(stream, final)()


async def chat(question):
    way = question.split()[0]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    request = {"model": "gpt-4o", "tools": [{"type": "function", "function": TOOL}]}
    if "streamed" in way:
        request["stream_options"] = {"include_usage": True}
    while True:
        reply = await ask(
            way, lambda c: c.chat.completions, "get_final_completion", messages=messages, **request
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.to_dict())
        for call in message.tool_calls:
            result = look_up(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def responses(question):
    way, items = question.split()[0], [{"role": "user", "content": question}]
    request = {"model": "gpt-4o", "instructions": SYSTEM, "tools": [{"type": "function", **TOOL}]}
    while True:
        reply = await ask(way, lambda c: c.responses, "get_final_response", input=items, **request)
        if not (calls := [item for item in reply.output if item.type == "function_call"]):
            return reply.output_text
        for call in calls:
            result = look_up(**json.loads(call.arguments))
            output = {"type": "function_call_output", "call_id": call.call_id, "output": result}
            items += [call.to_dict(), output]
