"""What a model step may call: MCP servers, Python functions, files and commands."""

from evalgate.tools.tool import ToolboxError
from evalgate.tools.toolbox import Toolbox

__all__ = ["Toolbox", "ToolboxError"]
