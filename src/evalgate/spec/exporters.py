"""Where finished trials are sent, in `evalgate.yaml`."""

from typing import Literal

from pydantic import Field

from evalgate.spec.base import Spec


class Exporter(Spec):
    """A service that gets each trial as it finishes."""

    type: Literal["otel", "langfuse"]
    url: str | None = None  # by default from the variables that each service documents
    include_text: bool = False  # prompts, outputs, tool arguments and reasons
    headers_env: dict[str, str] = Field(
        default_factory=dict
    )  # a header: the variable with its value
    public_key_env: str = "LANGFUSE_PUBLIC_KEY"
    secret_key_env: str = "LANGFUSE_SECRET_KEY"
