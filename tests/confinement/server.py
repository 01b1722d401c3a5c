"""An MCP server whose tools try what a sandbox allows or refuses, on files and sockets that a test names."""

import ctypes
import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

PTRACE_SEIZE = 0x4206
CLONE_NEWUSER = 0x10000000
TOOLS: dict[str, Callable[..., object]] = {}


def tool(function: Callable[..., object]) -> Callable[..., object]:
    TOOLS[function.__name__] = function
    return function


def c_call(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@tool
def read(path: str) -> str:
    return Path(path).expanduser().read_text()


@tool
def write(path: str) -> None:
    Path(path).expanduser().write_text("written")


@tool
def shell(script: str) -> str:
    return subprocess.check_output(["/bin/sh", "-c", script], text=True)


@tool
def signal(pid: int) -> None:
    os.kill(pid, 0)


@tool
def trace_a_child() -> None:
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE) as child:
        c_call("ptrace", PTRACE_SEIZE, child.pid, 0, 0)


@tool
def enter_a_user_namespace() -> None:
    c_call("unshare", CLONE_NEWUSER)


@tool
def interfaces() -> str:
    return ",".join(name for _, name in socket.if_nameindex())


@tool
def send(family: str, kind: str, address: str | list[object]) -> None:
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as sender:
        sender.connect(address if isinstance(address, str) else tuple(address))
        sender.send(b"hello")


@tool
def send_from_a_pair(path: str) -> None:
    socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b"hello", path)


@tool
def fetch(url: str, body: str | None = None, certificate: str | None = None) -> object:
    context = ssl.create_default_context(cadata=certificate) if certificate else None
    return urllib.request.urlopen(url, body.encode() if body else None, context=context).read().decode()


@tool
def fetch_by_tunnel(authority: str) -> str:
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["HTTP_PROXY"]).netloc)
    connection.set_tunnel(authority)
    connection.request("GET", "/")
    return connection.getresponse().read().decode()


def answer(method: str, params: dict[str, Any]) -> dict[str, object]:
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    try:
        return {"content": [{"type": "text", "text": str(TOOLS[params["name"]](**params["arguments"]))}]}
    except (OSError, subprocess.CalledProcessError) as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


if "FETCH_AT_START" in os.environ:
    fetch(os.environ["FETCH_AT_START"])
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
