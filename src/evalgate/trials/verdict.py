"""What a gate concludes from trials."""

from typing import Literal

Verdict = Literal["pass", "fail", "inconclusive"]
