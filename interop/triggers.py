"""The issue-greeter pack on a real Gitea, while its host is killed: python triggers.py GREENTIC PACK PORT ORIGIN

The host listens on PORT. Gitea's webhooks reach it through a relay that notes each answer, and that sends a delivery
again until the host has answered it. The working folder must be empty, GITEA_AUTHORIZATION must hold the header of the
user `acme`, and GREENTIC_HOME must be set.
"""

import http.client
import json
import os
import queue
import random
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from gitea_api import ask_gitea

GREENTIC, PACK, PORT, ORIGIN = sys.argv[1:]
REPO = f"{ORIGIN}/api/v1/repos/acme/web"
HOOK_SECRET = secrets.token_hex(16)
ISSUES = 100
KILLS_INSIDE_RUNS = 20
SECONDS_TO_WAIT = 180

Json = dict[str, Any]


@dataclass
class Delivery:
    headers: dict[str, str]
    body: bytes
    run_id: str = ""

    def send(self) -> Json:
        """Sends it to the host exactly as Gitea did. The answer must be 202."""
        connection = http.client.HTTPConnection("127.0.0.1", int(PORT))
        connection.request("POST", "/hooks/issues", self.body, self.headers)
        response = connection.getresponse()
        answer: Json = json.load(response)
        assert response.status == 202, f"{response.status}: {answer}"
        return answer


# Each delivery that was answered 202, by its issue's number.
ACCEPTED: dict[int, Delivery] = {}
NEW_RUNS: queue.Queue[str] = queue.Queue()


class Relay(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        delivery = Delivery(dict(self.headers), self.rfile.read(int(self.headers["content-length"])))
        while not delivery.run_id:
            try:
                delivery.run_id = delivery.send()["run_id"]
            except (OSError, http.client.HTTPException):
                time.sleep(0.05)
        NEW_RUNS.put(delivery.run_id)
        ACCEPTED[json.loads(delivery.body)["issue"]["number"]] = delivery
        self.send_response(202)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def host() -> Iterator[None]:
    """Serves the pack, and ends with `kill -9`."""
    token = os.environ["GITEA_AUTHORIZATION"].split()[-1]
    command = [GREENTIC, "serve", PACK, "--bindings", "bindings.yaml", "--http", PORT]
    variables = os.environ | {"HOOK_SECRET": HOOK_SECRET, "FORGE_TOKEN": token}
    with open("serve.log", "a") as log, subprocess.Popen(command, env=variables, stderr=log) as process:
        try:
            yield
            assert process.poll() is None, Path("serve.log").read_text()
        finally:
            process.kill()


def runs() -> dict[str, Json]:
    listed = json.loads(subprocess.check_output([GREENTIC, "runs", "list", "--all", "--json"]))
    return {run["session_id"]: run for run in listed["runs"]}


def comments() -> Counter[int]:
    """How many comments each issue has."""
    pages = (ask_gitea(f"{REPO}/issues?limit=50&page={page}") for page in range(1, ISSUES // 50 + 2))
    return Counter({issue["number"]: issue["comments"] for page in pages for issue in page})


def wait_until(what: str, is_true: Callable[[], bool]) -> None:
    deadline = time.monotonic() + SECONDS_TO_WAIT
    while not is_true():
        assert time.monotonic() < deadline, f"waited in vain until {what}\n{Path('serve.log').read_text()}"
        time.sleep(0.2)


def is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(PORT))) == 0


def wait_for_runs() -> None:
    wait_until("all runs stop", lambda: all(run["status"] not in ("Queued", "Running") for run in runs().values()))


def open_issues_while_killing() -> tuple[int, set[str]]:
    """Returns how many kills landed inside a run that the same process had accepted, and those runs."""
    chance, longest_delay, hits = random.Random(1), 0.01, 0
    interrupted: set[str] = set()
    for life in range(ISSUES // 2):
        # A run spends most of its time in its write, so half of the kills come at once, to land before that.
        known, delay = set(runs()), life % 2 * chance.random() * longest_delay
        for _ in range(2):
            ask_gitea(f"{REPO}/issues", {"title": "It does not work"})
        with host():
            while NEW_RUNS.get(timeout=SECONDS_TO_WAIT) in known:
                pass
            time.sleep(delay)
        caught = {id for id, run in runs().items() if id not in known and run["status"] == "Running"}
        interrupted |= caught
        hits += bool(caught)
        # The delay finds the length of a run on this machine, so that kills fall on every part of one.
        if delay:
            longest_delay *= 1.3 if caught else 0.5
    return hits, interrupted


def main() -> None:
    example = Path(PACK, "bindings.example.yaml").read_text()
    Path("bindings.yaml").write_text(example.replace("https://git.example.com", ORIGIN))
    relay = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=relay.serve_forever, daemon=True).start()

    def add_webhook(port: int) -> None:
        config = {"url": f"http://127.0.0.1:{port}/hooks/issues", "content_type": "json", "secret": HOOK_SECRET}
        ask_gitea(f"{REPO}/hooks", {"type": "gitea", "active": True, "events": ["issues_only"], "config": config})

    ask_gitea(f"{ORIGIN}/api/v1/user/repos", {"name": "web"})
    add_webhook(relay.server_port)
    hits, interrupted = open_issues_while_killing()
    assert hits >= KILLS_INSIDE_RUNS, f"only {hits} kills landed inside a run"

    with host():
        wait_until("every delivery is accepted", lambda: is_listening() and len(ACCEPTED) == ISSUES)
        assert all(delivery.send() == {"run_id": delivery.run_id, "repeated": True} for delivery in ACCEPTED.values())
        wait_for_runs()
        stored, counts = runs(), comments()
        assert len(stored) == ISSUES and max(counts.values()) == 1, (len(stored), counts)
        in_doubt = {number for number, delivery in ACCEPTED.items() if stored[delivery.run_id].get("in_doubt")}
        for number, delivery in ACCEPTED.items():
            outcome = stored[delivery.run_id]["status"], number in in_doubt or counts[number] == 1
            assert outcome == ("Waiting" if number in in_doubt else "Success", True), stored[delivery.run_id]
        recovered = [id for id in interrupted if stored[id]["status"] == "Success"]
        assert recovered and in_doubt, "the kills did not land both inside and outside a write"

        # An operator looks at Gitea, and tells each waiting run what became of its write.
        for number in in_doubt:
            decision = "--done" if counts[number] else "--repeat"
            resume = [GREENTIC, "runs", "resume", ACCEPTED[number].run_id, decision]
            subprocess.run(resume, check=True, capture_output=True)
        # With a second webhook, which passes no relay, the last issue is delivered twice under two ids.
        add_webhook(int(PORT))
        ask_gitea(f"{REPO}/issues", {"title": "It still does not work"})
        wait_until("both deliveries are accepted", lambda: len(runs()) == ISSUES + 2)
        wait_for_runs()
        assert list(comments().values()) == [1] * (ISSUES + 1), comments()
        assert all(run["status"] == "Success" for run in runs().values())
    print(f"  {ISSUES} issues, {ISSUES // 2} kills, {hits} inside a run: {len(recovered)} runs went on by themselves,")
    print(f"  {len(in_doubt)} waited with a write in doubt, and each issue ended with one comment")


main()
