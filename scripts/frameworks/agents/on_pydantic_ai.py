from orders import SYSTEM, look_up
from pydantic_ai import Agent

MODELS = ("anthropic:claude-haiku-5-5", "openai:gpt-4o", "google:gemini-2.5-flash")
agents = {m.partition(":")[0]: Agent(m, instructions=SYSTEM, tools=[look_up]) for m in MODELS}


async def answer(question):
    provider, _, way = question.split()[0].partition("-")
    if way != "streamed":
        return (await agents[provider].run(question)).output
    async with agents[provider].run_stream(question) as result:
        return await result.get_output()
