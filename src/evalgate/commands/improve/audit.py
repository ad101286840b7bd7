"""The report of a run of `advanced improve`: the verdict, and all that it rests on."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from evalgate.analyze import CAUSES, diagnose
from evalgate.base.values import digest, pluralize
from evalgate.commands.improve.acceptance import CandidateTests, HeldOutTrials
from evalgate.commands.improve.candidate import Candidate, Entry
from evalgate.commands.improve.candidate_runner import CandidateRunner
from evalgate.commands.improve.examples import quoted_answers
from evalgate.commands.improve.journal import Finalist
from evalgate.commands.improve.results import case_results, case_section, rates_section
from evalgate.commands.improve.setup import Setup
from evalgate.commands.improve.splits import HELD_OUT, TRAIN, VALIDATION
from evalgate.gate.comparison import join_names
from evalgate.report.model import Report, Section
from evalgate.report.wording import percent
from evalgate.runner.active import ActiveRun
from evalgate.trials import Trial
from evalgate.trials.verdict import Verdict

_DECISIONS = {"pass": "accepted", "fail": "rejected", "inconclusive": "undecided"}


@dataclass
class Audit:
    """What a run has found so far. `gated` is set once a finalist has been tested."""

    setup: Setup
    started: datetime
    runner: CandidateRunner
    entries: list[Entry] = field(default_factory=list)
    search_ended: str = ""
    nothing_to_fix: bool = False
    gated: tuple[Finalist, HeldOutTrials, CandidateTests] | None = None


def plan_report(setup: Setup) -> Report:
    """Return the report of a dry run: the splits, and how the calls would be shared."""
    settings, splits, name = setup.settings, setup.splits, setup.plan.workflow.name
    shares = setup.shares(settings.max_calls // setup.calls_a_trial)
    sizes = {TRAIN: splits.train, VALIDATION: splits.validation, HELD_OUT: splits.held_out}
    task = "judge the candidate" if setup.given else f"tune {', '.join(setup.targets.prompts)}"
    gate = shares.gate * setup.calls_a_trial
    rows = [[split, pluralize(len(cases), "case")] for split, cases in sizes.items()]
    return Report(
        "dry-run",
        f"{name}: would {task} in at most {pluralize(settings.max_calls, 'call')}",
        workflow=name,
        sections=[Section(rows=rows), *_diffs(setup, setup.given.prompts if setup.given else {})],
        notes=[
            *setup.plan.notes,
            f"The gate would take {pluralize(shares.held_out, 'held-out case')} and about "
            f"{pluralize(gate, 'call')}. Nothing was called or written.",
        ],
        data={"max_calls": settings.max_calls, "splits": splits.names},
    )


def audit_report(audit: Audit, run: ActiveRun) -> Report:
    """Return the run's report. Its verdict is `pass` only if a candidate was accepted."""
    setup, runner = audit.setup, audit.runner
    name = setup.plan.workflow.name
    report = Report("improve", "", workflow=name, totals=run.totals, notes=run.notes)
    report.traces = [run.trace]
    causes = {"baseline": _causes(runner.trials_of(runner.baseline))}
    if audit.gated:
        finalist, evidence, decision = audit.gated
        audit.entries = finalist.entries
        # Side by side, causes mean something only on the same cases.
        causes = {
            side: _causes([trial for trial in trials if trial.case.id in evidence.shared])
            for side, trials in (("baseline", evidence.baseline), ("candidate", evidence.candidate))
        }
        _add_gate(report, setup, finalist, evidence, decision)
        candidate = Candidate(finalist.origin, finalist.prompts)
        report.data |= {"a": runner.system.variant, "b": runner.system_of(candidate).variant}
    else:
        report.verdict, reason = _why_no_finalist(audit, run)
        report.headline = f"{name}: no candidate. {reason}"
        report.data = {"reasons": [reason], "overfitting": False, "edits": []}
    assert report.verdict
    report.sections += [_causes_section(causes), _entries_section(audit.entries)]
    report.sections += _diffs(setup, audit.gated[0].prompts if audit.gated else {})
    if audit.search_ended and not run.stopped:
        report.notes.append(f"The search ended early, as {audit.search_ended}.")
    if report.verdict == "inconclusive" and runner.calls >= setup.settings.max_calls:
        report.notes.append(f"The calls ran out. Raise --max-calls and --resume {run.trace}")
    if report.verdict == "fail":
        report.next = f"evalgate analyze -d {shlex.quote(run.trace)}"
    report.data |= {
        "decision": _DECISIONS[report.verdict],
        "causes": causes,
        "candidates": audit.entries,
        **_provenance(audit),
    }
    return report


def _why_no_finalist(audit: Audit, run: ActiveRun) -> tuple[Verdict, str]:
    trials = audit.runner.trials_of(audit.runner.baseline)
    if run.stopped:
        return "inconclusive", "The run stopped before the gate."
    if trials and all(trial.status == "error" for trial in trials):
        return "inconclusive", f"Every trial ended in an error: {trials[0].reason}"
    if audit.search_ended and not audit.entries:
        return "fail", "The budget left no room to try one beside the gate's share. Raise it."
    if audit.nothing_to_fix:
        return "fail", "The prompt already meets the target on the validation cases."
    return "fail", "None beat the prompt in use on the validation cases."


