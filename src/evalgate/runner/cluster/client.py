"""Deals a run's jobs out to workers. The trace, the budget and saved replies stay here."""

import asyncio
import math
import pickle
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from evalgate.base.errors import UsageError, missing_extra
from evalgate.models import Replies, RunStopped
from evalgate.models.budget import Budget
from evalgate.runner.cluster.channel import POLL_SECONDS
from evalgate.runner.cluster.link import SharedResources, WorkerLink
from evalgate.runner.cluster.orders import Share, SystemSpec, WorkerSetup
from evalgate.runner.plan import Plan
from evalgate.runner.services import Services
from evalgate.runner.system import Job, System
from evalgate.runner.trace_file import job_key, key_of
from evalgate.trials import Fault, Run, Trial

CONNECT_SECONDS = 30.0
_LARGEST_SHARE = 1000
_ADDRESS = re.compile(r"((tcp|tls|wss?)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}")
_ALL_LOST = Fault("provider", "every worker of the cluster was lost. Start them again.")


class ClusterClient:
    """Spreads a run's jobs over the workers of a cluster."""

    def __init__(self, services: Services, systems: Sequence[System]) -> None:
        self.links: list[WorkerLink] = []
        self._services = services
        self._numbers = {system: number for number, system in enumerate(systems)}
        self._stopping = False

    def stop(self, why: RunStopped) -> None:
        """Stop the run here and on every worker. The first reason is kept."""
        self._services.stopped = self._services.stopped or why
        if not self._stopping:
            self._stopping = True
            for link in self.links:
                link.send("stop", why)

    async def execute(
        self, jobs: Sequence[Job], run: Run, on_trial: Callable[[Trial], None]
    ) -> None:
        """Like the executor's. What a lost worker had not handed in goes to the others."""
        waiting = deque(jobs)

        async def feed(link: WorkerLink, size: int) -> None:
            while waiting and not link.lost and not self._services.stopped:
                share = [waiting.popleft() for _ in range(min(size, len(waiting)))]
                unfinished = {job_key(job): job for job in share}
                link.send("share", self._share(link, share, run))
                while trial := await link.next_trial():
                    del unfinished[key_of(trial)]
                    on_trial(trial)
                waiting.extend(unfinished.values())
                if link.lost:
                    self._services.observer.note(f"Lost worker {link.address}.")

        while waiting and not self._services.stopped:
            if live := [link for link in self.links if not link.lost]:
                size = min(_LARGEST_SHARE, math.ceil(len(waiting) / len(live)))
                await _all(feed(link, size) for link in live)
            else:
                self.stop(RunStopped(_ALL_LOST))

    def _share(self, link: WorkerLink, jobs: list[Job], run: Run) -> Share:
        used = {self._numbers.setdefault(j.system, len(self._numbers)): j.system for j in jobs}
        specs = {number: SystemSpec.of(used[number]) for number in used.keys() - link.systems}
        link.systems |= specs.keys()
        return Share(run, specs, [(self._numbers[j.system], j.case, j.repeat) for j in jobs])

    async def watch(self, client: Any) -> None:
        """Notice workers that the scheduler has dropped: a call to one would wait for long."""
        with suppress(OSError, TimeoutError):
            while True:
                await asyncio.sleep(POLL_SECONDS)
                present = await client.nthreads()
                for link in self.links:
                    if link.address not in present:
                        await link.give_up()
        for link in self.links:
            await link.give_up()


@asynccontextmanager
async def open_cluster(
    plan: Plan, services: Services, budget: Budget | None, replies: Replies | None
) -> AsyncIterator[ClusterClient]:
    """Connect, and have every worker check its files and keys before any of them spends."""
    _refuse_what_cannot_travel(plan)
    async with AsyncExitStack() as exits:
        client, addresses = await _connect(plan.options.cluster or "", exits)
        setup = WorkerSetup.of(
            plan, len(addresses), "none" if not replies else "replay" if replies.replay else "reuse"
        )
        packed = pickle.dumps(setup)
        cluster = ClusterClient(services, plan.systems)
        shared = SharedResources(budget, replies, services.observer.note, cluster.stop)
        cluster.links += [WorkerLink(client, address, shared) for address in addresses]
        exits.callback(asyncio.create_task(cluster.watch(client)).cancel)
        exits.push_async_callback(lambda: _all(link.close() for link in cluster.links))
        for link in cluster.links:
            link.systems |= setup.specs.keys()
            link.open(packed)
        await _all(link.next_trial() for link in cluster.links)
        yield cluster


def _refuse_what_cannot_travel(plan: Plan) -> None:
    if plan.loaded.functions or not plan.loaded.path.is_file():
        raise UsageError("workers load their code from files. Put this workflow in one.")
    for system in plan.systems:
        if system.given:
            raise UsageError("a single step does not need a cluster. Drop --cluster.")
        for step in (prepared.step for prepared in system.prepared_steps if prepared.step.approval):
            raise UsageError("no one can approve a step on a worker. Drop --cluster.", step.place)


async def _connect(address: str, exits: AsyncExitStack) -> tuple[Any, list[str]]:
    if not _ADDRESS.fullmatch(address):
        raise UsageError(f'--cluster "{address}" should read tcp://HOST:PORT.')
    try:
        import distributed
    except ImportError:
        raise missing_extra("--cluster", "cluster") from None
    dask: Any = distributed
    try:
        client = await exits.enter_async_context(
            dask.Client(address, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS)
        )
    except (OSError, TypeError) as error:  # a TypeError tells of missing TLS settings
        problem = f"no Dask scheduler answers ({error}). Check the address."
        raise UsageError(problem, address) from None
    try:
        await client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        raise UsageError("the scheduler has no workers. Start some.", address) from None
    return client, sorted(await client.nthreads())


async def _all(work: Iterable[Coroutine[Any, Any, object]]) -> None:
    """Run these at once. The first error ends the others, and is raised as it is."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
