"""A shop on FastMCP 2, over HTTP. It keeps a cart for each session, and asks for a name."""

from collections import defaultdict

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.elicitation import AcceptedElicitation

server = FastMCP("shop", instructions="Weigh an item before you add it to the cart.")
carts: defaultdict[str, list[str]] = defaultdict(list)


@server.tool
def add_to_cart(item: str, context: Context) -> list[str]:
    carts[context.session_id].append(item)
    return carts[context.session_id]


@server.tool
async def greet(context: Context) -> str:
    # Of this method's overloads, mypy sees only the first.
    answer = await context.elicit("Who is there?", str)  # type: ignore[arg-type]
    return f"Hello, {answer.data}" if isinstance(answer, AcceptedElicitation) else "Hello"


@server.tool
async def weigh(item: str, context: Context) -> int:
    if item == "air":
        raise ToolError("air has no weight")
    await context.info(f"Weighing {item}")
    return 250


@server.resource("shop://items/{item}")
def describe(item: str) -> str:
    return f"All about {item}"


@server.prompt
def review(item: str) -> str:
    return f"Review {item}"


uvicorn.run(server.http_app(), port=0)
