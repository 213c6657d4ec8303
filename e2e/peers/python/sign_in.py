"""The official MCP client: it signs in, makes a refund and prints the receipt's id.

Usage: sign_in.py URL ISSUER LOGIN
"""

import asyncio
import re
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth, ServerSettings
from mcp.client.streamable_http import streamable_http_client


async def submit_forms(url: str, login: str) -> None:
    """Stands in for the person at the browser, who logs in and consents."""
    async with httpx2.AsyncClient(follow_redirects=True, timeout=60) as browser:
        page = await browser.get(url)
        while prompt := re.search(r'name="prompt" value="(\w+)"', page.text):
            fields = {"prompt": prompt[1], "login": login, "password": "any"}
            page = await browser.post(page.url, data=fields)
        page.raise_for_status()


async def main(url: str, issuer: str, login: str) -> None:
    async with asyncio.TaskGroup() as tasks:

        async def open_url(start: str) -> None:
            tasks.create_task(submit_forms(start, login))

        # The client follows a server's pointer only to a public address, and this provider has none.
        settings = {url: ServerSettings(issuer=issuer, allow_insecure_http=True)}
        auth = BrowserAuth("laptop", open_url=open_url, server_settings=settings)
        async with (
            httpx2.AsyncClient(auth=auth, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            arguments = {"customer_id": "cust_123", "amount": 1200}
            result = await client.call_tool("stripe.refund", arguments)
            print((result.meta or {})["agent-custody/receipt"])


asyncio.run(main(*sys.argv[1:]))
