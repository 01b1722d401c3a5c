"""Asks Gitea directly, as the user whose header is in GITEA_AUTHORIZATION."""

import json
import os
import urllib.error
import urllib.request
from typing import Any


def ask_gitea(url: str, body: dict[str, Any] | None = None, method: str | None = None) -> Any:
    """Returns None for what does not exist. With a body and no method, it is a POST."""
    headers = {"authorization": os.environ["GITEA_AUTHORIZATION"], "content-type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "{}")
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return None
        raise
