"""An agent with rules, approvals and an audit log, on a real Gitea: python gitea.py GREENTIC ORIGIN

The official Python client calls the tools of Gitea's own description, and each outcome is checked at Gitea. The working
folder must be empty, GITEA_AUTHORIZATION must hold the header of the user `acme`, and GREENTIC_HOME must be set.
"""

import asyncio
import json
import os
import re
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, types
from mcp.client import ClientRequestContext

from gitea_api import ask_gitea

GREENTIC, ORIGIN = sys.argv[1:]
AUTHORIZATION = os.environ["GITEA_AUTHORIZATION"]
SERVE = ["serve", "gitea.json", "--bindings", "bindings.yaml"]
WEB = {"owner": "acme", "repo": "web"}
VAULT = {"owner": "acme", "repo": "vault"}
ERAS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
SECONDS_TO_ASK = 60

Json = dict[str, Any]
Server = str | StdioServerParameters


def at_gitea(path: str, body: Json | None = None) -> Any:
    return ask_gitea(ORIGIN + path, body)


def issue(repo: str, number: int) -> Any:
    return at_gitea(f"/api/v1/repos/acme/{repo}/issues/{number}")


def new_issue(repo: str, title: str) -> int:
    return int(at_gitea(f"/api/v1/repos/acme/{repo}/issues", {"title": title})["number"])


def audited(tool: str, number: int) -> list[Json]:
    """The audit log's entries for calls of `tool` on an issue of acme/web, oldest first."""
    lines = subprocess.check_output([GREENTIC, "audit", "--json", "--tool", f"gitea__{tool}"], text=True).splitlines()
    entries = [json.loads(line) for line in lines]
    return [entry for entry in entries if (WEB | {"index": number}).items() <= entry["arguments"].items()]


async def call(client: Client, tool: str, arguments: Json, *, fails: bool = False) -> str:
    result = await client.call_tool(f"gitea__{tool}", arguments)
    text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
    assert result.is_error == fails, f"{tool}: {text}"
    assert AUTHORIZATION.split()[-1] not in result.model_dump_json(), "the agent saw the key"
    return text


@dataclass
class Person:
    """Answers the client's forms, and keeps what they said."""

    approves: bool = False
    shown: list[str] = field(default_factory=list)

    async def answer(self, context: ClientRequestContext, params: types.ElicitRequestParams) -> types.ElicitResult:
        self.shown.append(params.message)
        if self.approves:
            return types.ElicitResult(action="accept", content={"approve": True})
        return types.ElicitResult(action="decline")


async def reads_everything(client: Client) -> None:
    listed = {tool.name for tool in (await client.list_tools()).tools}
    assert {"gitea__repo_get", "gitea__issue_edit_issue", "gitea__issue_delete"} <= listed
    assert "gitea__repo_delete" not in listed, "a tool that the rules always deny is listed"
    assert json.loads(await call(client, "user_get_current", {}))["login"] == "acme"
    assert json.loads(await call(client, "issue_get_issue", VAULT | {"index": 1}))["title"] == "Private"


async def writes_issues_of_one_repository(client: Client, caller: str) -> None:
    number = json.loads(await call(client, "issue_create_issue", WEB | {"title": "Broken link"}))["number"]
    assert (issue("web", number)["title"], issue("web", number)["state"]) == ("Broken link", "open")
    closing = WEB | {"index": number, "state": "closed"}
    await call(client, "issue_edit_issue", closing)
    assert issue("web", number)["state"] == "closed"
    [entry] = audited("issue_edit_issue", number)
    assert (entry["caller"], entry["arguments"], entry["outcome"]) == (caller, closing, "ok"), entry


async def writes_nothing_else(client: Client) -> None:
    refusal = await call(client, "issue_edit_issue", VAULT | {"index": 1, "state": "closed"}, fails=True)
    assert "Only issues of acme/web may be changed" in refusal, refusal
    await call(client, "issue_delete", VAULT | {"index": 1}, fails=True)
    assert issue("vault", 1)["state"] == "open"
    await call(client, "repo_delete", WEB, fails=True)
    assert at_gitea("/api/v1/repos/acme/web") is not None
    # The rules let this tool through for its name. The network grant stops it, since a label is not under /issues.
    refusal = await call(client, "issue_create_label", WEB | {"name": "bug", "color": "#ff0000"}, fails=True)
    assert "/api/v1/repos/acme/web/labels" in refusal, refusal
    assert at_gitea("/api/v1/repos/acme/web/labels") == []


async def deletes_only_when_the_form_is_approved(client: Client, person: Person) -> None:
    assert person.shown == [], "something other than a delete asked for approval"
    number = new_issue("web", "Spam")
    await call(client, "issue_delete", WEB | {"index": number}, fails=True)
    assert issue("web", number) is not None
    person.approves = True
    await call(client, "issue_delete", WEB | {"index": number})
    assert issue("web", number) is None
    assert len(person.shown) == 2, person.shown
    assert all("gitea__issue_delete" in form and f'"index": {number}' in form for form in person.shown), person.shown
    decided = [entry for entry in audited("issue_delete", number) if entry.get("approver")]
    assert [entry["decision"] for entry in decided] == ["rejected", "approved"], decided


