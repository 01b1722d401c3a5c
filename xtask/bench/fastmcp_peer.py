"""FastMCP as the benchmark's peer: `serve DESCRIPTION`, `proxy URL` or `time DESCRIPTION`."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import httpx2
import yaml
from fastmcp import FastMCP
from fastmcp.server import create_proxy


def read(path: str) -> Any:
    text = Path(path).read_text(encoding="utf-8")
    return json.loads(text) if path.endswith(".json") else yaml.load(text, yaml.CSafeLoader)


def client(base_url: str) -> Any:
    return httpx2.AsyncClient(base_url=base_url, headers={"authorization": f"Bearer {os.environ['API_KEY']}"})


def main(mode: str, target: str) -> None:
    if mode == "proxy":
        create_proxy(target).run(show_banner=False)
    elif mode == "serve":
        description = read(target)
        FastMCP.from_openapi(description, client(description["servers"][0]["url"])).run(show_banner=False)
    else:
        description, unused = read(target), client("http://127.0.0.1")
        start = time.perf_counter()
        FastMCP.from_openapi(description, unused)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
