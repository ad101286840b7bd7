"""Whether a revision's run may have reached a server that runs the change's code."""

from collections.abc import Collection, Iterable
from ipaddress import ip_address
from pathlib import Path

from evalgate.base.files.text import repository_of
from evalgate.project.fingerprint import changed_files
from evalgate.runner.plan import Plan
from evalgate.runner.system import System
from evalgate.trials import Attempt, Trial

_PRIVATE_ENDINGS = (".local", ".localhost", ".internal", ".test", ".svc", ".lan")
_NOTES = ("README", "CHANGELOG")


def shared_server(unwatched: Collection[str], trials: Iterable[Trial]) -> str:
    """Say how users' own code may have left its checkout, as a clause; "" if it did not.

    This is where that is likely: nothing is known of `unwatched` steps, and a step that asks no
    model holds no system of its own. For the rest, see `possible_server`.
    """
    for step in (step for trial in trials for step in trial.steps):
        for attempt in step.attempts if step.kind in ("python", "command") else ():
            if places := _places(attempt):
                return f'step "{step.id}" reached {places[0]}, which both sides share'
            is_hidden = step.kind == "command" and attempt.capture == "not_seen"
            if is_hidden or step.id in unwatched:
                return f'step "{step.id}" may ask the change\'s server unseen'
    return ""


def possible_server(system: System, trials: Iterable[Trial]) -> str:
    """Say how steps that ask a model may also have asked a server, as a clause; "" if none can.

    The connections of commands and tools are not seen, and a public host may be a preview.
    """
    from evalgate.runner.tools.builtin import FILE_TOOLS

    local = {*FILE_TOOLS, "file_read", "file_ops"}
    reaching = {each.step.id for each in system.prepared_steps if {*each.step.tools} - local}
    for step in (step for trial in trials for step in trial.steps):
        for attempt in step.attempts:
            used_tools = step.id in reaching and attempt.tool_calls
            if used_tools or attempt.unseen or step.kind == "command":
                return f'step "{step.id}" may ask a server that the change alters'
    return ""


def may_alter_server(plan: Plan, system: System, commit: str) -> bool:
    """Tell whether the change edits any file but those that each side reads from its own copy."""
    project, changed = plan.project, changed_files(plan.project, commit)
    if changed is None or not (top := repository_of(project.root)):
        return True
    steps = [each.step for each in system.prepared_steps]
    names = [step.python or "" for step in steps]
    names += (tool.removeprefix("python:") for step in steps for tool in step.tools)
    modules = {
        name.partition(":")[0].removesuffix(".py").replace(".", "/")
        for name in names
        if ":" in name
    }
    words = [word for each in system.prepared_steps for word in each.argv]
    words += (word for server in project.config.mcp_servers.values() for word in server.argv)
    own = {*plan.answer_files(), *(project.root / word for word in words)}
    own |= {*project.workflow_files().values(), *project.prompt_files(plan.loaded.path).values()}
    own = {path.absolute() for path in own} | {project.root / "evalgate.yaml"}
    return not all(
        path in own
        or path.parent == project.rules_dir
        or path.stem in _NOTES
        or any(path.match(f"{module}.py") for module in modules)
        for path in (Path(top, name) for name in changed)
    )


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
