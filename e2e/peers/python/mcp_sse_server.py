"""An MCP server on the official SDK, over the HTTP+SSE transport. Its argument is a port."""

import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("weather")


@server.tool()
def forecast(city: str) -> str:
    """Tomorrow's weather in a city."""
    return f"Rain in {city}"


uvicorn.run(server.sse_app(), port=int(sys.argv[1]))
