"""The tool that every agent here has. An agent's input starts with the way to call its library."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

SYSTEM = "You answer questions about orders."
DESCRIPTION = "Look up an order."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
pool = ThreadPoolExecutor(16)


def in_thread(function, *arguments):
    """Await a function that blocks."""
    return asyncio.get_running_loop().run_in_executor(pool, function, *arguments)


def look_up(order: str) -> str:
    """Look up an order.

    Args:
        order: Its number.
    """
    return f"{order} has shipped"
