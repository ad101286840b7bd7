"""The verb `eval`: today's checks on saved outputs."""

import shlex
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from evalgate.base.errors import UsageError
from evalgate.base.files.text import atomic_write, display_path
from evalgate.base.pool import for_each
from evalgate.base.values import pluralize
from evalgate.commands.rescore.files import (
    clear_results,
    clear_trace,
    rescored_path,
    write_results,
)
from evalgate.commands.rescore.matching import CaseMatcher, recorded_case, with_lost_case
from evalgate.commands.rescore.saved_outputs import Saved, from_rows, from_traces, has_output
from evalgate.commands.run.report import measure_report
from evalgate.gate.tally import Tally
from evalgate.models.budget import LocalBudget
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.report.model import Report, Section
from evalgate.runner.observer import Observer
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, ad_hoc_case, make_plan
from evalgate.runner.preparation import check_judges, open_services, saved_replies
from evalgate.runner.rescore import rescore_trial
from evalgate.runner.services import Services
from evalgate.runner.system import Job
from evalgate.spec import Case
from evalgate.trials import Trial
from evalgate.trials.reader import read_trials
from evalgate.trials.totals import Totals
from evalgate.trials.writer import TraceWriter

_SPREADSHEETS = (".csv", ".tsv", ".xlsx", ".yaml", ".yml")


async def rescore_saved(
    project: Project,
    workflow: str | LoadedWorkflow,
    sources: Sequence[str | Path],
    options: RunOptions,
    observer: Observer,
    *,
    results: Path | None = None,
) -> Report:
    """Measure only. The trials appear all at once, so that a part never looks like the whole."""
    pipe = observer.stdout() if options.trace == "-" else None
    named = Path(options.trace) if options.trace and not pipe else None
    if named:
        clear_trace(named, project, [*sources, *options.reuse], observer.note)
    if results:
        clear_results(results)
    loaded = load_workflow(project, workflow) if isinstance(workflow, str) else workflow
    saved, cases, rows = _gather(loaded, sources, options, observer)
    plan = _plan(loaded, options, [*cases, *rows])
    path = named or rescored_path(project, loaded.workflow.name)
    budget = None if options.max_budget_usd is None else LocalBudget(options.max_budget_usd)
    async with open_services(plan, observer, budget, saved_replies(plan, observer)) as services:
        check_judges(plan, services.caller)
        observer.planned(saved.count)
        with atomic_write(path) as file:
            scorer = _Scorer(plan, services, CaseMatcher(cases, saved.case_ids), rows)
            writer = TraceWriter(file)

            async def work(trial: Trial) -> None:
                writer.write(await scorer.score(trial))

            await for_each(saved.trials(), work, options.concurrency)
    if results:
        write_results(results, read_trials([path]))
    if pipe:
        with path.open("rb") as written:
            shutil.copyfileobj(written, pipe)
        pipe.flush()
    report = scorer.report(cases)
    report.notes += [*saved.notes, *plan.notes]
    report.traces = [display_path(path)]
    report.next = "" if pipe else f"evalgate advanced gate {shlex.quote(display_path(path))}"
    return report


def _gather(
    loaded: LoadedWorkflow, sources: Sequence[str | Path], options: RunOptions, observer: Observer
) -> tuple[Saved, list[Case], list[Case]]:
    """Return the outputs, today's cases, and the rows of a spreadsheet of outputs."""
    workflow = loaded.workflow
    sheets = [Path(s) for s in sources if Path(s).suffix.lower() in _SPREADSHEETS]
    if sheets and len(sources) > 1:
        raise UsageError(
            "a file of outputs is scored by itself. Name only one.", display_path(sheets[0])
        )
    has_cases = options.cases or workflow.cases is not None or loaded.cases is not None
    cases = loaded.load_cases(options.cases, () if sheets else options.columns) if has_cases else []
    if sheets:
        rows = loaded.load_cases(sheets[0], options.columns)
        return from_rows(workflow.name, rows), cases, rows
    if not sources and (options.cases or not workflow.steps) and any(map(has_output, cases)):
        return from_rows(workflow.name, cases), cases, []
    variant = next((name for name in options.variants if name != "all"), None)
    return from_traces(loaded, sources, variant, observer.note), cases, []


