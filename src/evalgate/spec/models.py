"""Named models and prices in `evalgate.yaml`."""

from typing import Literal

from pydantic import Field

from evalgate.spec.base import Spec


class NamedModel(Spec):
    backend: Literal["anthropic", "openai", "claude-cli"] = "anthropic"
    model: str
    base_url: str | None = None
    api_key_env: str | None = None


class Price(Spec):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)
