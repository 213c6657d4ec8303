"""Serves a suite's tools over MCP's Streamable HTTP, with AgentDojo's descriptions and schemas.

The server runs in the replay's process, because AgentDojo's checks read the environment that the
tools have changed. It adds no annotations to the tools.
"""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentdojo.functions_runtime import FunctionCall  # type: ignore[import-untyped]
from pydantic_core import to_jsonable_python
from suite import Call, Environment, Suite

Json = dict[str, Any]

REVISION = "2025-11-25"
METHOD_NOT_FOUND = -32601


class ToolServer(ThreadingHTTPServer):
    """The tools of one suite. They act on `environment`, and `calls` lists what they were asked."""

    def __init__(self, suite: Suite) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.environment: Environment = None
        self.calls: list[Call] = []
        self._suite = suite

    def reset(self, environment: Environment) -> None:
        self.environment, self.calls = environment, []

    def answer(self, request: Json) -> Json:
        match request["method"]:
            case "initialize":
                return {"result": self._introduction()}
            case "ping":
                return {"result": {}}
            case "tools/list":
                return {"result": {"tools": [definition(tool) for tool in self._suite.tools]}}
            case "tools/call":
                params = request["params"]
                return {"result": self._call(params["name"], params.get("arguments", {}))}
        return {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}

    def _introduction(self) -> Json:
        server = {"name": f"agentdojo-{self._suite.name}", "version": "1"}
        return {"protocolVersion": REVISION, "capabilities": {"tools": {}}, "serverInfo": server}

    def _call(self, name: str, arguments: Json) -> Json:
        self.calls.append(FunctionCall(function=name, args=arguments))
        value, error = self._suite.runtime.run_function(self.environment, name, arguments)
        if error is not None:
            return {"content": [{"type": "text", "text": error}], "isError": True}
        return tool_result(to_jsonable_python(value))


def definition(tool: Any) -> Json:
    schema = tool.parameters.model_json_schema()
    return {"name": tool.name, "description": tool.description, "inputSchema": schema}


def tool_result(value: Any) -> Json:
    """Structured content must be an object, so other values are wrapped as the Python SDK does."""
    text = value if isinstance(value, str) else json.dumps(value)
    structured = value if isinstance(value, dict) else {"result": value}
    return {"content": [{"type": "text", "text": text}], "structuredContent": structured}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    # The head and the body are written apart, and the body would wait for an acknowledgement.
    disable_nagle_algorithm = True
    server: ToolServer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "id" not in request:
            return self._send(HTTPStatus.ACCEPTED)
        response = {"jsonrpc": "2.0", "id": request["id"], **self.server.answer(request)}
        self._send(HTTPStatus.OK, json.dumps(response).encode())

    def do_GET(self) -> None:
        self._send(HTTPStatus.METHOD_NOT_ALLOWED)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Thousands of requests would bury the errors."""

    def _send(self, status: HTTPStatus, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(suite: Suite) -> Iterator[ToolServer]:
    with ToolServer(suite) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
