"""Rules over saved trials, or over a file of results."""

from collections.abc import Sequence
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.commands.diff.criteria import GateCriteria
from evalgate.commands.diff.sections import (
    argument_for,
    command_for,
    joined,
    rule_outcomes,
    rule_sections,
    title_of,
    unsettled,
)
from evalgate.commands.diff.staleness import ABOUT_THE_TRACE, run_options, unproven
from evalgate.commands.diff.verdict import compare_finished
from evalgate.commands.run.report import case_outcomes, case_sections, describe, summarise
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.files import Snapshot, find_snapshot, snapshot_files
from evalgate.gate.comparison import Comparison
from evalgate.gate.metric_names import find_metric
from evalgate.gate.readings import select_cases
from evalgate.gate.rules import evaluate_rules, worst
from evalgate.gate.tally import Tally, tally_trials
from evalgate.project.folder import Project
from evalgate.project.rules import (
    DEFAULT_RULES,
    RuleSet,
    named_rules,
    own_rules,
    rule_files,
    workflow_named,
)
from evalgate.report.model import Report, Section
from evalgate.spec import Rule
from evalgate.trials.importers.results_file import read_results
from evalgate.trials.lines import Note, no_note
from evalgate.trials.runs import Part, split_variant
from evalgate.trials.selection import Selection, select_runs


async def gate_traces(
    project: Project,
    sources: Sequence[str | Path],
    given: RuleSet,
    *,
    workflow: str | None = None,
    variant: str | None = None,
    baseline: Path | None = None,
    note: Note = no_note,
) -> Report:
    """Gate the newest run of each workflow and variant. `given` rules replace the default ones.

    A run that is found in a folder must stand for today's system. The verdict on a named or
    imported trace is about that trace.
    """
    selection = select_runs(sources, workflow=workflow, variant=variant, note=note, pooled=False)
    reports = []
    for key, tally in tally_trials(selection.trials()).items() if not selection.gaps else ():
        found = given if given.rules else _default_rules(project, tally.workflow)
        reports.append(
            await _gate(project, selection, selection.newest[key], tally, found, baseline)
        )
    if reports and not workflow and any(Path(source).is_dir() for source in sources):
        ran = {name for name, _ in selection.newest}
        guarded = {
            Snapshot.open(path).first.workflow for path in snapshot_files(project.snapshots_dir)
        }
        fix = "Run it, or gate only the others with --workflow."
        reports += [
            unsettled("gate", f"{name}: it has a snapshot, but no run here", [fix], name)
            for name in sorted(guarded - ran)
            if any(part.run.kind != "imported" for part in selection.newest.values())
        ]
    if selection.gaps:
        report = unsettled("gate", "the run is incomplete", selection.gaps)
    elif not reports:
        report = unsettled("gate", "there are no trials", ["Make some with `evalgate run`."])
    else:
        report = joined(reports)
    report.notes += selection.chosen
    report.traces = [display_path(path) for path in selection.files]
    report.read_trials = selection.trials
    return report


def gate_results(project: Project, results: Path, files: Sequence[Path] = ()) -> Report:
    """Gate eddgate's file of results, in which each result counts as one case."""
    found = named_rules(project, files or [Path(DEFAULT_RULES)])
    tally = Tally(read_results(results))
    if not tally.trials:
        return unsettled(
            "gate", f"{display_path(results)} holds no results", ["Evaluate some first."]
        )
    return gate_report(tally, found)


