"""The change in a pass rate, from a small Bayesian model of what changes do to cases.

Each case has a chance of passing. A change shifts the log odds of all cases alike, and gives some
share of them a fresh fate: failing, flaky or passing. Bayes' rule over a grid of shifts and shares
is indifferent to why a case was re-run, so choosing re-runs by their first results adds no bias.
"""

import math
from dataclasses import dataclass

import numpy as np

from evalgate.gate.stats.posterior import Estimate, Posterior
from evalgate.gate.stats.priors import (
    CHANCES,
    FATES,
    MIX_PRIOR,
    MIXES,
    SHIFTED,
    USUAL,
    USUAL_WEIGHT,
    change_priors,
    normalised,
)
from evalgate.gate.stats.samples import Floats, Ints, Mask, Samples

INTERVAL_DEVIATIONS = 2.0
SURPRISES = 0.9
"""The interval leaves room for this many more failures than were seen, even if none was."""
RESOLVED_CASES = 1500
"""More cases than this would pin the shift and the shares down finer than their grid."""


@dataclass(frozen=True, eq=False)
class _Group:
    """The cases that the snapshot saw always fail, always pass or do both. Each has its own mix.

    Axes: r is the prior's regime, s the shift, m the mix, k the kind of case and f the fate.
    """

    kinds: Mask
    moments: Floats  # [moment, s, k, f]
    likelihood: Floats  # [s, k, m]
    mix_weights: Floats  # [r, s, m]
    summed_change: Floats  # [s, m]
    log_evidence: Floats  # [r, s]
    mean: Floats  # [r, s]
    variance: Floats  # [r, s]


def estimate_passes(old: Samples, new: Samples, chosen: Mask, unlisted: int) -> Estimate:
    """Estimate the change over these cases, run or not, and `unlisted` more like the drawn ones.

    `chosen` cases are in the sample by choice, so they get mixes of their own.
    """
    groups = 3 * chosen + (old.means > 0) + (old.means >= 1)
    rows, kind_of, cases = _kinds(np.array([groups, old.count, old.total, new.count, new.total]))
    before = _chances_before(rows, cases)
    if unlisted:
        drawn = rows[0] < 3
        rows = np.hstack([rows, rows[:, drawn] * [[1], [1], [1], [0], [0]]])
        before = np.vstack([before, before[drawn]])
        cases = np.append(cases, unlisted * normalised(cases[drawn]))
    moments = _moments(before, rows[3], rows[4])
    temper = min(1.0, RESOLVED_CASES / int(np.count_nonzero(new.count)))
    fitted = [_fit(rows[0] == group, moments, cases, temper) for group in np.unique(rows[0])]

    size = cases.sum()
    log_evidence = np.sum([group.log_evidence for group in fitted], axis=0)
    evidence = np.exp(log_evidence - log_evidence.max()).ravel()
    means = np.sum([group.mean for group in fitted], axis=0)
    variances = np.sum([group.variance for group in fitted], axis=0)
    posterior, if_changed = (
        Posterior(normalised(prior * evidence), means.ravel() / size, variances.ravel() / size**2)
        for prior in change_priors((SHIFTED - CHANCES) @ (cases @ before) / size)
    )
    weights = posterior.weights.reshape(means.shape)
    each = np.empty((3, len(cases)))
    for group in fitted:
        each[:, group.kinds] = _each_case(group, weights, means - posterior.mean * size)
    old_chance, new_chance, rerun_value = each[:, kind_of]

    # The interval is never narrower than the plain noise of the runs, however sure the prior is.
    ran = new.count > 0
    noise = sum(
        (chance * (1 - chance))[ran] @ (1 / side.count[ran])
        for side, chance in ((old, old_chance), (new, new_chance))
    )
    deviation = max(if_changed.deviation, math.sqrt(noise) / ran.sum())
    half = INTERVAL_DEVIATIONS * math.hypot(deviation, SURPRISES * new.one_result)
    centre = if_changed.mean
    return Estimate(
        posterior, centre - half, centre + half, old_chance, new_chance, rerun_value / size
    )


def expected_chances(samples: Samples) -> Floats:
    """Each case's chance of passing, given its own results and how flaky the others are."""
    rows, kind_of, cases = _kinds(np.array([samples.count * 0, samples.count, samples.total]))
    chances: Floats = _chances_before(rows, cases) @ CHANCES
    return chances[kind_of]


