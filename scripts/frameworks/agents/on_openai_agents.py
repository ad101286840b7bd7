from agents import Agent, Runner, function_tool, set_tracing_disabled
from orders import SYSTEM, look_up

set_tracing_disabled(True)
agent = Agent("orders", instructions=SYSTEM, tools=[function_tool(look_up)], model="gpt-4o")


async def answer(question):
    if question.startswith("async"):
        return (await Runner.run(agent, question)).final_output
    result = Runner.run_streamed(agent, question)
    async for _ in result.stream_events():
        pass
    return result.final_output
