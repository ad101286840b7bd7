"""The system prompts that an agent holds in its code, as its seen calls show them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from evalgate.trials import Trial

VARIES = "[varies by case]"
_MOST_PROMPTS = 20  # of one step


@dataclass(slots=True)
class _Prompt:
    lines: list[str]  # as first seen
    fixed: set[str]  # those that it has had every time
    first_case: str
    recurs: bool = False


class SeenPrompts:
    """Keeps only the lines that all cases had, as the others hold the cases' own data."""

    def __init__(self) -> None:
        self._by_step: dict[str, list[_Prompt]] = defaultdict(list)

    def add(self, trial: Trial) -> None:
        """Take in the system prompts of a trial's seen calls."""
        for step in trial.steps if trial.system.opaque else ():
            calls = (call for attempt in step.attempts for call in attempt.calls if call.wire)
            for text in dict.fromkeys(call.request.system for call in calls if call.request):
                self._add(self._by_step[step.id], text.splitlines(), trial.case.id)

    def _add(self, known: list[_Prompt], lines: list[str], case_id: str) -> None:
        """A step can hold several agents. Each has its own prompt, known by the lines in it."""
        if (at := nearest(lines, [prompt.fixed for prompt in known])) is not None:
            known[at].fixed &= set(lines)
            known[at].recurs |= case_id != known[at].first_case
        elif lines and len(known) < _MOST_PROMPTS:
            known.append(_Prompt(lines, set(lines), case_id))

    def by_step(self) -> dict[str, list[str]]:
        """Return each step's prompts that several cases had, with `VARIES` for the other lines."""
        found = {
            step: sorted(_template(prompt) for prompt in known if prompt.recurs)
            for step, known in self._by_step.items()
        }
        return {step: prompts for step, prompts in found.items() if prompts}


def nearest(lines: Iterable[str], others: Iterable[Iterable[str]]) -> int | None:
    """Return the position of the text that shares the most with these lines, if any shares some."""
    own = {line for line in lines if line.strip() and line != VARIES}
    shared = [sum(map(len, own.intersection(other))) for other in others]
    return shared.index(max(shared)) if any(shared) else None


def _template(prompt: _Prompt) -> str:
    kept: list[str] = []
    for line in prompt.lines:
        is_fixed = line in prompt.fixed and (line.strip() or kept[-1:] != [VARIES])
        if is_fixed or kept[-1:] != [VARIES]:
            kept.append(line if is_fixed else VARIES)
    return "\n".join(kept)
