"""Plays the person and the MCP client for one client scenario of the conformance suite, which gives the URL last.

Everything that reaches the scenario's servers comes from `greentic`, but for the visit to the sign-in page.
"""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import urllib.request
from typing import Any

Json = dict[str, Any]

GREENTIC, URL = sys.argv[1:]
CONTEXT: Json = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
NAME = "scenario"
# The suite expects this address, and fetches nothing from it.
CLIENT_METADATA = "https://conformance-test.local/client-metadata.json"
SAMPLES: Json = {"number": 2, "integer": 2, "boolean": True, "string": "text"}
# A person gives up on a server that is never satisfied.
MAX_SIGN_INS = 2


def at_terminal(*words: str) -> None:
    """Runs a command that may sign in, and opens the address that it prints."""
    known = ["--client-metadata", CLIENT_METADATA]
    if "client_id" in CONTEXT:
        os.environ["CLIENT_SECRET"] = CONTEXT.get("client_secret", "")
        known = ["--client-id", CONTEXT["client_id"], "--client-secret", "env:CLIENT_SECRET"]
    with subprocess.Popen([GREENTIC, *words, *known], stderr=subprocess.PIPE, text=True) as command:
        for line in command.stderr or []:
            print(line, end="", file=sys.stderr)
            if line.startswith("http"):
                urllib.request.urlopen(line.strip()).close()
    if command.returncode:
        sys.exit(f"greentic {words[0]} failed")


class Client:
    def __init__(self) -> None:
        serve = [GREENTIC, "serve", NAME, "--no-prefix", "--max-result", "off"]
        self.server = subprocess.Popen(serve, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ids = itertools.count()
        me = {"name": "driver", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={"elicitation": {}}, clientInfo=me)
        self.send(method="notifications/initialized")

    def send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def ask(self, method: str, **params: Any) -> Json:
        self.send(id=next(self.ids), method=method, params=params)
        for line in self.server.stdout or []:
            message = json.loads(line)
            if "method" not in message:
                print(method, line, end="", file=sys.stderr)
                return dict(message.get("result") or message["error"])
            if message["method"] == "elicitation/create":
                form = message["params"]["requestedSchema"]
                shown = {name: field["default"] for name, field in form["properties"].items() if "default" in field}
                self.send(id=message["id"], result={"action": "accept", "content": required_values(form) | shown})
        sys.exit("greentic serve ended")

    def use_everything(self) -> str:
        """Returns the replies as text."""
        tools = self.ask("tools/list")
        calls = [{"name": it["name"], "arguments": required_values(it["inputSchema"])} for it in tools.get("tools", [])]
        replies = [tools, *(self.ask("tools/call", **call) for call in CONTEXT.get("toolCalls", calls))]
        for resource in self.ask("resources/list").get("resources", []):
            replies.append(self.ask("resources/read", uri=resource["uri"]))
        for prompt in self.ask("prompts/list").get("prompts", []):
            replies.append(self.ask("prompts/get", name=prompt["name"]))
        self.server.communicate()
        return json.dumps(replies)


def required_values(schema: Json) -> Json:
    return {name: SAMPLES.get(schema["properties"][name].get("type")) for name in schema.get("required", [])}


with tempfile.TemporaryDirectory() as home:
    os.environ.update(GREENTIC_HOME=home, GREENTIC_STORE_KEY=os.urandom(32).hex())
    at_terminal("add", URL, "--as", NAME, "--yes", "--access", "everything")
    for sign_ins in itertools.count():
        advice = re.search(r"`greentic server login(?: scenario)?([^`]*)`", Client().use_everything())
        if not advice or sign_ins == MAX_SIGN_INS:
            break
        at_terminal("server", "login", NAME, *shlex.split(advice[1]))
