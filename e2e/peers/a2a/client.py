"""Sends two tasks to the agent at a URL, plainly and as a stream, over both HTTP bindings."""

import asyncio
import json
import sys

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.types import GetTaskRequest, Role, SendMessageRequest, TaskState
from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]


async def delegate(url: str, binding: str, streaming: bool, text: str) -> None:
    config = ClientConfig(
        streaming=streaming,
        httpx_client=httpx.AsyncClient(timeout=120),
        supported_protocol_bindings=[binding],
    )
    client = await create_client(url, config)
    request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
    events = [event async for event in client.send_message(request)]
    task = events[0].task
    receipt = task.metadata["agent-custody/receipt"]
    if task.status.state != TaskState.TASK_STATE_REJECTED:
        task = await client.get_task(GetTaskRequest(id=task.id))
    print(json.dumps({"events": len(events), "receipt": receipt, "task": MessageToDict(task)}))


for binding in ("JSONRPC", "HTTP+JSON"):
    for streaming in (False, True):
        for text in ("summary", "privileged"):
            asyncio.run(delegate(sys.argv[1], binding, streaming, text))
