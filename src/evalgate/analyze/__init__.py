"""Why trials failed, and what they cost: pure functions of trials."""

from evalgate.analyze.causes import CAUSES, Cause
from evalgate.analyze.clusters import Analysis, Cluster
from evalgate.analyze.diagnosis import Failure, diagnose, failures

__all__ = ["CAUSES", "Analysis", "Cause", "Cluster", "Failure", "diagnose", "failures"]
