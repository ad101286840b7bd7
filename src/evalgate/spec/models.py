"""Named models and prices in `evalgate.yaml`."""

import re
from typing import Literal

from pydantic import Field, field_validator

from evalgate.spec.base import Spec

Backend = Literal["anthropic", "openai", "claude-cli"]
TIMEOUT = 600.0


class NamedModel(Spec):
    """A model at a back end and address, under a name of the project's own."""

    backend: Backend = "anthropic"
    model: str = Field(min_length=1)
    base_url: str | None = None
    api_key_env: str | None = None
    timeout: float = Field(TIMEOUT, gt=0)  # seconds for one call
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    prompt_caching: bool = True

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        # The value is left out of the message: it may well be the key itself.
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
            raise ValueError(
                '"api_key_env" takes the name of an environment variable, such as MY_API_KEY.'
            )
        return name


class Price(Spec):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)
