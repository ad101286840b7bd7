"""Named models and prices in `evalgate.yaml`."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from evalgate.spec.base import Spec

Backend = Literal[
    "anthropic",
    "claude-cli",
    "bedrock",
    "vertex",
    "foundry",
    "openai",
    "openai-responses",
    "azure",
    "gemini",
]
TIMEOUT = 600.0


class NamedModel(Spec):
    """A model under a name of the project's own, with its server and how to log in to it."""

    backend: Backend = "anthropic"
    model: str = Field(min_length=1)
    base_url: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)  # may name variables as ${NAME}
    # Both become part of an address to which credentials are sent.
    region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")
    project: str | None = Field(None, pattern=r"^[a-z0-9][a-z0-9:.-]*$")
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

    @field_validator("headers")
    @classmethod
    def _are_header_names(cls, headers: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(r"[A-Za-z0-9_.-]+", name) for name in headers):
            raise ValueError("a header's name is one word, such as X-Team. Its value comes after.")
        return headers

    @model_validator(mode="after")
    def _fits_its_back_end(self) -> Self:
        if self.region and self.backend not in ("bedrock", "vertex"):
            raise ValueError('"region" is for the back ends bedrock and vertex. Remove it.')
        if self.project and self.backend != "vertex":
            raise ValueError('"project" is for the back end vertex. Remove it.')
        if self.headers and self.backend == "claude-cli":
            raise ValueError('claude-cli takes no "headers". Set ANTHROPIC_CUSTOM_HEADERS.')
        return self


class Price(Spec):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)
