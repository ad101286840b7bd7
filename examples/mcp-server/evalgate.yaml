mcp_servers:
  stock:
    command: python server.py
