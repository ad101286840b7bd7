"""Reads a reply of Anthropic's Messages API."""

from typing import Any

from evalgate.models.backend import CallResult, result_of
from evalgate.models.model import Model
from evalgate.models.protocols import ANTHROPIC


def outcome_of(model: Model, body: Any) -> CallResult:
    return result_of(model, ANTHROPIC.read_json(body), body)
