"""Which hunks of a change need which others, learnt from the mixes that ran and did not."""

from collections.abc import Sequence

import numpy as np

from evalgate.gate.stats.case_rates import Flags, Floats

Mix = frozenset[int]  # the hunks that are applied; the rest are undone
_SAME_FILE = 5  # times likelier to need each other
_WORTH_A_TRY = 0.3


class HunkNeeds:
    """Holds, for each two hunks, the probability that the first cannot run without the second."""

    def __init__(self, files: Sequence[str]) -> None:
        """`files` names each hunk's file."""
        self.size = len(files)
        self.rejected: set[Mix] = set()
        same = np.array([[a == b for b in files] for a in files])
        self._prior = np.where(same, _SAME_FILE, 1) * 0.1 / self.size**2
        self._needs: Floats = self._prior.copy()

    def flags(self, mixes: Sequence[Mix]) -> Flags:
        """Return a row for each mix, with a column for each hunk."""
        table = np.zeros((len(mixes), self.size), bool)
        for row, mix in zip(table, mixes, strict=True):
            row[list(mix)] = True
        return table

    def learn(self, mix: Mix, *, runs: bool) -> None:
        """Take in that a mix ran, or that it could not."""
        if runs:
            self._prior[self._parted(mix)] = 0
        else:
            self.rejected.add(mix)
        self._needs = self._prior.copy()
        # A rejection with few possible reasons goes first, as it may explain the others.
        for parted in sorted(map(self._parted, self.rejected), key=lambda p: self._prior[p].sum()):
            if explained := 1 - np.prod(1 - self._needs[parted]):
                self._needs[parted] = np.minimum(self._needs[parted] / explained, 1 - 1e-9)

    def chances(self, mixes: Sequence[Mix]) -> Floats:
        """Return the probability that each mix can run."""
        applied = self.flags(mixes)
        logs = ((applied @ np.log1p(-self._needs)) * ~applied).sum(axis=1)
        return np.asarray(np.exp(logs) * [mix not in self.rejected for mix in mixes])

    def mended(self, mix: Mix, *, adding: bool) -> Mix:
        """Return a mix near this one that may run, by only adding hunks or only undoing them."""
        while 0 < len(mix) < self.size and self.chances([mix])[0] < _WORTH_A_TRY:
            parted = self._parted(mix)
            unmet = ((self._needs + 1e-12) * parted).sum(axis=0 if adding else 1)
            mix ^= {int(unmet.argmax())}
        return mix

    def _parted(self, mix: Mix) -> Flags:
        applied = self.flags([mix])[0]
        return np.outer(applied, ~applied)
