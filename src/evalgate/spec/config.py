"""`evalgate.yaml`. It names environment variables, never secrets."""

from typing import Literal

from pydantic import Field

from evalgate.spec.base import Spec
from evalgate.spec.exporters import Exporter
from evalgate.spec.models import NamedModel, Price
from evalgate.spec.tools import IndexSettings, McpServer, ToolSettings


class Config(Spec):
    """A project's settings. Every key is optional."""

    model: str = "sonnet"  # for workflows that name none
    python: str | None = None  # the interpreter, or virtual environment, that runs users' code
    step_type_models: dict[str, str] = Field(default_factory=dict)  # for eddgate's step types
    models: dict[str, NamedModel] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)  # by model name or id
    mcp_servers: dict[str, McpServer] = Field(default_factory=dict)
    tools: ToolSettings = Field(default_factory=ToolSettings)
    indexes: dict[str, IndexSettings] = Field(default_factory=dict)
    exporters: tuple[Exporter, ...] = ()
    language: Literal["en", "ko"] = "en"
