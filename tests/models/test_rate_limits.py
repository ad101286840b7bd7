"""The limiter against simulated servers, on a clock that jumps to the next timer."""

import asyncio
import random
import time

import pytest

from evalgate.models import Model
from evalgate.models.faults import RetryableError
from evalgate.models.retries import Endpoint

MODEL = Model("m", "openai", "m", "http://127.0.0.1")


class Server:
    def __init__(self, refuses, latency, retry_after=None):
        self.refuses, self.latency, self.retry_after = refuses, latency, retry_after
        self.now = 0.0
        self.received = self.accepted = self.in_flight = 0
        self.random = random.Random(0)

    async def call(self):
        await asyncio.sleep(self.random.uniform(0.004, 0.006))
        self.received += 1
        if self.refuses(self):
            await asyncio.sleep(0.005)
            raise RetryableError("rate_limit", "HTTP 429", self.retry_after)
        self.accepted += 1
        self.in_flight += 1
        await asyncio.sleep(self.latency * self.random.uniform(0.5, 1.5))
        self.in_flight -= 1
        await asyncio.sleep(0.005)


def simulate(monkeypatch, server, calls, agents=16):
    """Have so many agents share the calls, and return the simulated seconds that they took."""

    def skip(seconds):
        server.now += seconds + 1e-9
        return []

    async def agent(endpoint, work):
        for _ in work:
            await endpoint.call(MODEL, server.call)

    async def everyone():
        endpoint, work = Endpoint(16, 128, print), iter(range(calls))
        await asyncio.gather(*(agent(endpoint, work) for _ in range(agents)))

    loop = asyncio.new_event_loop()
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: server.now)
        patch.setattr(random, "uniform", server.random.uniform)
        patch.setattr(loop._selector, "select", skip)
        loop.run_until_complete(everyone())
    loop.close()
    return server.now


@pytest.mark.parametrize(
    ("refuses", "latency", "calls", "seconds"),
    [
        (lambda server: server.received % 3 == 0, 0.01, 52, 8),
        (lambda server: server.received % 3 == 0, 2, 300, 75),  # 38 s with no refusal
        (lambda server: server.random.random() < 0.3, 2, 300, 75),
        (lambda server: server.random.random() < 0.05, 2, 300, 55),
    ],
)
def test_refusals_that_come_at_any_load_do_not_slow_the_other_calls(
    monkeypatch, refuses, latency, calls, seconds
):
    assert simulate(monkeypatch, Server(refuses, latency), calls) < seconds


@pytest.mark.parametrize(
    ("refuses", "least_seconds"),
    [
        (lambda server: server.in_flight >= 5, 60),
        (lambda server: server.accepted >= 10 + 2 * server.now, 145),
        (lambda server: server.accepted >= 100 * (1 + server.now // 60), 120),
    ],
)
def test_a_real_limit_is_kept_to_with_few_refusals(monkeypatch, refuses, least_seconds):
    server = Server(refuses, 1, retry_after=1)
    assert simulate(monkeypatch, server, 300) < 1.5 * least_seconds
    assert server.received < 1.5 * 300
