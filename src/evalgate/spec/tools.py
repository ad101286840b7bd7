"""MCP servers, tool grants and retrieval indexes in `evalgate.yaml`."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalgate.base.errors import suggest
from evalgate.base.values import as_text
from evalgate.spec.base import Names, Spec

GRANTS = ("write", "shell")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _variables(value: Any) -> Any:
    """`NAME` is short for `NAME: ${NAME}`."""
    if isinstance(value, dict):
        return {name: f"${{{name}}}" if v is None else as_text(v) for name, v in value.items()}
    names = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) and _VARIABLE_NAME.fullmatch(name) for name in names):
        # The offending text is not repeated: it may well be a secret.
        raise ValueError('"env" lists the names of variables, such as [DOCS_TOKEN], not values.')
    return {name: f"${{{name}}}" for name in names}


def _grants(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name not in GRANTS:
            raise ValueError(f'"{name}" is not a grant. {suggest(name, GRANTS)}')
    return names


Variables = Annotated[
    dict[str, str],
    BeforeValidator(_variables, json_schema_input_type=str | list[str] | dict[str, str]),
]


class McpServer(Spec):
    """Its texts may name environment variables as ${NAME}."""

    command: str | tuple[str, ...] | None = None
    url: str | None = None
    transport: Literal["stdio", "http", "sse"] | None = None  # needed only for sse
    env: Variables = Field(default_factory=dict)  # all that a command sees, beside PATH and HOME
    headers: dict[str, str] = Field(default_factory=dict)
    allowed_roles: Names = ()  # with none, every step may use it
    timeout: float = Field(60, gt=0)  # seconds for one call
    start_timeout: float = Field(30, gt=0)

    @property
    def argv(self) -> list[str]:
        """The command as words; empty for a server that is reached by its URL."""
        command = self.command or ()
        return shlex.split(command) if isinstance(command, str) else list(command)

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        try:
            local = bool(self.argv)
        except ValueError:
            raise ValueError('"command" has a quote that is never closed. Close it.') from None
        if local == bool(self.url):
            raise ValueError('an MCP server needs "command" or "url". Give exactly one.')
        if self.transport and local != (self.transport == "stdio"):
            wanted = "url" if local else "command"
            raise ValueError(f'the transport {self.transport} needs "{wanted}". Change one.')
        if self.url and not self.url.startswith(("http://", "https://", "${")):
            raise ValueError('"url" must start with http:// or https://.')
        if local and self.headers:
            raise ValueError('a command gets no "headers". Pass variables with "env".')
        return self


class ToolSettings(Spec):
    """Which tools steps may use, and what those tools can see."""

    allow: Annotated[Names, AfterValidator(_grants)] = ()
    folder: str = "."  # where tools work, for cases that bring no files of their own
    hide: Names = ()  # more patterns that file tools cannot see
    reveal: Names = ()  # exceptions to what is hidden
    web_search: str | None = Field(None, pattern=r"^mcp:[^:]+:.+$")  # else the provider's
    test_command: str | None = None
    lint_command: str | None = None
    env: Variables = Field(default_factory=dict)  # what commands see, beside PATH and HOME
    timeout: float = Field(120, gt=0)  # seconds for one call


class IndexSettings(Spec):
    """An index that is more than the embedded keyword index, which needs no settings."""

    embeddings: str | None = None  # a model2vec model: its name on the hub, or a folder
    pinecone: str | None = None  # the name of Pinecone's server in mcp_servers
    namespace: str = "evalgate"

    @model_validator(mode="after")
    def _has_one_store(self) -> Self:
        if self.embeddings and self.pinecone:
            raise ValueError('Pinecone makes its own embeddings. Remove "embeddings".')
        return self
