"""Notices an agent's cache that was full before any snapshot could show what it used to ask."""

from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from evalgate.base.errors import EvalgateError
from evalgate.base.files.text import display_path
from evalgate.base.values import pluralize
from evalgate.gate.comparison import Reason, join_names
from evalgate.gate.explain import MIN_OVERLAP
from evalgate.gate.tally import Tally
from evalgate.project.folder import Project
from evalgate.trials import Trial
from evalgate.trials.reader import read_trials

_MOST_TRACES = 200
_FIRST_TRIALS = 20  # if none of these asked a model, the rest of a trace is not read


def full_cache(project: Project, tally: Tally) -> list[Reason]:
    """Doubt trials that asked no model, where a saved trace shows that their cases did."""
    ran = [case for case in tally.cases if case.passed or case.failed]
    silent = {case.id for case in ran if not case.reached_out}
    allowed = round((1 - MIN_OVERLAP) * len(ran), 9)
    if len(silent) <= allowed:
        return []
    traces = sorted(project.traces_dir.glob("*.jsonl"), key=lambda path: -path.lstat().st_mtime)
    for path in traces[:_MOST_TRACES]:
        if len(names := sorted(silent & _cases_that_asked(path, tally))) > allowed:
            cause = f"the model was not called for {len(names):,} of {pluralize(len(ran), 'case')}"
            text = (
                f"These cases asked a model in {display_path(path)}, and now ask none: "
                f"{join_names(names)}. If your code answers from a cache or a mock, no change "
                "would show: switch that off."
            )
            return [Reason("no_calls", cause, text)]
    return []


def _cases_that_asked(trace: Path, tally: Tally) -> set[str]:
    def asked(trial: Trial) -> bool:
        is_same = (trial.workflow, trial.variant) == (tally.workflow, tally.variant)
        return is_same and any(call.purpose == "step" for call in trial.all_calls())

    with suppress(EvalgateError, OSError):  # a damaged trace is no evidence
        trials = read_trials([trace])
        if any(map(asked, first := [*islice(trials, _FIRST_TRIALS)])):
            return {trial.case.id for trial in chain(first, trials) if asked(trial)}
    return set()
