"""Creates, reads, pages, changes and deletes on a real server: python resources.py GREENTIC SERVER ORIGIN

SERVER is `gitea`, `kinto` or `jupyter`. The official Python client calls the tools of the server's own description, and
uses only what a model would read. Each outcome is checked at the server. GREENTIC_HOME must be set. For Gitea,
GITEA_AUTHORIZATION must hold the header of the user `acme`, and for Jupyter, JUPYTER_TOKEN its token.
"""

import asyncio
import base64
import io
import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from mcp import Client, StdioServerParameters, types

GREENTIC, SERVER, ORIGIN = sys.argv[1:]
if SERVER == "gitea":
    KEY = AUTHORIZATION = os.environ["GITEA_AUTHORIZATION"]
elif SERVER == "jupyter":
    KEY = os.environ["JUPYTER_TOKEN"]
    AUTHORIZATION = f"Bearer {KEY}"
else:
    KEY = "ann:any-password-will-do"
    AUTHORIZATION = f"Basic {base64.b64encode(KEY.encode()).decode()}"
EVERY_BYTE = bytes(range(256)) * 1024

Json = dict[str, Any]


def at_server(path: str) -> bytes | None:
    """Asks the server directly, and returns None for what does not exist."""
    request = urllib.request.Request(ORIGIN + path, headers={"authorization": AUTHORIZATION})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return bytes(response.read())
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return None
        raise


def stored(path: str) -> Any:
    return json.loads(at_server(path) or "null")


class Result:
    """A tool's result as a model gets it: the body, and the text that follows it."""

    def __init__(self, result: types.CallToolResult) -> None:
        self.blocks = result.content
        self.texts = [block.text for block in result.content if isinstance(block, types.TextContent)]

    def json(self) -> Any:
        return json.loads(self.texts[0])

    def header(self, name: str) -> str:
        return "".join(re.findall(rf"^{name}: (.*)$", self.texts[-1], re.MULTILINE))

    def file(self) -> bytes:
        block = self.blocks[0]
        assert isinstance(block, types.EmbeddedResource), block
        assert isinstance(block.resource, types.BlobResourceContents), block
        return base64.b64decode(block.resource.blob)


async def call(client: Client, tool: str, arguments: Json, *, fails: bool = False) -> Result:
    result = await client.call_tool(f"{SERVER}__{tool}", arguments)
    assert result.is_error == fails, f"{tool}: {result.content}"
    return Result(result)


def query(url: str, name: str) -> str:
    return parse_qs(urlsplit(url).query)[name][0]


async def gitea_issues(client: Client, repo: Json, path: str) -> None:
    titles = [f"Tromsø & co {number}" for number in range(5)]
    for title in titles:
        await call(client, "issue_create_issue", repo | {"title": title})
    assert (await call(client, "issue_get_issue", repo | {"index": 1})).json()["title"] == titles[0]

    found, pages = [], ["1"]
    while pages:
        result = await call(client, "issue_list_issues", repo | {"limit": 2, "page": int(pages[0])})
        assert result.header("x-total-count") == "5", result.texts
        found += [issue["title"] for issue in result.json()]
        pages = [query(url, "page") for url in re.findall(r'<([^>]+)>; rel="next"', result.header("link"))]
    assert sorted(found) == titles, found

    await call(client, "issue_edit_issue", repo | {"index": 1, "state": "closed", "assignees": ["acme"]})
    assert stored(f"{path}/issues/1")["state"] == "closed" and stored(f"{path}/issues/1")["assignees"]
    await call(client, "issue_edit_issue", repo | {"index": 1, "assignees": []})
    assert not stored(f"{path}/issues/1")["assignees"]

    assert (await call(client, "issue_delete", repo | {"index": 2})).texts == ["HTTP 204, with an empty body"]
    assert stored(f"{path}/issues/2") is None
    failure = await call(client, "issue_get_issue", repo | {"index": 2}, fails=True)
    assert failure.texts[0].startswith(f"GET {path}/issues/2 answered HTTP 404"), failure.texts


async def gitea_files(client: Client, repo: Json, path: str) -> None:
    upload = {"index": 1, "attachment": base64.b64encode(EVERY_BYTE).decode(), "attachment_filename": "all.zip"}
    attachment = (await call(client, "issue_create_issue_attachment", repo | upload)).json()
    assert at_server(urlsplit(attachment["browser_download_url"]).path) == EVERY_BYTE

    files = {"data/all.bin": EVERY_BYTE, "logo.svg": b'<svg xmlns="http://www.w3.org/2000/svg"><circle r="4"/></svg>'}
    for name, content in files.items():
        await call(client, "repo_create_file", repo | {"filepath": name, "content": base64.b64encode(content).decode()})
        assert at_server(f"{path}/raw/{name}") == content
    assert (await call(client, "repo_get_raw_file", repo | {"filepath": "data/all.bin"})).file() == EVERY_BYTE
    picture = await call(client, "repo_get_raw_file", repo | {"filepath": "logo.svg"})
    assert picture.texts[0].encode() == files["logo.svg"], picture.blocks
    archive = (await call(client, "repo_get_archive", repo | {"archive": "main.zip"})).file()
    assert zipfile.ZipFile(io.BytesIO(archive)).read("life/data/all.bin") == EVERY_BYTE


