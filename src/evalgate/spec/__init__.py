"""What users write, as frozen models."""

from evalgate.spec.base import Spec, parse
from evalgate.spec.case import PROTECTED, Case, CasesFile, Recorded, Turn
from evalgate.spec.check import Check
from evalgate.spec.config import Config
from evalgate.spec.rule import Rule
from evalgate.spec.step import ModelSettings, Step
from evalgate.spec.workflow import DEFAULT_VARIANT, Role, Variant, Workflow

__all__ = [
    "DEFAULT_VARIANT",
    "PROTECTED",
    "Case",
    "CasesFile",
    "Check",
    "Config",
    "ModelSettings",
    "Recorded",
    "Role",
    "Rule",
    "Spec",
    "Step",
    "Turn",
    "Variant",
    "Workflow",
    "parse",
]
