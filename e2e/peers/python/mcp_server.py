"""An MCP server on the official SDK, over HTTP. Its arguments are a certificate and key, or none."""

import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import Field

server = MCPServer("python")


@server.tool()
def weather(
    city: Annotated[str, Field(json_schema_extra={"x-mcp-header": "City"})],
) -> dict[str, str]:
    """The server refuses this call unless a header repeats the city."""
    return {"city": city}


certificate, key = sys.argv[1:] or (None, None)
uvicorn.run(server.streamable_http_app(), port=0, ssl_certfile=certificate, ssl_keyfile=key)
