"""The final gate: one finalist meets the held-out cases, once."""

from collections.abc import Collection, Sequence

from evalgate.commands.improve.acceptance import HeldOutTrials, is_gain
from evalgate.commands.improve.candidate import Candidate
from evalgate.commands.improve.candidate_runner import CandidateRunner
from evalgate.commands.improve.journal import Finalist
from evalgate.commands.improve.splits import Splits
from evalgate.spec import Case

RECHECKS = 2  # more runs, on each side, of a case that seemed to break


async def gather_evidence(
    runner: CandidateRunner,
    finalist: Finalist,
    splits: Splits,
    protected: Collection[str],
) -> HeldOutTrials:
    """Spend what is left in the order of its bearing on the verdict."""
    sides = runner.baseline, Candidate(finalist.origin, finalist.prompts)
    cases = {case.id: case for case in (*splits.train, *splits.validation, *splits.held_out)}
    deciding = list(dict.fromkeys([*finalist.held_out, *sorted(protected)]))

    async def run(ids: Sequence[str], repeats: Sequence[int]) -> None:
        chosen: list[Case] = [cases[case_id] for case_id in ids]
        for side in sides:  # one after the other, so that providers can cache each prompt
            await runner.run_affordable(side, chosen, repeats)

    def evidence() -> HeldOutTrials:
        old, new = map(runner.trials_of, sides)
        return HeldOutTrials(old, new, splits, finalist.held_out, protected, finalist.repeats)

    runner.open_gate()
    for _ in range(2):  # errors get a second chance
        await run(deciding, range(finalist.repeats))
    if is_gain(evidence().gain(unknown=1)):
        for repeat in range(finalist.repeats, finalist.repeats + RECHECKS):
            broken = evidence().broken()
            await run([case_id for case_id in deciding if case_id in broken], [repeat])
    await run(finalist.searched, [0])
    return evidence()
