import anthropic
from orders import DESCRIPTION, SCHEMA, SYSTEM, in_thread, look_up

client, async_client = anthropic.Anthropic(), anthropic.AsyncAnthropic()
TOOLS = [{"name": "look_up", "description": DESCRIPTION, "input_schema": SCHEMA}]


def ask(way, request):
    if way == "sync":
        return client.messages.create(**request)
    if way == "raw":
        return client.messages.with_raw_response.create(**request).parse()
    with client.messages.stream(**request) as stream:
        return stream.get_final_message()


async def ask_async(way, request):
    if way == "async":
        return await async_client.messages.create(**request)
    if way != "async-streamed":
        return await in_thread(ask, way, request)
    async with async_client.messages.stream(**request) as stream:
        return await stream.get_final_message()


async def answer(question):
    messages = [{"role": "user", "content": question}]
    request = {"model": "claude-haiku-5-5", "max_tokens": 200, "system": SYSTEM, "tools": TOOLS}
    while True:
        reply = await ask_async(question.split()[0], request | {"messages": messages})
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": look_up(**use.input)}
            for use in reply.content
        ]
        messages += [reply.to_param(), {"role": "user", "content": results}]
