"""Which cases a change may have broken, from their results before and after it."""

from collections.abc import Sequence

from evalgate.gate.stats.case_rates import Counts, chance_broken

MOST_SEARCHED = 40
_SUSPECT, _CLEAR = 0.3, 0.9
_MOST_TRIALS = 4  # on each side


def broken_cases(old: Sequence[Counts], new: Sequence[Counts]) -> list[int]:
    """Return the rows of the cases that may have broken, the surest first."""
    fallen = (row for row in range(len(old)) if old[row][0] and new[row][1])
    chances = {row: chance_broken(old[row], new[row]) for row in fallen}
    return sorted((r for r in chances if chances[r] >= _SUSPECT), key=lambda row: -chances[row])


def next_trials(old: Sequence[Counts], new: Sequence[Counts]) -> tuple[list[int], list[int]]:
    """Return the rows to run once more before the change, and those to run after it."""
    before: list[int] = []
    after: list[int] = []
    for row, (then, now) in enumerate(zip(old, new, strict=True)):
        if not sum(now):
            after += [row] * bool(then[0] or not then[1])
        elif now[1] and min(sum(then), sum(now)) < _MOST_TRIALS:
            is_open = 0.1 < chance_broken(then, now) < _CLEAR
            (before if sum(then) < sum(now) else after).extend([row] * is_open)
    return before, after
