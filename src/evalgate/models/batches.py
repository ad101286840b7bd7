"""Message Batches: gathers the calls that wait together, and picks up batches already paid for."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evalgate.base.errors import UsageError
from evalgate.base.files.text import MEGABYTE, display_path, read_text, write_text
from evalgate.base.values import digest, pluralize, to_json
from evalgate.models.anthropic_sdk import SdkTransport
from evalgate.models.backend import CallResult, result_of
from evalgate.models.bodies.anthropic import body_of
from evalgate.models.bodies.shared import Json
from evalgate.models.faults import CallError, RetryableError, RunStopped, provider_error
from evalgate.models.model import Model
from evalgate.models.protocols import ANTHROPIC
from evalgate.models.retries import Endpoint
from evalgate.trials.calls import Request
from evalgate.trials.record import Fault

QUIET = 0.5  # seconds without a new call, after which a batch is sent
_LONGEST_POLL = 60.0
_MOST_REQUESTS, _MOST_BYTES = 100_000, 200 * MEGABYTE
_TRIES = 3

T = TypeVar("T")
Results = tuple[str, dict[str, Json]]  # a batch's id, and its results by request name


class _Receipt(msgspec.Struct):
    """A batch that was submitted, and the requests in it that no finished run has used."""

    id: str
    requests: list[str]


class Batches:
    """The batches of one endpoint.

    Receipts outlive an interrupted run, those of ended batches too: its trials were not yet
    written, so the next run needs every level again.
    """

    def __init__(
        self,
        model: Model,
        endpoint: Endpoint,
        folder: Path,
        note: Callable[[str], None],
    ) -> None:
        self._model, self._endpoint, self._note = model, endpoint, note
        self._folder = folder / digest([model.endpoint, model.key_env])
        self._receipts = [_read_receipt(path) for path in sorted(self._folder.glob("*.json"))]
        self._paid = {name: receipt for receipt in self._receipts for name in receipt.requests}
        self._picked_up: dict[str, asyncio.Task[Results]] = {}
        self._asked: Counter[str] = Counter()
        self._used: set[str] = set()
        self._open: tuple[dict[str, Json], asyncio.Task[Results]] | None = None
        self._open_bytes = 0
        self._tasks: set[asyncio.Task[Results]] = set()
        self._submitting = asyncio.Lock()
        self._interrupted = False
        self._client = SdkTransport(model)

    async def send(
        self, model: Model, request: Request, name: str, cache_prefix: bool
    ) -> CallResult:
        """`name` must be the same in every process for the same request and repeat."""
        body = body_of(model, request, cache_prefix=cache_prefix)
        for _ in range(_TRIES):
            self._asked[name] += 1
            entry = f"{name}-{self._asked[name]}"
            try:
                batch_id, results = await asyncio.shield(self._batch_for(entry, body))
            except BaseException:
                self._interrupted = True
                raise
            self._used.add(entry)
            try:
                outcome = _outcome(model, results.pop(entry, {"type": "missing"}))
            except RetryableError as failure:
                problem = str(failure)
            else:
                outcome.id = digest([batch_id, entry])
                return outcome
        message = f'"{model.name}" gave no reply in {_TRIES} batches ({problem})'
        raise CallError(Fault("provider", message))

    async def close(self, *, finished: bool) -> None:
        """Stop polling. After a `finished` run, drop the receipts that it used."""
        async with self._submitting:  # a batch on its way must get its receipt
            for task in self._tasks:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._client.close()
        if not finished or self._interrupted:
            return
        for receipt in self._receipts:
            unused = [name for name in receipt.requests if name not in self._used]
            if not unused:
                self._path(receipt).unlink(missing_ok=True)
            elif unused != receipt.requests:
                self._save(_Receipt(receipt.id, unused))

    def _batch_for(self, entry: str, body: Json) -> asyncio.Task[Results]:
        if receipt := self._paid.get(entry):
            if receipt.id not in self._picked_up:
                self._note(f"Picking up batch {receipt.id}, which an earlier run submitted.")
                self._picked_up[receipt.id] = self._start(self._results(receipt.id))
            return self._picked_up[receipt.id]
        size = len(to_json(body))
        full = self._open_bytes + size > _MOST_BYTES
        if not self._open or full or len(self._open[0]) >= _MOST_REQUESTS:
            bodies: dict[str, Json] = {}
            self._open, self._open_bytes = (bodies, self._start(self._submit(bodies))), 0
        self._open[0][entry] = body
        self._open_bytes += size
        return self._open[1]

    def _start(self, work: Coroutine[Any, Any, Results]) -> asyncio.Task[Results]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        return task

    async def _submit(self, bodies: dict[str, Json]) -> Results:
        gathered = 0
        while gathered < len(bodies):
            gathered = len(bodies)
            await asyncio.sleep(QUIET)
        if self._open and self._open[0] is bodies:
            self._open = None
        async with self._submitting:
            self._folder.mkdir(parents=True, exist_ok=True)
            batch_id = await self._call(lambda: self._submit_once(bodies))
            receipt = _Receipt(batch_id, list(bodies))
            self._receipts.append(receipt)
            self._save(receipt)
        self._note(
            f"Submitted batch {batch_id} with {pluralize(len(bodies), 'call')}. It may take hours; "
            "if this run ends first, the same command picks it up."
        )
        bodies.clear()
        return await self._results(batch_id)

    async def _submit_once(self, bodies: dict[str, Json]) -> str:
        try:
            return await self._client.submit_batch(bodies)
        except RetryableError as failure:
            if not failure.may_be_billed:
                raise
            message = f"a batch may have been accepted, so it was not sent again ({failure})."
            raise RunStopped(Fault("provider", f"{message} See the provider's console.")) from None

    async def _results(self, batch_id: str) -> Results:
        wait = 2 * QUIET
        while (results := await self._call(lambda: self._client.batch_results(batch_id))) is None:
            await asyncio.sleep(wait)
            wait = min(wait * 1.5, _LONGEST_POLL)
        return batch_id, results

    async def _call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        async def in_time() -> T:
            try:
                # Not wait_for: it can swallow a cancellation, and polling would then never end.
                async with asyncio.timeout(self._model.timeout):
                    return await attempt()
            except TimeoutError:
                message = f"{self._model.address} did not answer about a batch. Try later."
                raise RunStopped(Fault("timeout", message)) from None

        return await self._endpoint.call(self._model, in_time)

    def _path(self, receipt: _Receipt) -> Path:
        return self._folder / f"{digest(receipt.id)}.json"

    def _save(self, receipt: _Receipt) -> None:
        write_text(self._path(receipt), to_json(receipt).decode())


def _outcome(model: Model, result: Json) -> CallResult:
    if result.get("type") == "succeeded":
        return result_of(model, ANTHROPIC.read_json(result.get("message")), result)
    if result.get("type") == "errored":
        raise provider_error(model, 200, result.get("error"))
    if result.get("type") == "canceled":  # someone meant to stop the spending
        raise RunStopped(
            Fault("provider", "the batch was cancelled at the provider. Run it again.")
        )
    raise RetryableError("server", f"its result was {result.get('type')}")


def _read_receipt(path: Path) -> _Receipt:
    try:
        return msgspec.json.decode(read_text(path), type=_Receipt)
    except msgspec.DecodeError:
        message = "this record of a batch is damaged. Delete it to submit its calls again."
        raise UsageError(message, display_path(path)) from None
