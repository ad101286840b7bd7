"""What a model step may call: MCP servers, Python functions, files and commands."""

from evalgate.runner.tools.tool import ToolboxError
from evalgate.runner.tools.toolbox import Toolbox

__all__ = ["Toolbox", "ToolboxError"]
