from orders import SYSTEM, look_up
from smolagents import OpenAIModel, ToolCallingAgent, tool

model, tools = OpenAIModel("gpt-4o"), [tool(look_up)]


def answer(question):
    agent = ToolCallingAgent(tools, model, instructions=SYSTEM, verbosity_level=-1)
    return str(agent.run(question))
