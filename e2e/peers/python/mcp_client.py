"""Reads a job from standard input, runs it with the official client, and prints what it saw."""

import asyncio
import json
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def answer(context: object, params: object) -> ElicitResult:
    return ElicitResult(action="accept", content={"name": "Ada"})


def server_of(job: dict[str, Any]) -> Any:
    if command := job.get("command"):
        return StdioServerParameters(command=command[0], args=command[1:])
    headers = {"authorization": f"Bearer {job['bearer']}"}
    http = httpx2.AsyncClient(headers=headers, timeout=120)
    return streamable_http_client(job["url"], http_client=http)


async def main(job: dict[str, Any]) -> None:
    reports: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        reports.append(progress)

    async with Client(server_of(job), mode=job["mode"], elicitation_callback=answer) as client:
        tools = (await client.list_tools()).tools
        results = await asyncio.gather(
            *(client.call_tool(**call, progress_callback=note) for call in job["calls"])
        )
        seen = {
            "version": client.protocol_version,
            "tools": [tool.name for tool in tools],
            "results": [result.model_dump(mode="json", by_alias=True) for result in results],
            "progress": len(reports),
        }
    print(json.dumps(seen))


asyncio.run(main(json.load(sys.stdin)))
