"""A stand-in for Stripe's Checkout and customer portal.

A request must fit the parameter types in Stripe's own package, which are generated from its OpenAPI
description. Events are signed by that package too.
"""

import json
import re
import sys
import time
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urljoin
from urllib.request import ProxyHandler, Request, build_opener

from pydantic import ConfigDict, TypeAdapter, ValidationError
from stripe import StripeContext, WebhookSignature
from stripe.params import billing_portal, checkout

API_KEY, WEBHOOK_SECRET = sys.argv[1:]
CONFIG = ConfigDict(arbitrary_types_allowed=True)
# In a list, because a TypedDict takes a config only from what holds it.
ROUTES: dict[str, tuple[TypeAdapter[Any], str]] = {
    "/v1/checkout/sessions": (
        TypeAdapter(list[checkout.SessionCreateParams], config=CONFIG),
        "/Pay",
    ),
    "/v1/billing_portal/sessions": (
        TypeAdapter(list[billing_portal.SessionCreateParams], config=CONFIG),
        "/Cancel",
    ),
}
for adapter, _ in ROUTES.values():
    adapter.rebuild(_types_namespace={"StripeContext": StripeContext, "Mapping": Mapping})

sessions: dict[str, Any] = {}
events: list[str] = []


def decode(form: str) -> Any:
    """Reads `a[0][b]=c` as `{"a": [{"b": "c"}]}`."""
    tree: dict[str, Any] = {}
    for name, value in parse_qsl(form):
        *path, leaf = re.findall(r"[^][]+", name)
        node = tree
        for key in path:
            node = node.setdefault(key, {})
        node[leaf] = value
    return json.loads(json.dumps(tree), object_hook=lambda it: [*it.values()] if "0" in it else it)


def record(kind: str, **fields: Any) -> None:
    event = {"id": f"evt_{len(events)}", "type": kind, "created": int(time.time())}
    events.append(json.dumps(event | {"data": {"object": {"customer": "cus_1", **fields}}}))


def act(button: str) -> str:
    """Does what the button says, and returns the address to which the customer goes back."""
    bought = sessions["/Pay"]
    subscription = {"id": "sub_1", "metadata": bought["subscription_data"]["metadata"]}
    if button == "/Pay":
        record("customer.subscription.created", status="incomplete", **subscription)
        record("customer.subscription.updated", status="active", **subscription)
        paid = {"subscription": "sub_1", "payment_status": "paid", "metadata": bought["metadata"]}
        record("checkout.session.completed", **paid)
        return str(bought["success_url"])
    assert sessions[button]["customer"] == "cus_1"
    record("customer.subscription.deleted", status="canceled", **subscription)
    return str(sessions[button]["return_url"])


def deliver(webhook: str) -> None:
    """Sends every event there has ever been, the newest first."""
    for event in reversed(events):
        signature = WebhookSignature.generate_signature_header(event, WEBHOOK_SECRET)
        headers = {"Content-Type": "application/json; charset=utf-8", "Stripe-Signature": signature}
        build_opener(ProxyHandler({})).open(Request(webhook, event.encode(), headers)).close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/v1/checkout/sessions/cs_1":
            session = {"status": "complete", "subscription": "sub_1"} if events else {}
            return self.answer(200, json.dumps({"status": "open"} | session))
        self.answer(
            200, f"<!doctype html><form method=post><button>{self.path[1:]}</button></form>"
        )

    def do_POST(self) -> None:
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path in sessions:
            back = act(self.path)
            deliver(urljoin(back, "/stripe/webhook"))
            return self.answer(303, "", back)
        if self.headers["Authorization"] != f"Bearer {API_KEY}":
            return self.answer(401, json.dumps({"error": {"message": "wrong API key"}}))
        parameters, page = ROUTES[self.path]
        try:
            [sessions[page]] = parameters.validate_python([decode(form)], extra="forbid")
        except ValidationError as error:
            return self.answer(400, json.dumps({"error": {"message": str(error)}}))
        print(self.path, json.dumps(sessions[page], sort_keys=True))
        url = f"http://localhost:{server.server_port}{page}"
        self.answer(200, json.dumps({"id": "cs_1", "url": url}))

    def answer(self, status: int, body: str, location: str | None = None) -> None:
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(body.encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"listening on 127.0.0.1:{server.server_port}")
server.serve_forever()
