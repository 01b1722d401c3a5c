"""The official Python client against the conformance guest: python client.py (URL | COMMAND ARG...)"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters, types
from mcp.client import ClientRequestContext


async def answer(context: ClientRequestContext, params: types.ElicitRequestParams) -> types.ElicitResult:
    if "name" in params.message:
        return types.ElicitResult(action="accept", content={"name": "Zoë"})
    return types.ElicitResult(action="accept", content={"color": "green"})


def texts(result: types.CallToolResult) -> list[str]:
    return [block.text for block in result.content if isinstance(block, types.TextContent)]


async def check(server: str | StdioServerParameters, mode: str, revision: str) -> None:
    steps: list[float] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        steps.append(progress)

    async with Client(server, mode=mode, elicitation_callback=answer) as client:
        assert client.protocol_version == revision, client.protocol_version
        assert "test_simple_text" in [tool.name for tool in (await client.list_tools()).tools]

        await client.call_tool("test_tool_with_progress", progress_callback=note)
        mixed = await client.call_tool("test_multiple_content_types")
        assert [block.type for block in mixed.content] == ["text", "image", "resource"], mixed
        assert len(steps) == 3, steps
        listed = await client.call_tool("test_structured_list")
        assert listed.structured_content == ([1, 2] if mode == "auto" else None), listed
        assert (await client.call_tool("test_error_handling")).is_error

        mirrored = await client.call_tool("test_mirrored_header", {"region": "Zürich"})
        assert texts(mirrored) == ['Got {"region":"Zürich"}'], mirrored
        answered = await client.call_tool("test_input_required_result_multi_round")
        assert texts(answered) == ['Got {"color":"green","name":"Zoë"}'], answered

        picture = (await client.read_resource("test://static-binary")).contents[0]
        assert isinstance(picture, types.BlobResourceContents), picture
        prompt = await client.get_prompt("test_prompt_with_image")
        assert [message.content.type for message in prompt.messages] == ["image"], prompt
    print(f"  {revision}: passed")


async def main(target: str, *args: str) -> None:
    home = {"GREENTIC_HOME": os.environ["GREENTIC_HOME"]}
    is_url = target.startswith("http://")
    server = target if is_url else StdioServerParameters(command=target, args=list(args), env=home)
    await check(server, "legacy", "2025-11-25")
    await check(server, "auto", "2026-07-28")


asyncio.run(main(*sys.argv[1:]))
