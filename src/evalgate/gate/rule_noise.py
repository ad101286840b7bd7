"""Whether re-run noise explains the movement that breaks a rule with `compare`."""

from typing import NamedTuple

import numpy as np

from evalgate.gate.comparison import Comparison
from evalgate.gate.measures import compared_metric
from evalgate.gate.pairing import PASS_RATE
from evalgate.gate.readings import observations, read_metric, samples_of, select_cases, summed
from evalgate.gate.stats.movement import chance_of_no_move
from evalgate.gate.stats.samples import Samples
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
