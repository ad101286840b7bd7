"""What the watched steps of one run share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evalgate.models import Caller, CallError
from evalgate.project.fingerprint import project_files
from evalgate.project.folder import Project
from evalgate.runner.capture.reported_cost import ReportedCost
from evalgate.runner.capture.request import SeenRequest
from evalgate.runner.observer import Observer
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import TrialState
from evalgate.runner.system import Job, System
from evalgate.trials import Call, Fault

if TYPE_CHECKING:
    from evalgate.runner.capture.relay import Relay
_NAMES = re.compile(rb"EVALGATE_MODEL|\b[A-Z_]{1,30}_(?:BASE_URL|API_BASE)")
_NOT_CODE = (".md", ".rst", ".txt", ".jsonl", ".csv", ".example", ".sample", ".template")
_LARGEST = 2 * 1024 * 1024


class Capture:
    """Finds recorded replies for seen calls, and keeps what the run has learnt of each step."""

    def __init__(self, caller: Caller, observer: Observer, exits: AsyncExitStack) -> None:
        self._caller, self._observer, self._exits = caller, observer, exits
        self._noted: set[str] = set()
        self._given_back: dict[tuple[str, int], list[Call]] = defaultdict(list)
        self._mentioned: dict[PreparedStep, set[str]] = {}
        self.costs: dict[PreparedStep, ReportedCost] = defaultdict(ReportedCost)
        self.calls_late: set[PreparedStep] = set()  # steps seen to call after a trial was over
        self.takes_model: set[PreparedStep] = set()  # commands seen to use EVALGATE_MODEL

    @cached_property
    def relay(self) -> "Relay":
        """The loopback server through which commands' calls go."""
        from evalgate.runner.capture.relay import Relay

        relay = Relay()
        self._exits.push_async_callback(relay.close)
        return relay

    def note(self, text: str) -> None:
        """Tell the user something, once in a run."""
        if text not in self._noted:
            self._noted.add(text)
            self._observer.note(text)

    def mentions(self, system: System, prepared: PreparedStep, variable: str) -> bool:
        """Whether a command's words, or the project's files, name a variable that we may set."""
        if prepared not in self._mentioned:
            self._mentioned[prepared] = _mentioned_names(system.project, prepared.argv)
        return variable in self._mentioned[prepared]

    def recorded_reply(self, state: TrialState, request: SeenRequest) -> Call | None:
        """Ask the trial's recording, then the run's. Raises `CallError` if no call may be made."""
        job, endpoint, replies = state.job, request.model.endpoint, self._caller.replies
        if job.replay:
            fields, obstacle = lambda: request.fields, request.obstacle
            found = job.replay.take(request.key, endpoint, fields, obstacle=obstacle)
            if found and found.wire and found.wire.status == "whole":
                return found
            if not job.replay.live:
                raise CallError(Fault("replay_miss", "no recorded reply fits this request."))
        if not replies or (not replies.replay and (state.is_live or request.parsed.stored)):
            return None
        spare = self._given_back.get((request.key, job.repeat))
        found = spare.pop(0) if spare else replies.take(request.key, job.repeat, endpoint)
        if found or not replies.replay:
            return found
        differing = replies.first_difference(request.fields, job.case.id)
        problem = f"the recording has no reply to the agent's request (repeat {job.repeat})"
        problem += f", which differs in {differing}" if differing else ""
        raise CallError(Fault("replay_miss", f"{problem}. Use --reuse to call for what is new."))

    def discard(self, job: Job, calls: Iterable[Call]) -> list[Call]:
        """Undo a try that is to be run again. Return the calls that were paid for."""
        paid, reused = [], []
        for call in calls:
            if call.reused:
                reused.append(call)
            elif call.backend != "unseen":
                paid.append(replace(call, purpose="discarded", request=None, reply=None, wire=None))
        if job.replay:
            job.replay.waiting[:0] = reused
        for call in reused if self._caller.replies else ():
            self._given_back[call.key, job.repeat].append(call)
        return paid


def _mentioned_names(project: Project, argv: Sequence[str]) -> set[str]:
    """Search a command's words, the files that they name, and the project's code and .env files."""
    found = set(_NAMES.findall(" ".join(argv).encode(errors="replace")))
    for path in {*map(Path, argv), *project_files(project), *project.root.glob(".env*")}:
        with suppress(OSError, ValueError):
            is_code = path.suffix not in _NOT_CODE and ".github" not in path.parts
            if is_code and path.is_file() and path.stat().st_size <= _LARGEST:
                content = path.read_bytes()
                if b"_BASE" in content or b"EVALGATE_" in content:
                    found.update(_NAMES.findall(content))
    return {name.decode() for name in found}