def gate_report(tally: Tally, found: RuleSet, comparison: Comparison | None = None) -> Report:
    """Apply rules to a tally. Those that compare with a snapshot need `comparison`."""
    for rule in found.rules:
        _refuse_unchecked(rule, tally)
    results = evaluate_rules(found.rules, tally, comparison)
    doubts = [reason.text for reason in comparison.blind_spots] if comparison else []
    if any(result.verdict == "inconclusive" for result in results):
        doubts.append(
            f"Fix the cause of the errors, and run those trials again: {tally.commonest_error()}"
            if tally.errors
            else "Supply the missing values, or narrow the rule to the cases that have them."
        )
    verdicts = [result.verdict for result in results]
    verdict = worst([*verdicts, "inconclusive"] if doubts else verdicts)
    title = title_of(tally.workflow, tally.variant)
    held = f"{verdicts.count('pass')} of {pluralize(len(results), 'rule')} held"
    report = Report("gate", f"{title}: {held}; {describe(tally)}", verdict, tally.workflow)
    report.sections = rule_sections(results)
    if verdict != "pass":
        report.sections += [*case_sections(tally), *(Section(text=doubt) for doubt in doubts)]
    report.notes = [f"Rules from {', '.join(found.sources)}."]
    report.outcomes = rule_outcomes(title, results)
    if doubts:
        report.outcomes += unsettled("gate", title, doubts, title).outcomes
    report.outcomes += case_outcomes(title, tally, decisive=False)
    report.data = {"variant": tally.variant, **summarise(tally), "rules": results}
    report.data["reasons"] = doubts
    return report


def _default_rules(project: Project, name: str) -> RuleSet:
    loaded = workflow_named(project, name)
    own = own_rules(project, name, loaded)
    if not (loaded or own.rules or rule_files(project.rules_dir, DEFAULT_RULES)):
        problem = f'no workflow file here is named "{name}", so its rules are unknown.'
        raise UsageError(f"{problem} Pass --rules, or its folder with -w.")
    return own if own.rules else named_rules(project, [Path(DEFAULT_RULES)])


async def _gate(
    project: Project,
    selection: Selection,
    part: Part,
    tally: Tally,
    found: RuleSet,
    source: Path | None,
) -> Report:
    name, title = part.workflow, title_of(part.workflow, part.variant)
    old = None
    if any(rule.needs_baseline for rule in found.rules):
        old = Baseline(find_snapshot(project, name, part.variant, source), found.rules)
        own = (t for t in selection.trials() if (t.workflow, t.variant) == (name, part.variant))
        new = Tally(trial for trial in own if old.is_new(trial, named=selection.named))
        if not new.trials:
            fix = "These rules compare with the snapshot. Run the workflow again."
            return unsettled("gate", f"{name}: there are no new trials", [fix], name)
    as_it_is = selection.named or part.run.kind == "imported"
    for each in () if as_it_is else (tally, new) if old else (tally,):
        if problem := unproven(project, part, each):
            fix = "Run it again, or name its trace to judge that alone."
            headline = f"{title}: the saved run is stale or partial"
            report = unsettled("gate", headline, [f"{problem} {fix}"], name)
            report.next = command_for(
                "run",
                argument_for(project, name),
                split_variant(part.variant, part.run.models)[0],
            )
            return report
    comparison = None
    if old:
        criteria = GateCriteria(workflow_named(project, name), found.rules, None)
        comparison = await compare_finished(criteria, old, new)
    report = gate_report(tally, found, comparison)
    report.notes += filter(None, [ABOUT_THE_TRACE if as_it_is else run_options(part)])
    return report


def _refuse_unchecked(rule: Rule, tally: Tally) -> None:
    metric = find_metric(rule.metric, rule.step, tally)
    if not metric or metric.family != "score":
        return
    on_passes = any(kind == "pass" for kind, _ in metric.keys)
    chosen = zip(tally.cases, select_cases(tally, rule.tag, rule.split), strict=True)
    blind = [c for c, wanted in chosen if wanted and c.unchecked and (on_passes or not c.checks)]
    if blind:
        raise UsageError(
            f'{pluralize(len(blind), "case")}, such as "{blind[0].id}", had no required check, so '
            f'"{rule.label}" would say nothing about them. Add a check to the workflow, then run '
            "it again or rescore the trace with `evalgate advanced eval`.",
            rule.place,
        )