async def gitea(client: Client) -> None:
    repo, path = {"owner": "acme", "repo": "life"}, "/api/v1/repos/acme/life"
    await call(client, "create_current_user_repo", {"name": "life", "private": True, "auto_init": True})
    await gitea_issues(client, repo, path)
    await gitea_files(client, repo, path)

    # Gitea redirects from a repository's old name, and a private one needs the key at the new name too.
    await call(client, "repo_edit", repo | {"name": "afterlife"})
    assert (await call(client, "repo_get", repo)).json()["name"] == "afterlife"
    await call(client, "repo_delete", repo | {"repo": "afterlife"})
    assert stored("/api/v1/repos/acme/afterlife") is None


async def kinto(client: Client) -> None:
    place, path = {"bucket_id": "shop", "collection_id": "teas"}, "/v1/buckets/shop/collections/teas/records"
    await call(client, "create_bucket", {"data": {"id": "shop"}})
    await call(client, "create_collection", {"bucket_id": "shop", "data": {"id": "teas"}})
    names = [f"tea{number}" for number in range(5)]
    for name in names:
        await call(client, "create_record", place | {"data": {"id": name, "note": "é", "price": {"net": 4, "tax": 1}}})

    found, page = [], place | {"_limit": 2, "_sort": ["id"]}
    while True:
        result = await call(client, "get_records", page)
        found += [record["id"] for record in result.json()["data"]]
        if not result.header("next-page"):
            break
        page["_token"] = query(result.header("next-page"), "_token")
    assert found == names, found

    record = place | {"id": "tea0"}
    version = {"If-Match": (await call(client, "get_record", record)).header("etag")}
    await call(client, "patch_record", record | version | {"data": {"note": None, "price": {"tax": None}}})
    patched = stored(f"{path}/tea0")["data"]
    assert "note" not in patched and patched["price"] == {"net": 4}, patched
    stale = await call(client, "delete_record", record | version, fails=True)
    assert stale.texts[0].startswith(f"DELETE {path}/tea0 answered HTTP 412"), stale.texts
    await call(client, "delete_record", record)
    assert stored(f"{path}/tea0") is None


async def jupyter(client: Client) -> None:
    """The server keeps its files in the folder `files`, so each outcome is checked there."""
    folder = Path("files/my work")
    await call(client, "put_api_contents_by_path", {"path": "my work", "type": "directory"})
    created = await call(client, "post_api_contents_by_path", {"path": "my work", "type": "file", "ext": ".txt"})
    assert created.header("location") == "/api/contents/my%20work/untitled.txt", created.texts
    # Models spell a number as text, and fill the fields that they do not need.
    listing = await call(client, "get_api_contents_by_path", {"path": "my work", "content": "1", "format": ""})
    assert [file["name"] for file in listing.json()["content"]] == ["untitled.txt"]

    file = {"path": "my work/données #1.bin", "type": "file", "format": "base64"}
    await call(client, "put_api_contents_by_path", file | {"content": base64.b64encode(EVERY_BYTE).decode()})
    assert (folder / "données #1.bin").read_bytes() == EVERY_BYTE
    assert base64.b64decode((await call(client, "get_api_contents_by_path", file)).json()["content"]) == EVERY_BYTE

    await call(client, "patch_api_contents_by_path", {"path": file["path"], "body_path": "my work/final.bin"})
    assert (folder / "final.bin").read_bytes() == EVERY_BYTE and not (folder / "données #1.bin").exists()
    await call(client, "delete_api_contents_by_path", {"path": "my work/final.bin"})
    assert not (folder / "final.bin").exists() and (folder / "untitled.txt").exists()


def source_of(description: str) -> str:
    """Saves the server's description, and returns what to serve."""
    file = Path(SERVER).with_suffix(Path(description).suffix or ".json")
    file.write_bytes(at_server(description) or b"")
    if SERVER != "jupyter":
        return str(file)
    # Jupyter's description does not say how to sign in, so the generator must be told.
    generator = Path(GREENTIC).with_name("greentic-mcp-gen")
    return subprocess.check_output([generator, "--spec", file, "--auth", "bearer"], text=True).strip()


async def main() -> None:
    check, description, secret = {
        "gitea": (gitea, "/swagger.v1.json", "AuthorizationHeaderToken"),
        "kinto": (kinto, "/v1/__api__", "basicauth"),
        "jupyter": (jupyter, "/api/spec.yaml", "token"),
    }[SERVER]
    grants = ["--allow-net", ORIGIN, "--allow-env", "MCP_BASE_URL", "--secret", f"{secret}=env:KEY"]
    # Only Kinto's description names its host.
    base_url = "" if SERVER == "kinto" else ORIGIN
    env = {"GREENTIC_HOME": os.environ["GREENTIC_HOME"], "KEY": KEY, "MCP_BASE_URL": base_url}
    # The checks compare whole files, which a model would get as outlines.
    args = ["serve", source_of(description), "--max-result", "off", *grants]
    server = StdioServerParameters(command=GREENTIC, args=args, env=env)
    async with Client(server) as client:
        await check(client)
    print(f"  resources on {SERVER}: passed")


asyncio.run(main())
