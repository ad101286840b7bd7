"""Cases that the `improve` block names: a file for each split, and answers recorded elsewhere."""

from collections.abc import Sequence
from dataclasses import replace

from evalgate.base.errors import UsageError
from evalgate.commands.improve.splits import HELD_OUT, TRAIN, VALIDATION
from evalgate.project.cases import load_cases
from evalgate.project.workflows import LoadedWorkflow
from evalgate.spec import Case
from evalgate.spec.improve import CaseFiles, ImproveSettings


def _read(loaded: LoadedWorkflow, source: CaseFiles, place: str) -> list[Case]:
    return load_cases(source, loaded.path.parent, loaded.project.root, place)


def with_split_files(loaded: LoadedWorkflow) -> LoadedWorkflow:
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


def candidate_answers(loaded: LoadedWorkflow, cases: Sequence[Case]) -> dict[str, Case]:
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
