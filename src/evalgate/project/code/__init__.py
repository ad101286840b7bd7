"""Runs a project's Python in a worker process, so that it cannot touch the verdict."""

from evalgate.project.code.checkout import Checkout
from evalgate.project.code.failure import CodeFailure
from evalgate.project.code.functions import Function, StepCall
from evalgate.project.code.project_code import ProjectCode
from evalgate.project.code.scratchpad import TrialScratchpad

__all__ = ["Checkout", "CodeFailure", "Function", "ProjectCode", "StepCall", "TrialScratchpad"]
