"""A support agent in pydantic-ai, and the one function that reports its work to evalgate."""

from pydantic_ai import Agent
from pydantic_ai.messages import ToolCallPart, ToolReturnPart

from evalgate.api import Context, StepResult

ORDERS = {1001: "shipped", 1002: "packing"}

support = Agent(instructions="Help with orders. Look an order up before you say where it is.")


@support.tool_plain
def order_status(number: int) -> str:
    """Look up an order by its number."""
    return ORDERS.get(number, "no such order")


@support.tool_plain
def cancel_order(number: int) -> str:
    """Cancel an order, if the customer asks for that."""
    return "cancelled" if ORDERS.get(number) == "packing" else "too late"


async def answer(question: str, context: Context) -> StepResult:
    result = await support.run(question, model=context.model)
    parts = [part for message in result.all_messages() for part in message.parts]
    returned = {p.tool_call_id: p.content for p in parts if isinstance(p, ToolReturnPart)}
    return StepResult(
        output=result.output,
        tool_calls=[
            {
                "name": part.tool_name,
                "arguments": part.args_as_dict(),
                "result": returned.get(part.tool_call_id),
            }
            for part in parts
            if isinstance(part, ToolCallPart)
        ],
        usage={
            "input_tokens": result.usage.input_tokens,
            "output_tokens": result.usage.output_tokens,
            "cache_read_tokens": result.usage.cache_read_tokens,
        },
        model=result.response.model_name,
        turns=result.usage.requests,
    )