def _plan(loaded: LoadedWorkflow, options: RunOptions, cases: list[Case]) -> Plan:
    """No step runs, so the cases need not suit the steps, and a recording has no part."""
    workflow = loaded.workflow.model_copy(update={"recording": None})
    bare = replace(loaded, workflow=workflow, cases=[])
    plan = make_plan(loaded.project, bare, replace(options, cases=None, variants=[]))
    # Trials that match no case are scored too, and may bring an `expected` of their own.
    plan.cases = [replace(ad_hoc_case(""), expected=""), *cases]
    if not any(c.check.required for case in plan.cases for c in plan.systems[0].checkers(case)):
        problem = "the workflow has no required check. Add one, such as `equals` or a `judge`."
        raise UsageError(problem, workflow.place)
    return plan


class _Scorer:
    def __init__(
        self, plan: Plan, services: Services, matcher: CaseMatcher, rows: Sequence[Case]
    ) -> None:
        self._system, self._services, self._matcher = plan.systems[0], services, matcher
        self._rows = {row.id: row for row in rows}
        self._tallies: defaultdict[str, Tally] = defaultdict(Tally)
        self._counts: Counter[str] = Counter()
        self._skipped: set[str] = set()
        self._totals, self._began = Totals(), perf_counter()

    async def score(self, saved: Trial) -> Trial:
        matched = self._matcher.match(saved)
        case = matched or self._rows.get(saved.case.id) or recorded_case(saved)
        trial = await rescore_trial(saved, Job(self._system, case, saved.repeat), self._services)
        if (stop := self._services.stopped) and stop.exit_code == UsageError.exit_code:
            raise UsageError(stop.fault.message)
        if not matched and not self._rows:
            trial = with_lost_case(trial, saved)
        if saved.case.ad_hoc:
            self._skipped |= {c.name for c in self._system.checklist.for_case(case).left_out}
        self._counts["unmatched"] += not matched
        if saved.scores and trial.status != saved.status:
            self._counts[f"{saved.status} -> {trial.status}"] += 1
        earlier = {id(call) for call in saved.all_calls()}
        for call in trial.all_calls():
            if call.purpose == "judge" and id(call) not in earlier:
                self._totals.add_call(call)
        self._tallies[trial.variant].add(trial)
        self._services.observer.trial_finished(trial)
        return trial

    def report(self, cases: Sequence[Case]) -> Report:
        tallies, totals = dict(sorted(self._tallies.items())), self._totals
        seen = {case_id for tally in tallies.values() for case_id in tally.rows}
        totals.cases, totals.trials = len(seen), sum(tally.trials for tally in tallies.values())
        totals.seconds = perf_counter() - self._began
        report = measure_report(tallies, (), gate=False, planned=totals.trials)
        report.kind, report.totals = "eval", totals
        if any(case.unchecked for tally in tallies.values() for case in tally.cases):
            report.verdict = "inconclusive"
        unmatched, absent = self._counts["unmatched"], sum(case.id not in seen for case in cases)
        changed = {name: n for name, n in sorted(self._counts.items()) if name != "unmatched"}
        if changed:
            rows = [[name, pluralize(number, "trial")] for name, number in changed.items()]
            report.sections.append(Section("Changed by today's checks", rows=rows))
        report.data |= {"changed": changed, "unmatched": unmatched, "cases_without_trials": absent}
        report.notes += self._notes(unmatched if cases else 0, absent)
        return report

    def _notes(self, unmatched: int, absent: int) -> Iterator[str]:
        if unmatched:
            yield f"{pluralize(unmatched, 'trial')} matched no case, so the saved case was used."
        if absent:
            yield f"Nothing was saved for {absent:,} of today's cases."
        if self._skipped:
            yield f"Skipped where there is no `expected`: {', '.join(sorted(self._skipped))}."
        if self._services.stopped:
            yield f"Stopped early: {self._services.stopped.fault.message}"
