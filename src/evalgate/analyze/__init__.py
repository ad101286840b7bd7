"""Why trials failed, and what they cost: pure functions of trials."""

from evalgate.analyze.causes import CAUSES, Cause
from evalgate.analyze.diagnosis import Failure, diagnose, failures

__all__ = ["CAUSES", "Cause", "Failure", "diagnose", "failures"]
