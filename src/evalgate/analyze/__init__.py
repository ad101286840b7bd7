"""Why trials failed, and what they cost: pure functions of trials."""

from evalgate.analyze.causes import CAUSES, FailureCause
from evalgate.analyze.clusters import Analysis, Cluster
from evalgate.analyze.diagnosis import Failure, diagnose, failures

__all__ = ["CAUSES", "Analysis", "Cluster", "Failure", "FailureCause", "diagnose", "failures"]
