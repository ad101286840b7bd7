"""Recorded replies: traces are the cache."""

import os
import weakref
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile

import msgspec
from msgspec.structs import replace

from evalgate.base.files.text import MEGABYTE
from evalgate.base.values import to_json
from evalgate.models.model import ordered_key
from evalgate.trials.calls import Call
from evalgate.trials.record import Trial

_decode = msgspec.json.Decoder(Call).decode


class Replies:
    """Hands out each recorded reply at most once. With `replay`, any endpoint's will do."""

    def __init__(self, trials: Iterable[Trial], *, replay: bool) -> None:
        self.replay = replay
        # Only offsets stay in memory, however long the replies are.
        self._spool = SpooledTemporaryFile(8 * MEGABYTE)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._offsets: dict[str, list[int]] = {}
        seen: set[str] = set()
        for trial in trials:
            for call in trial.all_calls():
                if call.key and call.reply and call.id not in seen and self._serves(trial, call):
                    seen.add(call.id)
                    self._keep(call, trial.repeat)
        for offsets in self._offsets.values():
            offsets.reverse()

    def take(self, key: str, repeat: int, endpoint: str) -> Call | None:
        offsets = self._offsets.get(self._name(key, repeat, endpoint))
        if not offsets:
            return None
        self._spool.seek(offsets.pop(), os.SEEK_SET)
        return _decode(self._spool.readline())

    def _serves(self, trial: Trial, call: Call) -> bool:
        """A judge's unreadable reply is asked for again; reusing it would repeat the error."""
        judge_erred = trial.status == "error" and (not trial.fault or trial.fault.kind == "judge")
        return self.replay or not (judge_erred and call.purpose == "judge")

    def _keep(self, call: Call, repeat: int) -> None:
        name = self._name(ordered_key(call.key, call.request), repeat, call.endpoint)
        self._offsets.setdefault(name, []).append(self._spool.tell())
        self._spool.write(to_json(replace(call, request=None, reused=True)) + b"\n")

    def _name(self, key: str, repeat: int, endpoint: str) -> str:
        return f"{key} {repeat} {'' if self.replay else endpoint}"
