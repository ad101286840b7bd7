"""Rules over saved trials, or over a file of results."""

from collections.abc import Sequence
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.commands.diff.sections import (
    joined,
    rule_outcomes,
    rule_sections,
    title_of,
    unsettled,
)
from evalgate.commands.run.report import case_outcomes, case_sections, describe, summarise
from evalgate.commands.snapshot.baseline import Baseline
from evalgate.commands.snapshot.files import find_snapshot
from evalgate.gate.comparison import Comparison, compare
from evalgate.gate.metric_names import find_metric
from evalgate.gate.readings import select_cases
from evalgate.gate.rules import evaluate_rules, worst
from evalgate.gate.tally import Tally, tally_trials
from evalgate.project.folder import Project
from evalgate.project.rules import DEFAULT_RULES, RuleSet, named_rules, own_rules, workflow_named
from evalgate.report.model import Report, Section
from evalgate.spec import Rule
from evalgate.trials.importers.results_file import read_results
from evalgate.trials.lines import Note, no_note
from evalgate.trials.selection import Selection, select_runs


def gate_traces(
    project: Project,
    sources: Sequence[str | Path],
    given: RuleSet,
    *,
    workflow: str | None = None,
    variant: str | None = None,
    baseline: Path | None = None,
    note: Note = no_note,
) -> Report:
    """Gate the newest run of each workflow and variant. `given` rules replace the default ones."""
    selection = select_runs(sources, workflow=workflow, variant=variant, note=note)
    named = not any(Path(source).is_dir() for source in sources)
    reports = []
    for (name, arm), tally in (
        tally_trials(selection.trials()).items() if not selection.gaps else ()
    ):
        found = given if given.rules else _default_rules(project, name)
        comparison = None
        if any(rule.needs_baseline for rule in found.rules):
            old = Baseline(find_snapshot(baseline or project.snapshots_dir, name, arm), found.rules)
            comparison = _compared(old, tally, selection, named)
        if comparison and not comparison.pairing.new.trials:
            fix = "These rules compare with the snapshot. Run the workflow again."
            reports.append(unsettled("gate", f"{name}: there are no new trials", [fix], name))
        else:
            reports.append(gate_report(tally, found, comparison))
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


def gate_results(project: Project, results: Path, rule_files: Sequence[Path] = ()) -> Report:
    found = named_rules(project, rule_files or [Path(DEFAULT_RULES)])
    tally = Tally(read_results(results))
    if not tally.trials:
        return unsettled(
            "gate", f"{display_path(results)} holds no results", ["Evaluate some first."]
        )
    return gate_report(tally, found)


def gate_report(tally: Tally, found: RuleSet, comparison: Comparison | None = None) -> Report:
    for rule in found.rules:
        _refuse_unchecked(rule, tally)
    results = evaluate_rules(found.rules, tally, comparison)
    doubts = list(comparison.blind_spots) if comparison else []
    if any(result.verdict == "inconclusive" for result in results):
        doubts.append(
            f"Run the trials that ended in an error again, with --resume: {tally.commonest_error()}"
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
    if not (loaded or own.rules or any(project.rules_dir.glob(f"{DEFAULT_RULES}.y*ml"))):
        problem = f'no workflow file here is named "{name}", so its rules are unknown.'
        raise UsageError(f"{problem} Pass --rules, or its folder with -w.")
    return own if own.rules else named_rules(project, [Path(DEFAULT_RULES)])


def _compared(baseline: Baseline, tally: Tally, selection: Selection, named: bool) -> Comparison:
    """Compare the trials that the snapshot has not counted."""
    own_runs = frozenset(baseline.snapshot.record.runs)
    new = Tally(
        trial
        for trial in selection.trials()
        if (trial.workflow, trial.variant) == (tally.workflow, tally.variant)
        and trial.run.id not in own_runs
        and not baseline.has_counted(trial)
        and (named or not baseline.postdates(trial))
    )
    return compare(baseline.tally, new)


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
