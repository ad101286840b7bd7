from langchain.agents import create_agent
from orders import SYSTEM, in_thread, look_up

graphs = {
    provider: create_agent(f"{provider}:{model}", [look_up], system_prompt=SYSTEM)
    for provider, model in (("anthropic", "claude-haiku-5-5"), ("openai", "gpt-4o"))
}


async def answer(question):
    provider, _, way = question.split()[0].partition("-")
    graph, given = graphs[provider], {"messages": [("user", question)]}
    if way == "sync":
        state = await in_thread(graph.invoke, given)
    elif way == "async":
        state = await graph.ainvoke(given)
    else:
        async for mode, value in graph.astream(given, stream_mode=["messages", "values"]):
            state = value if mode == "values" else state
    return str(state["messages"][-1].text)
