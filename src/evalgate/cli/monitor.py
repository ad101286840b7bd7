"""The `advanced monitor` commands."""

from collections.abc import Callable

from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.scope import Folders, Since, Traces, Until, WorkflowName
from evalgate.cli.shell import finish, open_project


def _command(verb: str, summary: str) -> Callable[..., None]:
    def command(
        traces: Traces = None,
        folders: Folders = None,
        workflow: WorkflowName = None,
        since: Since = None,
        until: Until = None,
        *,
        where: ProjectOptions,
        output: OutputOptions,
    ) -> None:
        from evalgate.commands import monitor
        from evalgate.commands.analyze.scope import Scope

        scope = Scope([*(traces or ()), *(folders or ())], workflow, since, until)
        finish(getattr(monitor, verb)(open_project(where), scope), output)

    command.__doc__ = summary
    return command


status = _command("monitor_status", "Show the success rate, latency, tokens and cost.")
cost = _command("monitor_cost", "Show what was spent, by model, step and day.")
quality = _command("monitor_quality", "Show each check's scores and their trend.")
