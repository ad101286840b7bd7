"""All that is settled, and refused, before the first call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import display_path
from evalgate.base.values import as_text, pluralize
from evalgate.commands.improve.acceptance import FEWEST_HELD_OUT
from evalgate.commands.improve.call_budget import FEWEST_SEARCHED, Shares, share_out, usual_calls
from evalgate.commands.improve.candidate import Candidate
from evalgate.commands.improve.options import ImproveOptions
from evalgate.commands.improve.splits import HELD_OUT, TRAIN, VALIDATION, Splits, plain, split_cases
from evalgate.commands.improve.targets import Targets
from evalgate.models import estimate_cost
from evalgate.project.cases import load_cases
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.runner.options import RunOptions, flag_of
from evalgate.runner.plan import Plan, make_plan
from evalgate.spec import PROTECTED, Case
from evalgate.spec.case import has_label
from evalgate.spec.improve import CaseFiles, ImproveSettings

_SHORTEST_QUOTE = 20  # a shorter input may stand in a prompt by chance
_REFUSED_OPTIONS = ("input", "shard", "split", "cluster")


@dataclass(frozen=True)
class Setup:
    """A checked plan for one run of `advanced improve`."""

    plan: Plan
    settings: ImproveSettings
    targets: Targets
    splits: Splits
    protected: frozenset[str]
    given: Candidate | None  # the user's own, in place of a search
    answers: dict[str, Case]  # by id, where the candidate's answers were recorded elsewhere
    output_dir: Path

    @property
    def repeats(self) -> int:
        """How often each side runs a held-out case."""
        return self.plan.options.trials or self.plan.workflow.trials

    @property
    def calls_a_trial(self) -> int:
        """An estimate, from the workflow's steps and judges."""
        return usual_calls(self.plan.systems[0], self.plan.cases[0])

    def shares(self, trials: int) -> Shares:
        """Divide this many trials between the search and the held-out cases."""
        held_out = len(self.splits.held_out)
        return share_out(trials, held_out, len(self.protected), self.repeats, search=not self.given)


def prepare(
    project: Project, workflow: str | LoadedWorkflow, options: RunOptions, asked: ImproveOptions
) -> Setup:
    """Load and check all that the run needs, calling no model. Raises UsageError."""
    for name in _REFUSED_OPTIONS:
        if getattr(options, name) is not None:
            problem = f"{flag_of(name)} does not fit here: improve splits the cases itself."
            raise UsageError(f"{problem} Drop it.")
    if asked.unvalidated:
        raise UsageError("--unvalidated is for suggestions from traces (-d). Drop it.")
    loaded = load_workflow(project, workflow) if isinstance(workflow, str) else workflow
    plan = make_plan(project, _with_split_files(loaded), options)
    if len(plan.systems) > 1:
        raise UsageError("improve tunes one system at a time. Name one variant and one model.")
    plan.require_checks()
    settings = _settings(plan, asked)
    answers = _candidate_answers(plan.loaded, plan.all_cases)
    if answers and not asked.candidates:
        raise UsageError("name the prompt behind the recorded answers with --candidate FILE.")
    targets = Targets(plan, settings.prompts)
    if asked.apply:
        targets.require_files()
    given = targets.users_candidate(asked.candidates) if asked.candidates else None
    protected = _protected(plan, settings)
    chosen = protected | {case.id for case in plan.cases}
    splits = split_cases(plan.all_cases, plan.workflow).only(chosen)
    if given:
        splits = _without_quoted(splits, given, plan)
    output_dir = asked.output_dir or project.root / settings.output_dir
    if any(path.exists() and not path.is_dir() for path in (output_dir, *output_dir.parents)):
        raise UsageError(
            "this is no folder. Name another with --output-dir.", display_path(output_dir)
        )
    setup = Setup(plan, settings, targets, splits, protected, given, answers, output_dir)
    _require_cases(setup)
    _require_calls(setup)
    _require_prices(setup)
    return setup


def _settings(plan: Plan, asked: ImproveOptions) -> ImproveSettings:
    settings = plan.workflow.improve or ImproveSettings()
    system = plan.systems[0]
    own = next(
        (prepared.model.name for prepared in system.prepared_steps if prepared.model), system.judge
    )
    flags = {
        "prompts": tuple(asked.roles) or None,
        "proposer": asked.proposer or settings.proposer or own,
        "max_calls": asked.max_calls,
        "min_improvement": asked.min_improvement,
        "seed": plan.options.seed,
    }
    return settings.model_copy(update={k: value for k, value in flags.items() if value is not None})


def _protected(plan: Plan, settings: ImproveSettings) -> frozenset[str]:
    ids = {case.id for case in plan.all_cases}
    for case_id in settings.protected_case_ids:
        if case_id not in ids:
            problem = f'there is no case "{case_id}" to protect. {suggest(case_id, ids)}'
            raise UsageError(problem, settings.place)
    tagged = (case.id for case in plan.all_cases if has_label(case.tags, PROTECTED))
    return frozenset((*settings.protected_case_ids, *tagged))


