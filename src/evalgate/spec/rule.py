"""A bound on a metric over many trials."""

from evalgate.spec.base import Spec


class Rule(Spec):
    metric: str
    condition: str
    message: str | None = None
    step: str | None = None
    tag: str | None = None
    split: str | None = None
