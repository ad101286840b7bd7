"""`advanced calibrate`: a judge against people's labels."""

from collections import defaultdict
from dataclasses import asdict
from statistics import fmean

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.checks.base import DEFAULT_THRESHOLD
from evalgate.commands.calibrate.figures import measure
from evalgate.commands.calibrate.labels import read_evidence
from evalgate.commands.calibrate.options import CalibrationOptions
from evalgate.commands.calibrate.sections import cautions, sections
from evalgate.project.folder import Project
from evalgate.report.model import Report
from evalgate.report.wording import percent
from evalgate.runner.observer import Observer
from evalgate.trials import Score
from evalgate.trials.selection import select_runs

Scores = dict[str, dict[tuple[str, str, str], list[Score]]]  # by judge, then by system and case


async def calibrate(project: Project, options: CalibrationOptions, observer: Observer) -> Report:
    """Measure a judge against labels, from recorded verdicts or by running it."""
    _refuse_idle_options(options)
    report, name, threshold = Report("calibrate", ""), options.check, DEFAULT_THRESHOLD
    saved = _saved_scores(project, options, report) if options.traces else {}
    judging = digest = stopped = None
    if options.workflow:
        from evalgate.commands.calibrate.judging import plan_judging

        judging = plan_judging(project, options)
        name, digest, threshold = judging.judge.name, judging.judge.digest, judging.threshold
    threshold = threshold if options.threshold is None else options.threshold
    others = _judged_passes(saved, name, digest, threshold, report) if saved else []
    if judging:
        evidence, run = await judging.run(observer)
        report.workflow, report.totals, report.traces = judging.workflow, run.totals, [run.trace]
        stopped = run.stopped
        if stopped:
            report.notes.append(f"Stopped early: {stopped} To go on, add --reuse {run.trace}")
    else:
        evidence = read_evidence(options)
    if not any(row.human is not None for row in evidence.rows):
        raise UsageError("no row has a person's label. Fill some in.", display_path(options.labels))
    figures = measure(evidence, threshold, others)
    at = figures.current
    if at.agreement and at.kappa:
        counted_ones = pluralize(figures.labelled - figures.unanswered, "label")
        agrees = f"agrees with {percent(at.agreement.mean)} of {counted_ones}"
        report.headline = f"{name or 'the judge'} {agrees}, kappa {at.kappa.mean:.2f}"
    else:
        report.headline = "the judge needs verdicts on outputs of both kinds, good and bad"
    report.verdict = "inconclusive" if stopped or not at.kappa else None
    report.sections = sections(figures, evidence.pairwise)
    report.notes += cautions(figures)
    if unjudged := sum(row.human is None and row.score is None for row in evidence.rows):
        report.notes.append(
            f"Left out, with neither label nor verdict: {pluralize(unjudged, 'row')}."
        )
    data = asdict(figures)
    report.data = {"check": name, "pairwise": evidence.pairwise, **data.pop("current"), **data}
    return report


def _refuse_idle_options(options: CalibrationOptions) -> None:
    if options.workflow and options.only:
        raise UsageError("--only chooses among recorded verdicts. Drop it, or --workflow.")
    if options.model and options.traces:
        raise UsageError("the traces were scored by the workflow's own judge. Drop -m, or -d.")
    if not options.workflow and (options.model or options.reuse):
        raise UsageError("-m and --reuse are for running a judge. Name its --workflow.")
    if options.check and not (options.workflow or options.traces):
        raise UsageError("--check names a judge of a workflow. Add --workflow, or -d.")


def _saved_scores(project: Project, options: CalibrationOptions, report: Report) -> Scores:
    workflow = None
    if options.workflow:
        from evalgate.project.workflows import load_workflow

        workflow = load_workflow(project, options.workflow).workflow.name
    selection = select_runs(options.traces, workflow=workflow, note=report.notes.append)
    saved: Scores = defaultdict(lambda: defaultdict(list))
    for trial in selection.trials():
        for score in trial.scores:
            if score.is_judge:
                saved[score.name][trial.workflow, trial.variant, trial.case.id].append(score)
    if not saved:
        raise UsageError("these traces hold no judge's scores. Name others.", options.traces[0])
    report.notes += [*selection.chosen, *selection.gaps]
    return saved


def _judged_passes(
    saved: Scores, name: str | None, digest: str | None, threshold: float, report: Report
) -> list[float]:
    """Return for each case the share of its verdicts that pass, so that repeats count once."""
    if name is None and len(saved) > 1:
        raise UsageError(f"the traces have several judges: {', '.join(saved)}. Pass --check.")
    if name is not None and name not in saved:
        raise UsageError(f'the traces have no judge "{name}". {suggest(name, saved)}')
    cases = saved[name or next(iter(saved))]
    if len({key[:2] for key in cases}) > 1:
        raise UsageError("the traces hold several workflows or variants. Give -d one run's trace.")
    if digest and any(s.digest not in ("", digest) for scores in cases.values() for s in scores):
        raise UsageError(f'"{name}" was edited after these traces. Run the workflow again.')
    verdicts = (
        [s.score >= threshold for s in scores if s.score is not None and not s.skipped]
        for scores in cases.values()
    )
    passes = [fmean(each) for each in verdicts if each]
    if left_out := len(cases) - len(passes):
        report.notes.append(
            f"The pass rate is of judged cases alone: {left_out:,} of {len(cases):,} in the traces "
            "failed earlier or got no verdict."
        )
    return passes
