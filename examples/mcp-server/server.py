"""The MCP server under test: the stock of a small hardware shop."""

from mcp.server import MCPServer

STOCK = {"B-7": ("hex bolt", 140), "W-2": ("washer", 35)}

server = MCPServer("stock")


@server.tool()
def find_part(name: str) -> str:
    """Find a part's code from its name."""
    codes = [code for code, (known, _) in STOCK.items() if known in name.lower()]
    return ", ".join(codes) or "no such part"


@server.tool()
def count_part(code: str) -> int:
    """Count the stock of a part. Takes the code that find_part gives."""
    return STOCK[code][1]


if __name__ == "__main__":
    server.run()
