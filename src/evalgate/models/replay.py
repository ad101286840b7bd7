"""One recorded trial's replies, served to a new trial for as long as it asks the same."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec.structs import asdict, replace

from evalgate.base.values import digest
from evalgate.models.model import Model
from evalgate.trials.calls import Call, Request

Fields = Mapping[str, str]  # a digest of each part of a request, in order, by a name users know
MissKind = Literal["differs", "extra", "endpoint", "remote"]
_TUNED = re.compile(r"ft[:-]|tunedModels/|projects/")
# Parameters through which a provider supplies part of the system, or runs part of it.
_REMOTE = (
    *("prompt", "conversation", "container", "mcp_servers", "cachedContent", "tools"),
    *("previous_response_id", "web_search_options"),
)


class Miss(NamedTuple):
    """Why a request got no recorded reply.

    `differs`: `detail` is its first field that does. `extra`: the recording had no more requests.
    `endpoint`: the server named in `detail` may change behind an unchanged request.
    `remote`: the request names `detail`, which lives at the provider.
    """

    kind: MissKind
    detail: str = ""


class Replay:
    """Serves each recorded reply once, by its request's key, and equal requests in their order.

    After the first request of a step that it cannot serve, it serves nothing more. A judge's
    request that it cannot serve goes live alone. Use one for one trial.
    """

    def __init__(self, calls: Iterable[Call], *, trusted: bool = False, live: bool = True) -> None:
        """`trusted` allows any endpoint. Without `live`, a miss must not be sent at all."""
        self.waiting = list(calls)
        self.trusted, self.live = trusted, live
        self.miss: Miss | None = None

    def take(
        self,
        key: str,
        endpoint: str,
        fields: Callable[[], Fields],
        *,
        obstacle: Miss | None = None,
        is_judge: bool = False,
    ) -> Call | None:
        """Return the recorded call, marked as reused, or None if this one must be made.

        `key` and `endpoint` are those of `Call`. `fields` is asked only to explain a miss.
        `obstacle` says why the request may not hold the whole system, if so.
        """
        if self.miss:
            return None
        if obstacle and obstacle.kind == "endpoint" and self.trusted:
            obstacle = None
        for at, call in enumerate(() if obstacle else self.waiting):
            if call.key == key and call.endpoint == endpoint:
                return replace(self.waiting.pop(at), reused=True)
        if not is_judge:
            self.miss = obstacle or self._nearest(fields())
        return None

    def _nearest(self, asked: Fields) -> Miss:
        if not (recorded := [call.fields for call in self.waiting if call.purpose == "step"]):
            return Miss("extra")
        return Miss("differs", first_difference(asked, recorded) or "the server's address")


def first_difference(asked: Fields, recorded: Iterable[Fields]) -> str:
    """Name the first difference from the recorded request that has the fewest, if it has any."""
    differences = (
        [name for name in {**asked, **other} if asked.get(name) != other.get(name)]
        for other in recorded
    )
    fewest: list[str] = min(differences, key=len, default=[])
    return fewest[0] if fewest else ""


def is_public(model_id: str) -> bool:
    """Whether an id names a model that a provider offers to all, and not a team's tuned one."""
    return not _TUNED.match(model_id)


def obstacle_to(model: Model, request: Request) -> Miss | None:
    """Say why a model step's request may not hold its whole system, if so."""
    remote = [tool.name for tool in request.tools if tool.schema is None]
    remote += [name for name in _REMOTE if name in request.params]
    remote += ["a file's URL" for m in request.messages for a in m.attachments if not a.digest]
    if remote:
        return Miss("remote", remote[0])
    if model.backend == "claude-cli":
        return Miss("endpoint", "the claude program")
    if not model.is_first_party:
        return Miss("endpoint", model.address or model.backend)
    return None if is_public(model.id) else Miss("endpoint", model.id)


def fields_of(model_id: str, request: Request) -> dict[str, str]:
    """Digest each part of a model step's request."""
    parts = {"model": model_id, **{k: v for k, v in asdict(request).items() if v}}
    messages = {f"messages[{i}]": message for i, message in enumerate(parts.pop("messages", ()))}
    return {name: digest(part)[:8] for name, part in (parts | messages).items()}
