"""One `greentic add` at a terminal, from a real Gitea's bare address to an open issue: python add.py GREENTIC ORIGIN

It starts from an empty home. GITEA_AUTHORIZATION must hold the header of the user `acme`.
"""

import asyncio
import json
import os
import select
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, types
from mcp.client import ClientRequestContext

GREENTIC, ORIGIN = sys.argv[1:]
AUTHORIZATION = os.environ["GITEA_AUTHORIZATION"]
# People copy the token alone, and Gitea wants a word before it.
TOKEN = AUTHORIZATION.split()[-1]
SECONDS_TO_ASK = 120


def add_at_a_terminal(home: str) -> str:
    """Answers each question as a new user would, and returns all that the terminal showed."""
    answers = {"(not shown": TOKEN, "Make that key file?": "y", "What may they do?": "", "Give it to a client?": "cursor"}
    screen, terminal = os.openpty()
    shown = unread = ""
    with subprocess.Popen(
        [GREENTIC, "add", ORIGIN], env={"HOME": home}, preexec_fn=lambda: os.login_tty(terminal)  # noqa: PLW1509
    ) as process:
        try:
            while "Added `" not in shown:
                assert select.select([screen], [], [], SECONDS_TO_ASK)[0], f"it has stopped: {shown}"
                more = os.read(screen, 4096).decode(errors="replace")
                shown, unread = shown + more, unread + more
                assert "error" not in more, shown
                for question in [question for question in answers if question in unread]:
                    os.write(screen, f"{answers.pop(question)}\n".encode())
                    unread = ""
            assert process.wait(SECONDS_TO_ASK) == 0, shown
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)
    return shown


async def open_an_issue(entry: dict[str, Any]) -> list[str]:
    """Returns what the person was asked to approve."""
    asked = []

    async def approve(context: ClientRequestContext, params: types.ElicitRequestParams) -> types.ElicitResult:
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"approve": True})

    code = """await tools.gitea.create_current_user_repo({name: "added"});
        return (await tools.gitea.issue_create_issue({owner: "acme", repo: "added", title: "It works"})).number"""
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=entry["env"], cwd="/")
    async with Client(server, elicitation_callback=approve) as client:
        result = await client.call_tool("run_script", {"code": code})
        assert not result.is_error, result
    return asked


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        Path(home, ".cursor").mkdir()
        shown = add_at_a_terminal(home)
        assert "AuthorizationHeaderToken (not shown" in shown and "The key works" in shown, shown
        asked = asyncio.run(open_an_issue(json.loads(Path(home, ".cursor/mcp.json").read_text())["mcpServers"]["gitea"]))
        assert len(asked) == 2 and "It works" in asked[1], asked
        assert all(TOKEN.encode() not in file.read_bytes() for file in Path(home).rglob("*") if file.is_file())
    request = urllib.request.Request(f"{ORIGIN}/api/v1/repos/acme/added/issues/1", None, {"authorization": AUTHORIZATION})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        assert json.load(response)["title"] == "It works"
    print("  from a bare address to an issue: passed")


main()
