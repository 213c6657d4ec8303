"""A shop on FastMCP 4, over HTTP. It keeps a cart for each session, and asks for a name."""

import uvicorn
from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.elicitation import AcceptedElicitation
from mcp_types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

QUESTION = "Who is there?"

server = FastMCP("shop", instructions="Weigh an item before you add it to the cart.")


@server.tool
async def add_to_cart(item: str, context: Context) -> list[str]:
    cart = [*(await context.get_state("cart") or []), item]
    await context.set_state("cart", cart)
    return cart


@server.tool
async def greet(context: Context) -> str | InputRequiredResult:
    request = context.request_context
    if request and request.protocol_version in MODERN_PROTOCOL_VERSIONS:
        return greet_in_rounds(context)
    answer = await context.elicit(QUESTION, str)
    return f"Hello, {answer.data}" if isinstance(answer, AcceptedElicitation) else "Hello"


def greet_in_rounds(context: Context) -> str | InputRequiredResult:
    """In the modern revision a server asks by answering, and the client then calls again."""
    answer = (context.input_responses or {}).get("who")
    if isinstance(answer, ElicitResult) and answer.content:
        return f"Hello, {answer.content['name']}"
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    form = ElicitRequestFormParams(message=QUESTION, requested_schema=schema)
    return InputRequiredResult(input_requests={"who": ElicitRequest(params=form)})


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