def _without_quoted(splits: Splits, candidate: Candidate, plan: Plan) -> Splits:
    """A case that the new prompt quotes is no longer unseen, so it counts as a training case."""
    new = plain(" ".join(candidate.prompts.values()))
    inputs = ((case, plain(as_text(case.input))) for case in splits.held_out)
    quoted = [case for case, text in inputs if len(text) >= _SHORTEST_QUOTE and text in new]
    if not quoted:
        return splits
    names = splits.names | {case.id: TRAIN for case in quoted}
    plan.notes.append(f"The candidate quotes {pluralize(len(quoted), 'held-out case')}: left out.")
    held_out = [case for case in splits.held_out if names[case.id] != TRAIN]
    return replace(splits, train=[*quoted, *splits.train], held_out=held_out, names=names)


def _require_cases(setup: Setup) -> None:
    splits, place = setup.splits, setup.plan.workflow.place
    distinct = len({splits.inputs[case.id] for case in splits.held_out})
    # The user's own candidate may still learn from a few cases why it is rejected.
    if distinct < (1 if setup.given else FEWEST_HELD_OUT):
        problem = (
            f"{pluralize(distinct, 'case')} held out, "
            f"and it takes {FEWEST_HELD_OUT} to show a gain."
        )
        raise UsageError(f"{problem} Add cases, or give more of them `split: held-out`.", place)
    if not (setup.given or splits.train):
        raise UsageError("no case is left to learn from. Give some `split: train`.", place)


def _require_calls(setup: Setup) -> None:
    """Refuse a cap under which no candidate could ever be accepted."""
    trials = setup.shares(0).gate + (0 if setup.given else 3 * FEWEST_SEARCHED)
    if (needed := trials * setup.calls_a_trial) > setup.settings.max_calls:
        problem = f"{pluralize(setup.settings.max_calls, 'call')} cannot test a prompt."
        raise UsageError(f"{problem} Allow at least {needed:,}.", "--max-calls")


def _require_prices(setup: Setup) -> None:
    prepared_steps = (
        setup.plan.systems[0].prepared_steps if setup.settings.max_cost_usd is not None else ()
    )
    for model in (prepared.model for prepared in prepared_steps if prepared.model):
        if estimate_cost(model, 1, 1) is None:
            problem = f'"{model.name}" has no known price, so max_cost_usd cannot be checked.'
            fix = 'Add one under "prices" in evalgate.yaml.'
            raise UsageError(f"{problem} {fix}", setup.settings.place)


def _read(loaded: LoadedWorkflow, source: CaseFiles, place: str) -> list[Case]:
    return load_cases(source, loaded.path.parent, loaded.project.root, place)


def _with_split_files(loaded: LoadedWorkflow) -> LoadedWorkflow:
    """Where each split has files of its own, they take the place of the workflow's cases."""
    settings = loaded.workflow.improve or ImproveSettings()
    files = {TRAIN: settings.train, VALIDATION: settings.validation, HELD_OUT: settings.held_out}
    cases = [
        replace(case, split=split)
        for split, source in files.items()
        if source
        for case in _read(loaded, source, settings.place)
    ]
    # Read once more as a whole, which refuses an id that two files share.
    return replace(loaded, cases=_read(loaded, cases, settings.place)) if cases else loaded


def _candidate_answers(loaded: LoadedWorkflow, cases: Sequence[Case]) -> dict[str, Case]:
    """For a workflow with no steps: return each case with the candidate's recorded answer."""
    settings = loaded.workflow.improve or ImproveSettings()
    if loaded.workflow.steps:
        if settings.candidate_answers:
            problem = "`candidate_answers` is for a workflow with no steps. Drop one or the other."
            raise UsageError(problem, settings.place)
        return {}
    if not settings.candidate_answers:
        problem = "with no steps, nothing can run a new prompt."
        fix = "Add a step, or name its recorded answers in `improve: {candidate_answers: FILE}`."
        raise UsageError(f"{problem} {fix}", loaded.workflow.place)
    answers = {c.id: c for c in _read(loaded, settings.candidate_answers, settings.place)}
    return {case.id: _answered(case, answers.get(case.id), settings.place) for case in cases}


def _answered(case: Case, other: Case | None, place: str) -> Case:
    """Take the answers alone, so that both sides meet the same checks."""
    if other is None or not all(turn.recorded for turn in other.turns or (other,)):
        raise UsageError(f'the candidate has no recorded answer to "{case.id}". Add it.', place)
    if other.digest != case.digest:
        problem = f'"{case.id}" asks or expects something else than in {case.place}.'
        raise UsageError(f"{problem} Record both prompts on the same cases.", other.place)
    turns = tuple(
        turn.model_copy(update={"recorded": theirs.recorded})
        for turn, theirs in zip(case.turns, other.turns, strict=True)
    )
    return replace(case, recorded=other.recorded, turns=turns)
