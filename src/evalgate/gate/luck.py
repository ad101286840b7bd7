"""Whether a fall is too large to be a snapshot's luck, by a stricter test than a diff's."""

from collections.abc import Collection, Sequence

import numpy as np

from evalgate.gate.assessment import commonest_checks
from evalgate.gate.pairing import Pairing
from evalgate.gate.stats import sides


def fell_beyond_luck(
    pairing: Pairing, max_drop: float, untouched: Collection[str], also: Sequence[Pairing] = ()
) -> bool:
    """Tell whether the pass rate or a required score of the touched cases has surely fallen.

    The new results of the pairings in `also`, over the same cases, count as more of the same.
    """
    touched = np.array([name not in untouched for name in pairing.ids], bool)
    if not touched.any():
        return False
    for name in (None, *commonest_checks(pairing, "required")):
        (old, new), *others = (p.scores(name) if name else p.passes() for p in (pairing, *also))
        today = sum((more.known for _, more in others), new.known)
        if sides.fell_beyond_luck(old.known[touched], today[touched], max_drop / touched.mean()):
            return True
    return False
