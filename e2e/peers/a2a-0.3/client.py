"""Sends two tasks to the agent at a URL in A2A 0.3, plainly and as a stream."""

import asyncio
import json
import sys

import httpx
from a2a.client import ClientConfig, ClientFactory, create_text_message_object
from a2a.types import TaskQueryParams, TaskState


async def delegate(url: str, streaming: bool, text: str) -> None:
    config = ClientConfig(streaming=streaming, httpx_client=httpx.AsyncClient(timeout=120))
    client = await ClientFactory.connect(url, client_config=config)
    message = create_text_message_object(content=text)
    events = [event async for event in client.send_message(message)]
    assert isinstance(events[-1], tuple)
    task = events[-1][0]
    receipt = (task.metadata or {})["agent-custody/receipt"]
    if task.status.state != TaskState.rejected:
        task = await client.get_task(TaskQueryParams(id=task.id))
    seen = {"events": len(events), "receipt": receipt, "task": task.model_dump(mode="json")}
    print(json.dumps(seen))


for streaming in (False, True):
    for text in ("summary", "privileged"):
        asyncio.run(delegate(sys.argv[1], streaming, text))
