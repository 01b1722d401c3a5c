"""The members of a team: each has a browser, and an official MCP client that signs in through it."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from html import unescape
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

Json = dict[str, Any]
SECONDS_TO_ANSWER = 120
# The redirect address of team_client.js.
HANDED_OVER = "/handed-over"


class Browser:
    """Keeps cookies, follows redirects and fills in forms."""

    def __init__(self, account: str) -> None:
        self.account = account
        self.http = httpx2.AsyncClient(trust_env=False, timeout=SECONDS_TO_ANSWER)

    async def open(self, url: str) -> httpx2.Response:
        """Signs in and consents wherever a page asks for that."""
        page = await self.follow(await self.http.get(url))
        while True:
            if page.url.path == "/account/sign-in" and (link := re.search(r'"([^"]*/account/openid[^"]*)"', page.text)):
                page = await self.follow(await self.http.get(page.url.join(unescape(link[1]))))
            elif page.url.path.startswith("/interaction/") and page.status_code == 200:
                page = await self.submit(page, "/interaction/", login=self.account, password="any")
            else:
                return page

    async def submit(self, page: httpx2.Response, action: str, **typed: str) -> httpx2.Response:
        """Sends the first form whose address holds `action`."""
        forms = re.findall(r'<form[^>]* action="([^"]*)"(.*?)</form>', page.text, re.DOTALL)
        matching = [(address, inputs) for address, inputs in forms if action in address]
        assert matching, f"{page.url} ({page.status_code}) has no form for {action}:\n{page.text}"
        address, inputs = matching[0]
        hidden = re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', inputs)
        fields = {name: unescape(value) for name, value in hidden} | typed
        origin = {"origin": f"{page.url.scheme}://{page.url.netloc.decode()}"}
        return await self.follow(await self.http.post(page.url.join(unescape(address)), data=fields, headers=origin))

    async def follow(self, response: httpx2.Response) -> httpx2.Response:
        while response.next_request and response.next_request.url.path != HANDED_OVER:
            # A browser sends `Origin` with a form, and not with the GET that a redirect leads to.
            response.next_request.headers.pop("origin", None)
            response = await self.http.send(response.next_request)
        return response


@dataclass
class Member:
    browser: Browser
    call_tool: Callable[[str, Json], Awaitable[types.CallToolResult]]
    # What the Python client sends its requests with, and the last response that it got to a POST.
    http: httpx2.AsyncClient | None = None
    last: list[httpx2.Response] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.browser.account

    async def call(self, tool: str, arguments: Json, *, fails: bool = False) -> str:
        result = await self.call_tool(tool, arguments)
        text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
        assert result.is_error == fails, f"{self.name} called {tool}: {text}"
        return text


@asynccontextmanager
async def with_python_client(account: str, url: str, mode: str) -> AsyncIterator[Member]:
    browser = Browser(account)
    last: list[httpx2.Response] = []
    # The client answers the browser only once `open_url` has returned, so the visit is a task of its own.
    visits: list[asyncio.Task[httpx2.Response]] = []

    async def open_url(address: str) -> None:
        visits.append(asyncio.create_task(browser.open(address)))

    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            last[:] = [response]

    auth = BrowserAuth("interop", open_url=open_url)
    http = httpx2.AsyncClient(auth=auth, trust_env=False, timeout=SECONDS_TO_ANSWER, event_hooks={"response": [note]})
    async with browser.http, http, Client(streamable_http_client(url, http_client=http), mode=mode) as client:
        assert visits, "the client was let in without a sign-in"
        yield Member(browser, client.call_tool, http, last)


@asynccontextmanager
async def with_typescript_client(account: str, url: str) -> AsyncIterator[Member]:
    browser, script, pipe = Browser(account), Path(__file__).with_name("team_client.js"), asyncio.subprocess.PIPE
    node = await asyncio.create_subprocess_exec("node", script, url, stdin=pipe, stdout=pipe)
    assert node.stdin and node.stdout
    stdin, stdout = node.stdin, node.stdout

    async def call_tool(name: str, arguments: Json) -> types.CallToolResult:
        stdin.write(json.dumps({"name": name, "arguments": arguments}).encode() + b"\n")
        return types.CallToolResult.model_validate_json(await stdout.readline())

    try:
        page = await browser.open((await stdout.readline()).decode().strip())
        assert page.next_request, f"the sign-in ended at {page.url}:\n{page.text}"
        stdin.write(f"{page.next_request.url}\n".encode())
        yield Member(browser, call_tool)
    finally:
        stdin.close()
        await node.wait()
        await browser.http.aclose()
