"""The `improve` block of a workflow."""

from evalgate.spec.base import Spec


class ImproveSettings(Spec):
    seed: int = 0
