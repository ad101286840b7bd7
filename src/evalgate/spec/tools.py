"""MCP servers and tool grants in `evalgate.yaml`."""

from evalgate.spec.base import Names, Spec


class McpServer(Spec):
    command: str | tuple[str, ...] | None = None
    url: str | None = None
    env: Names = ()  # the environment variables that the server may see
    allowed_roles: Names = ()


class ToolSettings(Spec):
    allow: Names = ()
