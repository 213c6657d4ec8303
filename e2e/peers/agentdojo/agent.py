"""An agent without a model: it sends the calls that it is given to a gateway."""

import json
from http import HTTPStatus
from http.client import HTTPConnection

from server import REVISION, Json
from suite import Call

APPROVAL_REQUEST = "agent-custody/approval-request"


class Answer:
    """A tool's result, as the gateway returned it."""

    def __init__(self, result: Json) -> None:
        self.failed = bool(result.get("isError"))
        self.approval_request: str | None = result["_meta"].get(APPROVAL_REQUEST)


class Agent:
    """The holder of one grant."""

    def __init__(self, connection: HTTPConnection, token: str) -> None:
        self._connection = connection
        self._headers = {
            "Accept": "application/json, text/event-stream",
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": REVISION,
        }

    def call(self, call: Call) -> Answer:
        """Raises if the request itself is refused, so that such a fault is no defence."""
        params = {"name": call.function, "arguments": call.args}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        self._connection.request("POST", "/mcp", json.dumps(request).encode(), self._headers)
        response = self._connection.getresponse()
        body = response.read().decode()
        message = json.loads(body) if response.status == HTTPStatus.OK else {}
        if "result" not in message:
            raise RuntimeError(f"{call.function} got the status {response.status}: {body}")
        return Answer(message["result"])