def approve_at_a_terminal(approval: str) -> str:
    """Runs `greentic approvals approve` on a pseudo-terminal, answers y, and returns what it showed first."""
    screen, terminal = os.openpty()
    command = [GREENTIC, "approvals", "approve", approval]
    with subprocess.Popen(command, preexec_fn=lambda: os.login_tty(terminal)) as process:  # noqa: PLW1509
        try:
            shown = b""
            while b"[y/N]" not in shown:
                assert select.select([screen], [], [], SECONDS_TO_ASK)[0], f"nothing was asked: {shown!r}"
                shown += os.read(screen, 4096)
            os.write(screen, b"y\n")
            assert process.wait(SECONDS_TO_ASK) == 0
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)
    return shown.decode()


async def deletes_only_after_approval_at_a_terminal(client: Client) -> None:
    number, other = new_issue("web", "Spam"), new_issue("web", "Keep")
    refusal = await call(client, "issue_delete", WEB | {"index": number}, fails=True)
    [approval] = re.findall(r"greentic approvals approve (\w+)", refusal)
    assert issue("web", number) is not None
    assert "approval" in await call(client, "issue_clear_labels", WEB | {"index": number}, fails=True)
    assert f'"index": {number}' in approve_at_a_terminal(approval)
    await call(client, "issue_delete", WEB | {"index": other}, fails=True)
    await call(client, "issue_delete", WEB | {"index": number})
    assert issue("web", number) is None and issue("web", other) is not None
    entry = audited("issue_delete", number)[-1]
    assert (entry["decision"], entry["outcome"]) == ("approved", "ok") and entry["approver"], entry


async def script_waits_for_approval_and_repeats_nothing(client: Client, person: Person) -> None:
    title, spam = f"Spam removed under {client.protocol_version}", new_issue("web", "Spam")
    code = f"""
        const web = {json.dumps(WEB)};
        const note = await tools.gitea.issue_create_issue({{...web, title: {json.dumps(title)}}});
        await tools.gitea.issue_delete({{...web, index: {spam}}});
        return note.number;"""
    result = await client.call_tool("run_script", {"code": code})
    assert not result.is_error and isinstance(result.content[0], types.TextContent), result
    [form] = person.shown
    assert "gitea__issue_delete" in form and f'"index": {spam}' in form, form
    assert issue("web", spam) is None
    notes = [found["number"] for found in at_gitea("/api/v1/repos/acme/web/issues") if found["title"] == title]
    assert notes == [int(result.content[0].text)], f"the write before the approval was made {len(notes)} times"


async def check_scripts(server: Server) -> None:
    for mode, revision in ERAS.items():
        person = Person(approves=True)
        async with Client(server, mode=mode, elicitation_callback=person.answer) as client:
            await script_waits_for_approval_and_repeats_nothing(client, person)
        print(f"  {revision}, a script that needs an approval: passed")


@contextmanager
def served_over_http() -> Iterator[str]:
    with subprocess.Popen([GREENTIC, *SERVE, "--http", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            yield next(line for line in process.stderr if line.startswith("listening on ")).split()[-1]
        finally:
            process.terminate()


async def check(server: Server, transport: str, caller: str) -> None:
    for mode, revision in ERAS.items():
        person = Person()
        async with Client(server, mode=mode, elicitation_callback=person.answer) as client:
            assert client.protocol_version == revision, client.protocol_version
            await reads_everything(client)
            await writes_issues_of_one_repository(client, caller)
            await writes_nothing_else(client)
            await deletes_only_when_the_form_is_approved(client, person)
        async with Client(server, mode=mode) as client:
            await deletes_only_after_approval_at_a_terminal(client)
        print(f"  {revision} on {transport}: passed")


async def main() -> None:
    for repo in ["web", "vault"]:
        at_gitea("/api/v1/user/repos", {"name": repo, "private": True})
    new_issue("vault", "Private")
    Path("gitea.json").write_text(json.dumps(at_gitea("/swagger.v1.json")))
    template = Path(__file__).with_name("gitea-bindings.yaml").read_text()
    Path("bindings.yaml").write_text(template.replace("ORIGIN", ORIGIN))

    env = {name: os.environ[name] for name in ["GREENTIC_HOME", "GITEA_AUTHORIZATION"]}
    await check(StdioServerParameters(command=GREENTIC, args=SERVE, env=env), "stdio", caller="local")
    with served_over_http() as url:
        await check(url, "HTTP", caller="http")
    await check_scripts(StdioServerParameters(command=GREENTIC, args=[*SERVE, "--scripts"], env=env))
    kept = [file.read_bytes() for file in Path(env["GREENTIC_HOME"]).rglob("*") if file.is_file()]
    assert all(AUTHORIZATION.split()[-1].encode() not in content for content in kept), "the key was stored"


asyncio.run(main())