def _add_gate(
    report: Report,
    setup: Setup,
    finalist: Finalist,
    evidence: HeldOutTrials,
    decision: CandidateTests,
) -> None:
    report.verdict = verdict = decision.verdict
    gain, rates, results = decision.gain, evidence.rates(), case_results(evidence)
    report.headline = f"{report.workflow}: candidate {_DECISIONS[verdict]}."
    if held := rates.get(HELD_OUT):
        before, after = percent(held.baseline), percent(held.candidate)
        report.headline += f" Held-out pass rate {before} -> {after}"
        if not evidence.unknown(evidence.held_out):
            bounds = (100 * min(1, max(-1, bound)) for bound in (gain.low, gain.high))
            report.headline += " (change, 95%: {:+.1f} to {:+.1f} points)".format(*bounds)
    findings = sorted(decision.findings, key=lambda finding: finding.verdict != verdict)
    report.sections += [
        Section(rows=[[finding.verdict, finding.message] for finding in findings]),
        rates_section(rates),
        case_section(results),
    ]
    report.notes += [*decision.notes, *_growth_notes(decision)]
    if (unused := len(setup.splits.held_out) - len(finalist.held_out)) > 0:
        report.notes.append(f"{pluralize(unused, 'held-out case')} did not fit the budget.")
    written = "\n".join((finalist.instructions or finalist.prompts).values())
    in_use = "\n".join(setup.targets.prompts.values())
    if quoted := quoted_answers(in_use, written, setup.plan.all_cases):
        report.sections.insert(1, Section(rows=[["warning", _quoting(quoted)]]))
    edits = setup.targets.edits(finalist.prompts, validated=verdict == "pass")
    report.data = {
        "reasons": [finding.message for finding in findings if finding.verdict == verdict],
        "findings": findings,
        "overfitting": decision.overfitting,
        "quoted_answers": quoted,
        "origin": finalist.origin,
        "gain": gain,
        "rates": rates,
        "cases": results,
        "growth": decision.comparison.growth,
        "edits": edits,
        "diff": "\n".join(edit.diff for edit in edits),
    }


def _quoting(ids: list[str]) -> str:
    return (
        f"The new prompt quotes the expected answer of {pluralize(len(ids), 'case')}: "
        f"{join_names(ids)}. Those may now pass from memory, so read it before you use it."
    )


def _growth_notes(decision: CandidateTests) -> Iterator[str]:
    for name, grown in decision.comparison.growth.items():
        if grown.exceeded and grown.old:
            yield (
                f"The candidate takes {grown.new / grown.old:.1f} times the {name} for a trial. "
                "`test diff` limits that: allow it with a rule on tokens, with `compare: ratio`."
            )


def _causes(trials: Sequence[Trial]) -> dict[str, list[str]]:
    """Return the ids of the failed cases, by cause."""
    causes = defaultdict(list)
    for trial in trials:
        if trial.repeat == 0 and (failure := diagnose(trial)):
            causes[failure.cause].append(trial.case.id)
    return dict(sorted(causes.items(), key=lambda item: -len(item[1])))


def _causes_section(causes: dict[str, dict[str, list[str]]]) -> Section:
    rows = []
    for cause in dict.fromkeys(cause for side in causes.values() for cause in side):
        cases = [side.get(cause, []) for side in causes.values()]
        counts = [f"{len(ids):,}" for ids in cases]
        rows.append([CAUSES[cause].title, *counts, join_names(cases[-1] or cases[0], 2)])
    return Section("Causes of failure", ["cause", *causes, "such as"], rows)


def _entries_section(entries: Sequence[Entry]) -> Section:
    rows = [
        [e.name, e.origin, f"{e.passed}/{e.cases}", "led" if e.led else "dropped"] for e in entries
    ]
    return Section("Search", ["variant", "from", "validation", ""], rows)


def _diffs(setup: Setup, prompts: dict[str, str]) -> list[Section]:
    edits = setup.targets.edits(prompts, validated=False)
    return [Section(f'Prompt "{edit.role}"', text=edit.diff, syntax="diff") for edit in edits]


def _provenance(audit: Audit) -> dict[str, Any]:
    setup, runner = audit.setup, audit.runner
    record = runner.system.record
    candidate = audit.gated[0].prompts if audit.gated else {}
    return {
        "calls": runner.calls,
        "cost_usd": runner.cost_usd,
        "duration_seconds": round(runner.spending.seconds, 3),
        "started_at": audit.started.isoformat(timespec="seconds"),
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": setup.settings.seed,
        "model": record.model,
        "settings": setup.settings.model_dump(),
        "splits": setup.splits.names,
        "digests": {
            "system": record.digest,
            "checks": record.checks,
            "cases": digest(sorted((case.id, case.digest) for case in setup.plan.cases)),
            "splits": digest(setup.splits.names),
            "baseline": digest(setup.targets.prompts),
            "candidate": digest(candidate) if candidate else None,
        },
    }
