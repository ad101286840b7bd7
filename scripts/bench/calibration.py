"""Checks `advanced calibrate` on LLMBar (Zeng et al. 2024, princeton-nlp/LLMBar).

    python scripts/bench/calibration.py verdicts.csv

The table has a row for each judge, prompt and pair: judge, prompt, case_id, human, winner and
winner_swapped. Each of the last three is 1 or 2, or blank for no verdict. Exits 1 on a miss.
"""

import asyncio
import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from evalgate.commands.calibrate.command import calibrate
from evalgate.commands.calibrate.options import CalibrationOptions
from evalgate.gate.stats.agreement import Confusion, corrected_rate
from evalgate.project.folder import Project
from evalgate.runner.observer import Observer

RESAMPLES = 1000
TARGET = 0.93
# Labelled outputs, unlabelled outputs, and the human pass rate of the latter (None: as it is).
SCENARIOS = [(40, 100, None), (100, 300, None), (200, 1000, None), (100, 300, 0.85)]


def independent(rows):
    """The same figures from their textbook definitions, with scipy's Wilson intervals."""
    answered = [row for row in rows if row["winner"]]
    human = np.array([row["human"] == "1" for row in answered])
    judge = np.array([row["winner"] == "1" for row in answered])
    chance = human.mean() * judge.mean() + (1 - human.mean()) * (1 - judge.mean())
    figures = {("kappa", "mean"): ((human == judge).mean() - chance) / (1 - chance)}
    hits = {"agreement": human == judge, "sensitivity": judge[human], "specificity": ~judge[~human]}
    for name, each in hits.items():
        low, high = binomtest(int(each.sum()), len(each)).proportion_ci(method="wilson")
        figures |= {(name, "mean"): each.mean(), (name, "low"): low, (name, "high"): high}
    both = [(row["winner"], row["winner_swapped"]) for row in answered if row["winner_swapped"]]
    figures["consistent", "mean"] = np.mean([given == swapped for given, swapped in both])
    figures["earlier_wins", "mean"] = np.mean([(a == "1", b == "2") for a, b in both])
    return human, judge, figures


def resample(human, judge, labelled, unlabelled, rate, random):
    """Return, for each resample: given an interval, covered, its width, and covered uncorrected."""
    truth = human.mean() if rate is None else rate
    weights = np.where(human, truth / human.sum(), (1 - truth) / (~human).sum())
    results = []
    for _ in range(RESAMPLES):
        known = random.choice(len(human), labelled)
        passes = int(judge[random.choice(len(human), unlabelled, p=weights)].sum())
        table = Confusion.of(zip(human[known].tolist(), judge[known].tolist(), strict=True))
        found = corrected_rate(passes, unlabelled, table)
        judged = passes / unlabelled
        naive = abs(judged - truth) <= 1.96 * np.sqrt(judged * (1 - judged) / unlabelled)
        covered = bool(found and found.low <= truth <= found.high)
        results.append((bool(found), covered, found.high - found.low if found else np.nan, naive))
    return np.array(results, float)


def main(path):
    groups = defaultdict(list)
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            groups[row["judge"], row["prompt"]].append(row)
    worst_gap, judges = 0.0, {}
    for (name, prompt), rows in groups.items():
        options = CalibrationOptions(path, only=[f"judge={name}", f"prompt={prompt}"])
        data = asyncio.run(calibrate(Project(Path()), options, Observer())).data
        data |= data["position"]
        human, judge, figures = independent(rows)
        gaps = (abs(data[figure][end] - value) for (figure, end), value in figures.items())
        worst_gap = max(worst_gap, *gaps)
        judges[name, prompt] = human, judge, data["kappa"]["mean"]
        print(
            f"{name:13} {prompt:16} agreement {data['agreement']['mean']:.3f}  "
            f"kappa {data['kappa']['mean']:5.2f}  earlier wins {data['earlier_wins']['mean']:.3f}"
        )
    print(f"Largest difference from the independent calculation: {worst_gap:.1e}\n")
    random, lowest = np.random.default_rng(0), 1.0
    for scenario in SCENARIOS:
        runs = {key: resample(*judges[key][:2], *scenario, random) for key in judges}
        useful = np.vstack([runs[key] for key in judges if judges[key][2] >= 0.4])
        everything = np.vstack(list(runs.values()))
        worst = min(run[:, 1].mean() for run in runs.values())
        lowest = min(lowest, worst)
        print(
            f"{scenario}: covered {everything[:, 1].mean():.1%} (worst judge {worst:.1%}), "
            f"no interval {1 - everything[:, 0].mean():.1%}, "
            f"uncorrected {everything[:, 3].mean():.1%}, "
            f"median width {np.nanmedian(everything[:, 2]):.2f} "
            f"({np.nanmedian(useful[:, 2]):.2f} at kappa 0.4 or more)"
        )
    return int(worst_gap > 1e-4 or lowest < TARGET)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
