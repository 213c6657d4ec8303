"""Serves localstripe on loopback, without its file in /tmp.

It takes only forms, as Stripe does. After `POST /lose`, the answer to the next refund is lost.
"""

import socket
from types import SimpleNamespace

from aiohttp import web
from aiohttp.typedefs import Handler
from localstripe import resources, server  # type: ignore[import-untyped]

loses_next_answer = False


@web.middleware
async def as_over_a_network(request: web.Request, handler: Handler) -> web.StreamResponse:
    global loses_next_answer
    if request.path == "/lose":
        loses_next_answer = True
        return web.json_response({})
    if request.method == "POST" and request.content_type != "application/x-www-form-urlencoded":
        raise web.HTTPUnsupportedMediaType
    response = await handler(request)
    if loses_next_answer and (request.method, request.path) == ("POST", "/v1/refunds"):
        loses_next_answer = False
        assert request.transport
        request.transport.abort()
    return response


# Refunds are listed by their time in seconds. With one time for all, a test knows their order.
resources.time = SimpleNamespace(time=lambda: 1_800_000_000)
resources.Store.dump_to_disk = lambda _: None
server.app.middlewares.insert(0, as_over_a_network)
web.run_app(server.app, sock=socket.create_server(("127.0.0.1", 0)))