def chances_of_fewer_passes(old: Samples, new: Samples) -> Floats:
    """Each case's chance of as few new passes as it has, or fewer, had nothing changed."""
    columns = np.array([new.count, old.count, old.total, new.total])
    rows, kind_of, cases = _kinds(columns)
    before = _chances_before(rows, cases)
    chances = np.empty(len(cases))
    for kind, (runs, passes) in enumerate(rows[[0, 3]].T.round().astype(int).tolist()):
        fewer = np.arange(passes + 1)[:, None]
        ways = np.cumsum(np.log(np.where(fewer, (runs + 1 - fewer) / np.maximum(fewer, 1), 1)), 0)
        each = np.exp(ways + fewer * np.log(CHANCES) + (runs - fewer) * np.log1p(-CHANCES))
        chances[kind] = before[kind] @ each.sum(axis=0)
    return chances[kind_of]


def _kinds(columns: Floats) -> tuple[Floats, Ints, Floats]:
    """Merge cases with the same results, so that the work does not grow with the suite."""
    order = np.lexsort(columns)
    starts = np.append(True, np.diff(columns[:, order]).any(axis=0))
    kind_of = np.empty_like(order)
    kind_of[order] = starts.cumsum() - 1
    return columns[:, order[starts]], kind_of, np.bincount(kind_of).astype(np.float64)


def _likelihood(count: Floats, passes: Floats, chances: Floats) -> Floats:
    """[..., kind, chance], scaled for each kind so that nothing underflows."""
    fails, chances = (count - passes)[:, None], chances[..., None, :]
    best = np.clip(passes / np.maximum(count, 1), CHANCES[0], CHANCES[-1])[:, None]
    likelihood: Floats = np.exp(
        passes[:, None] * (np.log(chances) - np.log(best))
        + fails * (np.log1p(-chances) - np.log1p(-best))
    )
    return likelihood


def _chances_before(rows: Floats, cases: Floats) -> Floats:
    """[kind, chance]. The suite's own spread of chances, fitted by EM, is each case's prior."""
    likelihood = _likelihood(rows[1], rows[2], CHANCES)
    spread = USUAL
    for _ in range(30):
        spread = normalised(cases @ normalised(likelihood * spread) + USUAL_WEIGHT * USUAL)
    return normalised(likelihood * spread)


def _moments(before: Floats, count: Floats, passes: Floats) -> Floats:
    """Expectations of the new results' likelihood times 1, d, d², p and p·d, under each fate.

    p is a case's new chance, and d its change. Fate 0 is to keep the old chance, shifted.
    """
    moments = np.empty((5, len(SHIFTED), len(before), 1 + len(FATES)))
    d = SHIFTED - CHANCES
    factors = np.stack([np.ones_like(d), d, d * d, SHIFTED, SHIFTED * d], axis=-1)
    kept = (before * _likelihood(count, passes, SHIFTED)) @ factors
    moments[..., 0] = kept.transpose(2, 0, 1)
    fresh = _likelihood(count, passes, CHANCES)
    one, p, p2 = ((fresh * CHANCES**power) @ FATES.T for power in range(3))
    q, q2 = (before @ CHANCES[:, None] ** power for power in (1, 2))
    redrawn = np.array([one, p - q * one, p2 - 2 * q * p + q2 * one, p, p2 - q * p])
    moments[..., 1:] = redrawn[:, None]
    moments[0] += 1e-100
    return moments


def _fit(kinds: Mask, moments: Floats, cases: Floats, temper: float) -> _Group:
    moments, cases = moments[:, :, kinds], cases[kinds]
    likelihood = moments[0] @ MIXES.T
    change, square = moments[1:3] @ MIXES.T / likelihood
    summed, spread = cases @ change, cases @ np.maximum(square - change**2, 0)
    log = temper * (cases @ np.log(likelihood))
    peak = log.max(axis=1, keepdims=True)
    weights = MIX_PRIOR[:, None] * np.exp(np.maximum(log - peak, -600))
    log_evidence = np.log(weights.sum(axis=-1)) + peak.T
    weights = normalised(weights)
    mean = (weights * summed).sum(axis=-1)
    variance = (weights * (spread + (summed - mean[..., None]) ** 2)).sum(axis=-1)
    return _Group(kinds, moments, likelihood, weights, summed, log_evidence, mean, variance)


def _each_case(group: _Group, weights: Floats, surplus: Floats) -> Floats:
    """Each kind's old chance, new chance, and the worth of running it once more.

    A run is worth its covariance with the suite's change: through the case's own share of that,
    and through what it tells of the shift and the mix.
    """
    joint = weights[..., None] * group.mix_weights
    leaning = joint * (group.summed_change + (surplus - group.mean)[..., None])
    fates, leaning_fates = (
        (1 / group.likelihood) @ (part.sum(axis=0)[..., None] * MIXES) for part in (joint, leaning)
    )
    _, change, _, chance, product = np.einsum("skf,nskf->nk", fates, group.moments)
    shared = np.einsum("skf,skf->k", leaning_fates, group.moments[3])
    rerun_value = np.abs(product - change * chance + shared) / np.sqrt(chance * (1 - chance))
    return np.array([chance - change, chance, rerun_value])
