import pytest

from evalgate.base.errors import UsageError
from evalgate.runner.tools import ToolboxError


@pytest.fixture(autouse=True)
def functions(write):
    write(
        "orders.py",
        '''
        from __future__ import annotations
        import asyncio, socket, sys
        from dataclasses import dataclass
        from os import system
        from subprocess import getoutput
        from typing import Literal

        @dataclass
        class Order:
            number: int
            state: str

        def look_up(number: int, state: Literal["open", "sent"] = "open") -> Order:
            """Find an order."""
            return Order(number, state)

        async def cancel(order: Order):
            raise LookupError(f"no order {order.number}")

        async def wait():
            await asyncio.sleep(60)

        def leave():
            sys.exit(0)

        def connect(to: socket.socket): ...
        def unnamed(*numbers): ...
        ''',
    )


def test_the_schema_comes_from_the_signature(tools):
    spec = tools("python:orders:look_up").specs["look_up"]
    assert spec.description == "Find an order."
    assert spec.schema["required"] == ["number"]
    assert spec.schema["properties"]["state"]["enum"] == ["open", "sent"]


def test_arguments_are_checked_and_the_result_is_json(tools):
    orders = tools("python:orders:look_up")
    assert orders.call("look_up", number=4).result == '{"number": 4, "state": "open"}'
    wrong = orders.call("look_up", number="four")
    assert wrong.is_error and "number: Input should be a valid integer" in wrong.result


def test_an_exception_is_told_to_the_model(tools):
    call = tools("python:orders:cancel").call("cancel", order={"number": 7, "state": "open"})
    assert (call.is_error, call.result) == (True, "LookupError: no order 7")


def test_a_function_that_exits_does_not_end_the_run(tools):
    call = tools("python:orders:leave").call("leave")
    assert (call.is_error, call.result) == (True, "SystemExit: 0")


def test_a_function_that_hangs_is_an_error_not_a_result(tools):
    with pytest.raises(ToolboxError, match=r'"wait" did not finish in 0\.02 s'):
        tools("python:orders:wait", timeout=0.02).call("wait")


@pytest.mark.parametrize(
    ("reference", "problem"),
    [
        ("os:system", "not a function in this project"),
        ("subprocess:getoutput", "not a function in this project"),
        ("orders:system", "not a function in this project"),
        ("orders:getoutput", "not a function in this project"),
        ("orders:lookup", 'Did you mean "look_up"'),
        ("orders:connect", "no JSON form"),
        ("orders:unnamed", "unnamed parameters"),
    ],
)
def test_what_cannot_be_a_tool_is_refused(tools, reference, problem):
    with pytest.raises(UsageError, match=problem):
        tools(f"python:{reference}")
