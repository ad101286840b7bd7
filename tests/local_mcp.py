"""Real MCP servers for tests. Run as a script, this serves the shop over stdio."""

import asyncio
import logging
import os
import socket
import sys
import threading
from contextlib import contextmanager

try:
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
except ImportError:  # mcp 1, which evalgate also accepts
    from mcp.server import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError


def new_server(name):
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    server = MCPServer(name)  # which sets up logging for the whole process
    root.handlers[:], root.level = handlers, level
    return server


def shop():
    server = new_server("shop")

    @server.tool()
    def price(item: str) -> str:
        """Look up a price."""
        if item != "bolt":
            raise ToolError(f"we do not stock {item}")
        return "3 euros"

    @server.tool(name="catalogue.search")
    def search(query: str) -> str:
        return f"found {query}"

    @server.tool()
    def variable(name: str) -> str:
        print("noise from the server", file=sys.stderr, flush=True)
        return os.environ.get(name, "unset")

    @server.tool()
    async def hang() -> str:
        await asyncio.sleep(60)
        return "late"

    @server.tool()
    def crash() -> str:
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(1)

    return server


@contextmanager
def serving(app):
    """Serve an ASGI application on loopback, and yield its address."""
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


if __name__ == "__main__":
    shop().run()
