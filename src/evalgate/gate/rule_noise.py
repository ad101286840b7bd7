"""Whether re-run noise explains the movement that breaks a rule with `compare`."""

from typing import NamedTuple

import numpy as np

from evalgate.gate.comparison import Comparison
from evalgate.gate.measures import compared_metric
from evalgate.gate.pairing import PASS_RATE
from evalgate.gate.readings import observations, read_metric, samples_of, select_cases, summed
from evalgate.gate.stats.estimate import estimate
from evalgate.gate.stats.labels import CONFIRMING_RUNS
from evalgate.gate.stats.mean_model import estimate_means
from evalgate.gate.stats.samples import ROUNDING, Mask, Samples
from evalgate.gate.tally import Tally
from evalgate.spec import Rule

MAX_FALSE_ALARM_PROBABILITY = 0.01
"""Shared between all of a diff's rules that compare."""
ENOUGH_REPEATS = 4
MAX_RULE_REPEATS = 8
MAX_SUSPECT_REPEATS = 16
SUSPECT = 0.1
"""A movement that is this unlikely to be noise gets more repeats."""


class Noise(NamedTuple):
    """A rule's movement could be noise."""

    thin: bool  # too few repeats have run to take it for noise
    repeats: dict[int, int]  # how many more would tell more, by the new tally's row


def noise_in(rule: Rule, comparison: Comparison, *, up: bool, rules: int) -> Noise | None:
    """Return None if the rule's metric really moved that way. `rules` is how many compare."""
    pairing, assessed = comparison.pairing, comparison.assessed
    old, new = pairing.old, pairing.new
    metric = compared_metric(rule, comparison)
    covered = select_cases(new, rule.tag, rule.split)
    trials = np.array([case.trials for case in new.cases])[pairing.new_rows]
    pairs = covered[pairing.new_rows] & (trials > 0)
    other_cases = rule.scope == "overall" and (pairing.added or pairing.removed or pairing.edited)
    if not metric or not assessed or metric.family == "count" or other_cases or not pairs.any():
        return None
    sides = (old, pairing.old_rows), (new, pairing.new_rows)
    if rule.metric == PASS_RATE and not rule.step:
        before, after = assessed.old.known, assessed.new.known
    elif metric.statistic == "avg":
        before, after = (samples_of(tally, *metric.keys)[rows] for tally, rows in sides)
    else:
        # A percentile or an extreme moves when more values lie beyond where it was.
        chosen = np.isin(np.arange(len(old.cases)), pairing.old_rows[pairs])
        level = read_metric(old, metric, chosen).value or 0.0

        def beyond(tally: Tally) -> Samples:
            rows, values = observations(tally, metric.keys)
            known = ~np.isnan(values)
            past = values > level if up else values < level
            return summed(rows[known], past[known].astype(float), len(tally.cases))

        before, after = (beyond(tally)[rows] for tally, rows in sides)
    shares = metric.statistic != "avg"
    chance = chance_of_no_move(
        before, after, pairs, up=up or shares, scores=shares or metric.family == "score"
    )
    if chance <= MAX_FALSE_ALARM_PROBABILITY / rules:
        return None
    # All cases alike, as a rule reads plain means, which uneven repeats would bias.
    fewest = int(trials[pairs].min())
    wanted = min(2 * fewest, MAX_SUSPECT_REPEATS if chance <= SUSPECT else MAX_RULE_REPEATS)
    short = pairs & (trials < wanted)
    rows, more = pairing.new_rows[short].tolist(), (wanted - trials[short]).tolist()
    return Noise(fewest < ENOUGH_REPEATS, dict(zip(rows, more, strict=True)))


def chance_of_no_move(old: Samples, new: Samples, cases: Mask, *, up: bool, scores: bool) -> float:
    """Return the chance that the mean over `cases` did not really go up (or, if not `up`, down).

    `scores` says that all values lie from 0 to 1. The other cases only show whether the quantity
    varies at all: one that never did is taken at its word.
    """
    cases = cases & (old.count > 0) & (new.count > 0)
    if not cases.any():
        return 1.0
    steady = not old.mixed.any() and not new.mixed.any()
    old, new = old[cases], new[cases]
    change = (new.means - old.means) * (1 if up else -1)
    repeated = new.count[change > 0] >= CONFIRMING_RUNS
    if steady and (repeated.all() or (not (scores and new.binary) and old.count.min() > 1)):
        return float(change.sum() <= 0)
    if not scores:  # `fell` allows for rounding on a scale of 1
        unit = float(np.abs([old.means, new.means]).max()) or 1.0
        old, new = (Samples(s.count, s.total / unit, s.squares / unit**2) for s in (old, new))
    model = estimate if scores else estimate_means
    posterior = model(old, new, np.zeros(len(old), bool), 0).posterior
    return posterior.fell(-2 * ROUNDING) if up else 1 - posterior.fell(0)
