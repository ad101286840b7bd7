"""`advanced improve -d TRACES`: edits suggested by failures alone. No gate has seen them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from evalgate.analyze import CAUSES
from evalgate.analyze.clusters import Analysis, Cluster
from evalgate.base.errors import InconclusiveError, UsageError, suggest
from evalgate.base.files.text import display_path, read_text
from evalgate.base.values import pluralize, shorten
from evalgate.commands.analyze.scope import Scope, ScopeReader
from evalgate.commands.improve.edits import PromptEdit
from evalgate.commands.improve.fixed import fixed_passages
from evalgate.commands.improve.options import ImproveOptions
from evalgate.commands.improve.outputs import write_edits
from evalgate.commands.improve.proposer import (
    UnusableRewriteError,
    read_rewrite,
    record_of,
    rewrite_request,
)
from evalgate.commands.improve.targets import edit_of
from evalgate.models import Caller, CallError, RunStopped, resolve_model
from evalgate.project.folder import Project
from evalgate.project.workflows import load_workflow
from evalgate.report.model import Report, Section
from evalgate.report.wording import dollars
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.trials import Call, Request, no_usage

CLUSTERS_A_PROMPT = 3
_SURE_FROM, _FAIR_FROM = 10, 3  # failures
_PLAIN_CAUSES = ("format", "empty", "truncation", "refusal")  # one sentence usually cures these


async def suggest_edits(
    project: Project, scope: Scope, options: RunOptions, asked: ImproveOptions, observer: Observer
) -> Report:
    """Ask the proposer once for each prompt behind failures. With `dry_run`, write nothing."""
    if asked.apply and not (asked.unvalidated or options.dry_run):
        raise UsageError(
            "these suggestions are tested on no case. To write them anyway, add --unvalidated; "
            "to test them, run `evalgate advanced improve WORKFLOW`."
        )
    reading = ScopeReader(project, scope)
    analysis = Analysis(reading)
    report = Report("improve", "", notes=reading.notes, traces=reading.files)
    report.read_trials = reading.again
    blamed = _by_prompt(project, analysis.clusters, asked.roles, report.notes)
    if asked.max_calls is not None and len(blamed) > asked.max_calls:
        report.notes.append(
            f"--max-calls left out {pluralize(len(blamed) - asked.max_calls, 'prompt')}."
        )
        blamed = dict(list(blamed.items())[: asked.max_calls])
    edits = await _rewrite(project, blamed, options, asked, observer, report) if blamed else []
    source = pluralize(reading.count, "trial")
    report.headline = f"UNVALIDATED: {pluralize(len(edits), 'suggested edit')} from {source}"
    if not blamed:
        report.headline = f"Nothing to suggest: {source} show no failure that a prompt could cure."
    elif not edits:
        report.verdict, report.headline = "fail", "The proposer gave no usable edit."
    for edit in edits:
        title = f'Prompt "{edit.role}": unvalidated, {edit.confidence} confidence'
        report.sections.append(Section(title, rows=[[cluster] for cluster in edit.clusters]))
        report.sections.append(Section(text=edit.diff, syntax="diff"))
    report.data |= {"validated": False, "edits": edits, "applied": False}
    if edits and asked.apply and not options.dry_run:
        write_edits(report, edits)
    return report


def _by_prompt(
    project: Project, clusters: Sequence[Cluster], roles: Sequence[str], notes: list[str]
) -> dict[Path, list[Cluster]]:
    """Group the clusters that a prompt could cure by its file, the largest first."""
    blamed = defaultdict(list)
    for role in roles:
        if not project.prompt_path(role):
            raise UsageError(
                f'there is no prompt "{role}". {suggest(role, project.prompt_files())}'
            )
    for cluster in clusters:
        if not CAUSES[cluster.cause].in_prompt:
            notes.append(f"Not a matter of prompts: {_described(cluster)}. {cluster.fix}")
        elif (path := _prompt_file(project, cluster)) is None:
            notes.append(f"No prompt file was found for: {_described(cluster)}.")
        elif not roles or path.stem in roles:
            blamed[path].append(cluster)
    return blamed


def _prompt_file(project: Project, cluster: Cluster) -> Path | None:
    """Traces of other tools may name no role; the workflow does, or else the step's id is it."""
    near = project.workflow_files().get(cluster.workflow)
    role = cluster.role
    if not role and near:
        steps = load_workflow(project, str(near)).workflow.steps
        role = next((step.role or "" for step in steps if step.id == cluster.step), "")
    return project.prompt_path(role or cluster.step, near)


async def _rewrite(
    project: Project,
    blamed: dict[Path, list[Cluster]],
    options: RunOptions,
    asked: ImproveOptions,
    observer: Observer,
    report: Report,
) -> list[PromptEdit]:
    name = asked.proposer or next(iter(options.models), project.config.model)
    model = resolve_model(name, project.config)
    prompts = {path: read_text(path) for path in blamed}
    for path, prompt in prompts.items():
        fixed_passages(prompt, display_path(path))
    calls: list[Call] = []
    edits: list[PromptEdit] = []
    async with Caller(max_budget_usd=options.max_budget_usd, note=observer.note) as caller:
        caller.check(model)
        for path, prompt in prompts.items():
            clusters = blamed[path][:CLUSTERS_A_PROMPT]
            observer.note(f"Asking {model.name} about {display_path(path)}")
            request = _request(prompt, clusters)
            try:
                reply = await caller.converse(
                    model, request, repeat=0, calls=calls, purpose="proposer", max_turns=1
                )
                text = read_rewrite(prompt, reply)
            except UnusableRewriteError as problem:
                report.notes.append(
                    f"The rewrite of {display_path(path)} was set aside: {problem}."
                )
            except CallError as error:
                if isinstance(error, RunStopped) and error.exit_code == UsageError.exit_code:
                    raise UsageError(error.fault.message) from None
                if not edits:
                    raise InconclusiveError(error.fault.message) from None
                report.notes.append(f"Stopped early: {error.fault.message}")
                break
            else:
                edit = edit_of(project, path.stem, path, prompt, text, validated=False)
                described = list(map(_described, clusters))
                edits.append(
                    replace(edit, clusters=described, confidence=_confidence(blamed[path]))
                )
    cost = sum((call.usage for call in calls), no_usage()).cost_usd
    report.data = {"calls": len(calls), "cost_usd": cost}
    report.notes.append(f"{pluralize(len(calls), 'call')} to {model.name}, cost {dollars(cost)}")
    return edits


def _request(prompt: str, clusters: Sequence[Cluster]) -> Request:
    records = [
        record_of(each.trial, each.failure.role, each.failure)
        | {"Failures of this kind": str(cluster.count)}
        for cluster in clusters
        for each in cluster.examples
    ]
    return rewrite_request(prompt, records)


def _described(cluster: Cluster) -> str:
    title, times = CAUSES[cluster.cause].title, pluralize(cluster.count, "time")
    reason = shorten(cluster.reasons.most_common(1)[0][0])
    return f'{title} at step "{cluster.step}", {times} ({reason})'


def _confidence(clusters: Sequence[Cluster]) -> Literal["high", "medium", "low"]:
    """How clearly the failures point to one edit. It says nothing of whether the edit works."""
    largest = clusters[0]
    dominant = 2 * largest.count > sum(cluster.count for cluster in clusters)
    if largest.count >= _SURE_FROM and dominant and largest.cause in _PLAIN_CAUSES:
        return "high"
    return "medium" if largest.count >= _FAIR_FROM else "low"
