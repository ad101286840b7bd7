"""What happened to each single case."""

from typing import Literal

import numpy as np

from evalgate.stats.samples import Samples

Label = Literal["broke", "fixed", "flaky", "unchanged"]


def label_cases(old: Samples, new: Samples) -> list[Label]:
    """Label each case. One that lacks results on either side is `unchanged`.

    `broke` and `fixed` mean a large change that repeats confirmed. Other cases whose results,
    old and new together, are mixed are `flaky`.
    """
    both = (old.count > 0) & (new.count > 0)
    change = new.means - old.means
    sure = both & (new.count >= 3)
    kinds = [sure & (change <= -0.75), sure & (change >= 0.75), both & (old + new).mixed]
    labels: list[Label] = np.select(kinds, ["broke", "fixed", "flaky"], "unchanged").tolist()
    return labels
