"""${NAME} in the settings of tools."""

from evalgate.base.variables import fill, fill_environment, fill_headers
from evalgate.spec.tools import McpServer


def filled_server(server: McpServer) -> McpServer:
    """Return a server's settings with the values of the variables that they name."""
    place = server.place
    filled = {
        "command": tuple(fill(word, place) for word in server.argv),
        "url": server.url and fill(server.url, place, secret=True),
        "env": fill_environment(server.env, place),
        "headers": fill_headers(server.headers, place),
    }
    return server.model_copy(update=filled)
