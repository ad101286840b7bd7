"""Tells a request that the server rejects from a setting that it rejects in every request."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from evalgate.base.exit_codes import BAD_USAGE, INCONCLUSIVE
from evalgate.models.backend import CallResult
from evalgate.models.faults import CallError, Rejected, RetryableError, RunStopped
from evalgate.models.model import Model
from evalgate.trials.calls import Message, Request
from evalgate.trials.record import Fault

_SUSPECT, _HOPELESS = 5, 20  # calls rejected alike, with none accepted
_PARTICULAR = re.compile(r"\w*\d\w*")  # counts and ids, which differ from one call to the next
_PLAIN = Message("user", "Reply with OK.")

Send = Callable[[Request], Awaitable[CallResult]]


@dataclass
class _Record:
    accepted: bool = False
    probed: bool = False
    reasons: Counter[str] = field(default_factory=Counter)
    stop: RunStopped | None = None
    probing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Rejections:
    """Stops a run whose settings are rejected, whatever the case.

    Several bad cases can come in a row, so a call with the case's words left out decides.
    """

    def __init__(self) -> None:
        self._records: dict[tuple[object, ...], _Record] = defaultdict(_Record)

    async def watch(self, model: Model, request: Request, send: Send) -> CallResult:
        """Return what `send` returns. Raises `RunStopped` if no such call can succeed."""
        record = self._records[_settings(model, request)]
        if record.probed:
            async with record.probing:
                if record.stop:
                    raise record.stop
        try:
            result = await send(request)
        except Rejected as rejected:
            reason = _reason(rejected)
            record.reasons[reason] += 1
            count = 0 if record.accepted else record.reasons[reason]
            if count >= _SUSPECT and not record.probed:
                record.probed = True
                async with record.probing:
                    if await _reason_without_case(request, send) == reason:
                        advice = "It does so whatever the case. Check the settings and the account."
                        record.stop = _stop(rejected, advice, BAD_USAGE)
            elif count >= _HOPELESS and not record.stop:
                advice = f"It did so for {count} calls, and accepted none. Check the cases."
                record.stop = _stop(rejected, advice, INCONCLUSIVE)
            raise record.stop or rejected from None
        record.accepted = True
        return result


async def _reason_without_case(request: Request, send: Send) -> str | None:
    messages = [_PLAIN if message.role == "user" else message for message in request.messages]
    try:
        await send(replace(request, messages=messages))
    except Rejected as rejected:
        return _reason(rejected)
    except (CallError, RetryableError):
        pass
    return None


def _reason(rejected: Rejected) -> str:
    return _PARTICULAR.sub("", str(rejected))


def _stop(rejected: Rejected, advice: str, exit_code: int) -> RunStopped:
    return RunStopped(Fault(rejected.fault.kind, f"{rejected}. {advice}"), exit_code)


def _settings(model: Model, request: Request) -> tuple[object, ...]:
    """A tool loop's later turns count apart: a server can refuse them all, after a paid first."""
    in_tool_loop = bool(request.messages) and request.messages[-1].role == "tool"
    return (
        *(model.endpoint, model.id, request.max_tokens, request.effort, request.thinking),
        *(bool(request.schema), bool(request.stop), tuple(request.params), in_tool_loop),
        *(tool.name for tool in request.tools),
    )
