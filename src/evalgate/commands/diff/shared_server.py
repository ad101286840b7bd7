"""Whether a revision's run may have reached a server that runs the change's code."""

from collections.abc import Collection, Iterable
from ipaddress import ip_address

from evalgate.trials import Attempt, Trial

_PRIVATE_ENDINGS = (".local", ".localhost", ".internal", ".test", ".svc", ".lan")


def shared_server(unwatched: Collection[str], trials: Iterable[Trial]) -> str:
    """Say how users' own code may have left its checkout, as a clause; "" if it did not.

    A step that asks a model itself holds the system, so a public host is one of its tools. Nothing
    is known of `unwatched` steps, nor of a command's connections.
    """
    for step in (step for trial in trials for step in trial.steps):
        for attempt in step.attempts if step.kind in ("python", "command") else ():
            if places := _places(attempt):
                return f'step "{step.id}" reached {places[0]}, which both sides share'
            is_hidden = step.kind == "command" and attempt.capture == "not_seen"
            if is_hidden or step.id in unwatched:
                return f'step "{step.id}" may ask the change\'s server unseen'
    return ""


def _places(attempt: Attempt) -> list[str]:
    if attempt.capture == "not_seen":
        return attempt.unseen
    return [place for place in attempt.unseen if _is_private(place)]


def _is_private(place: str) -> bool:
    """A place is a host with or without its port, a socket or a program."""
    if " " in place:
        return place in ("a local socket", "the program curl", "the program wget")
    name, _, port = place.rpartition(":")
    host = (name if port.isdigit() and name else place).strip("[]")
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_ENDINGS)
