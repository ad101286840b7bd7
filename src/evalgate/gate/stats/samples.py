"""The one input of the re-run statistics: a count, a sum and a sum of squares for each case."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Samples:
    """One metric's results on one side of a comparison, as three arrays with an entry a case.

    A count of 0 means that the case has not run yet, or has no value for this metric.
    """

    count: Ints
    total: Floats
    squares: Floats

    @classmethod
    def of(cls, cases: Iterable[Sequence[float]]) -> Self:
        """Summarise each case's repeats: `Samples.of([[1, 1, 0], [], [0.5]])`."""
        rows = [(len(case), sum(case), sum(value * value for value in case)) for case in cases]
        count, total, squares = np.array(rows, dtype=np.float64).reshape(-1, 3).T
        return cls(count.astype(np.int64), total, squares)

    def __len__(self) -> int:
        return len(self.count)

    def __add__(self, other: "Samples") -> "Samples":
        """Pool two sets of repeats of the same cases."""
        return Samples(
            self.count + other.count, self.total + other.total, self.squares + other.squares
        )

    def __getitem__(self, cases: Mask | Ints) -> "Samples":
        return Samples(self.count[cases], self.total[cases], self.squares[cases])

    @property
    def means(self) -> Floats:
        """Each case's mean; 0 where it has no value."""
        return self.total / np.maximum(self.count, 1)

    @property
    def scatter(self) -> Floats:
        """Each case's sum of squared distances from its own mean."""
        scatter = self.squares - self.total * self.means
        return np.where(scatter > ROUNDING * self.squares, scatter, 0.0)

    @property
    def variances(self) -> Floats:
        """Each case's sample variance; 0 where it has fewer than two values."""
        return self.scatter / np.maximum(self.count - 1, 1)

    @property
    def even(self) -> bool:
        """Whether all the cases that ran did so equally often."""
        return bool(np.all((self.count == 0) | (self.count == self.count.max(initial=0))))

    @property
    def one_result(self) -> float:
        """How far one failure in place of a pass moves the mean over the cases that ran."""
        counts = self.count[self.count > 0]
        return float((1 / counts).mean()) / len(counts)

    @property
    def mixed(self) -> Mask:
        """The cases whose repeats did not all give the same value."""
        return self.scatter > 0

    @property
    def binary(self) -> bool:
        """Whether every score, given that it lies from 0 to 1, is 0 or 1."""
        return bool(np.all(self.total - self.squares < ROUNDING))
