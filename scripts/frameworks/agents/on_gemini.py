from google import genai
from orders import SYSTEM, in_thread, look_up

client = genai.Client()


async def answer(question):
    way = question.split()[0]
    settings = {
        "model": "gemini-2.5-flash",
        "config": {"system_instruction": SYSTEM, "tools": [look_up]},
    }
    if way == "async":
        return (await client.aio.chats.create(**settings).send_message(question)).text
    if way == "async-streamed":
        stream = await client.aio.chats.create(**settings).send_message_stream(question)
        return "".join([chunk.text or "" async for chunk in stream])
    chat = client.chats.create(**settings)
    if way == "sync":
        return (await in_thread(chat.send_message, question)).text
    chunks = await in_thread(list, chat.send_message_stream(question))
    return "".join(chunk.text or "" for chunk in chunks)
