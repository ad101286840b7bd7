"""Calls models. Back ends and price tables are imported only when a call needs them."""

from evalgate.models.budget import Budget, LocalBudget
from evalgate.models.caller import Caller
from evalgate.models.faults import CallError, RunStopped
from evalgate.models.lifecycle import Lifecycle, describe_model, retirement
from evalgate.models.model import Model, resolve_model
from evalgate.models.prices import estimate_cost, estimate_tokens, price_usage
from evalgate.models.replay import Replay
from evalgate.models.replies import Replies

__all__ = [
    "Budget",
    "CallError",
    "Caller",
    "Lifecycle",
    "LocalBudget",
    "Model",
    "Replay",
    "Replies",
    "RunStopped",
    "describe_model",
    "estimate_cost",
    "estimate_tokens",
    "price_usage",
    "resolve_model",
    "retirement",
]
