"""A bound on a metric over many trials."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from evalgate.spec.base import Spec

_CONDITION = re.compile(
    r"\s*(>=|<=|==|!=|>|<)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*(%?)\s*", re.ASCII
)
# These have no value without a baseline.
COMPARISON_METRICS = ("cases_broken", "cases_fixed", "overlap")


class Rule(Spec):
    """A condition that a metric must meet, over all cases or some of them."""

    metric: str = Field(min_length=1)
    condition: str  # such as ">= 0.8" or ">= 80%"
    message: str | None = None
    step: str | None = None
    tag: str | None = None
    split: str | None = None
    compare: Literal["change", "ratio"] | None = None  # new minus baseline, or new over baseline
    # By default a comparison is like for like, and a plain value is over all cases.
    scope: Literal["overall", "like_for_like"] | None = None

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        self.bound()
        if self.metric in COMPARISON_METRICS and (self.compare or self.scope or self.step):
            raise ValueError(
                f'"{self.metric}" already compares whole cases. Remove compare, scope and step.'
            )
        return self

    def bound(self) -> tuple[str, float]:
        """Return the condition's operator and number."""
        found = _CONDITION.fullmatch(self.condition)
        if not found:
            raise ValueError(
                f'the condition "{self.condition}" cannot be read. Write one of >= <= > < == != '
                'and a number, in quotes, such as ">= 0.8".'
            )
        return found[1], float(found[2]) / (100 if found[3] else 1)

    @property
    def needs_baseline(self) -> bool:
        """Whether it can be judged only against a snapshot."""
        return bool(
            self.compare or self.scope == "like_for_like" or self.metric in COMPARISON_METRICS
        )

    @property
    def label(self) -> str:
        """The rule on one line, such as `pass_rate change >= -0.02 (tag billing)`."""
        limits = [
            f"{key} {value}" for key in ("step", "tag", "split") if (value := getattr(self, key))
        ]
        limits += [self.scope.replace("_", " ")] if self.scope else []
        text = " ".join(filter(None, (self.metric, self.compare, self.condition.strip())))
        return f"{text} ({', '.join(limits)})" if limits else text
