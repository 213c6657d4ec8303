"""An agent that knows nothing of Custody: the official MCP client, and an mcp.json.

Usage: agent.py MCP_JSON CENTS...
"""

import asyncio
import json
import sys
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent


async def refund(config: Path, amounts: list[int]) -> None:
    (server,) = json.loads(config.read_text())["mcpServers"].values()
    async with (
        httpx2.AsyncClient(headers=server["headers"], timeout=60) as http,
        Client(streamable_http_client(server["url"], http_client=http)) as client,
    ):
        print("tools:", *(tool.name for tool in (await client.list_tools()).tools))
        for amount in amounts:
            arguments = {"customer_id": "cust_123", "amount": amount}
            result = await client.call_tool("stripe_refund", arguments)
            text = " ".join(item.text for item in result.content if isinstance(item, TextContent))
            print(f"refund of {amount}:", "refused:" if result.is_error else "done:", text)
            print("receipt:", (result.meta or {}).get("agent-custody/receipt"))


asyncio.run(refund(Path(sys.argv[1]), [int(amount) for amount in sys.argv[2:]]))
