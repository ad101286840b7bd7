"""Recorded replies: traces are the cache."""

from collections.abc import Iterable

from msgspec.structs import replace

from evalgate.base.spool import Spool
from evalgate.models.model import ordered_key
from evalgate.models.replay import Fields, first_difference
from evalgate.trials.calls import Call
from evalgate.trials.record import Trial


class Replies:
    """Hands out each recorded reply at most once. With `replay`, any endpoint's will do."""

    def __init__(self, trials: Iterable[Trial], *, replay: bool) -> None:
        self.replay = replay
        self._spool = Spool(Call)
        self._offsets: dict[str, list[int]] = {}
        self._fields: dict[str, dict[str, dict[str, str]]] = {}  # of seen calls, by case and key
        seen: set[str] = set()
        for trial in trials:
            for call in trial.all_calls():
                if call.key and call.reply and call.id not in seen and self._serves(trial, call):
                    seen.add(call.id)
                    self._keep(call, trial.repeat)
                    if call.wire and replay:
                        self._fields.setdefault(trial.case.id, {})[call.key] = call.fields
        for offsets in self._offsets.values():
            offsets.reverse()

    def take(self, key: str, repeat: int, endpoint: str) -> Call | None:
        """Return the next unused reply to this request and repeat, if there is one."""
        offsets = self._offsets.get(self._name(key, repeat, endpoint))
        if not offsets:
            return None
        return self._spool.get(offsets.pop())

    def first_difference(self, asked: Fields, case_id: str) -> str:
        """Name the first field in which a seen request differs from the case's nearest, if any."""
        return first_difference(asked, self._fields.get(case_id, {}).values())

    def _serves(self, trial: Trial, call: Call) -> bool:
        """A judge's unreadable reply is asked for again; reusing it would repeat the error."""
        if trial.was_masked(call.reply):
            return False
        if call.wire and (call.wire.status != "whole" or trial.was_masked(call.wire)):
            return False
        judge_erred = trial.status == "error" and (not trial.fault or trial.fault.kind == "judge")
        return self.replay or not (judge_erred and call.purpose == "judge")

    def _keep(self, call: Call, repeat: int) -> None:
        name = self._name(ordered_key(call.key, call.request), repeat, call.endpoint)
        offset = self._spool.add(replace(call, request=None, reused=True))
        self._offsets.setdefault(name, []).append(offset)

    def _name(self, key: str, repeat: int, endpoint: str) -> str:
        return f"{key} {repeat} {'' if self.replay else endpoint}"
