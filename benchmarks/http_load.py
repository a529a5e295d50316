"""Do concurrent HTTP clients lose a write? They add, update, delete and ask against a real server on loopback.

The server is then killed, and the store is compared with what it had acknowledged. Exit status 1 if they differ.
"""

from __future__ import annotations

import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import httpx

from benchmarks._command import positive, table
from benchmarks.systems import MODEL
from biomem import Memory

USERS = 4
MIX = {"add": 50, "update": 10, "forget": 5, "recall": 15, "context": 20}
_THINGS = ("bicycle", "piano", "passport", "garden", "invoice", "telescope", "kayak", "recipe", "laptop", "violin")
_PLACES = ("Oslo", "Lima", "the attic", "the office", "Kyoto", "the garage", "Nairobi", "the library")
_SERVER = """
from biomem import Memory
from biomem.adapters.http import serve
serve(Memory(), port=0)
"""


@contextmanager
def server() -> Iterator[tuple[str, str]]:
    """A server's address and key. It gets no chance to shut down, so what it acknowledged must be on disk."""
    with subprocess.Popen([sys.executable, "-c", _SERVER], stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout and re.search(r"(http://\S+)/#key=(\S+)", process.stdout.readline())
            if not link:
                sys.exit("error: the server didn't start; its message is above")
            yield link[1], link[2]
        finally:
            process.kill()


class Client:
    """Several share a user, each with a session of its own. `expected` is what the server has acknowledged."""

    def __init__(self, number: int, address: str, key: str) -> None:
        self.user, self.session = f"user-{number % USERS}", f"client-{number}"
        self.expected: dict[str, str] = {}
        self.times: dict[str, list[float]] = defaultdict(list)
        self.failures: Counter[str] = Counter()
        self._random = random.Random(number)
        headers, params = {"Authorization": f"Bearer {key}"}, {"user": self.user}
        self._http = httpx.Client(base_url=address, headers=headers, params=params, timeout=120, trust_env=False)

    def run(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        with closing(self._http):
            while time.monotonic() < end or not self.expected:
                (action,) = self._random.choices(list(MIX), list(MIX.values())) if self.expected else ["add"]
                start = time.perf_counter()
                try:
                    self.act(action)
                except httpx.HTTPError as error:
                    self.failures[f"{action}: {error}"] += 1
                    if not self.expected:
                        return
                self.times[action].append(1000 * (time.perf_counter() - start))

    def act(self, action: str) -> None:
        thing, place = self._random.choice(_THINGS), self._random.choice(_PLACES)
        text = f"I left the {thing} in {place}, with ticket {self._random.getrandbits(40)}."
        if action == "add":
            self.expected[self._send("POST", "records", text=text, session=self.session).json()["id"]] = text
        elif action == "update":
            self._send("PATCH", f"records/{(chosen := self._random.choice(list(self.expected)))}", text=text)
            self.expected[chosen] = text
        elif action == "forget":
            self._send("DELETE", f"records/{(chosen := self._random.choice(list(self.expected)))}")
            del self.expected[chosen]
        else:
            extra = {"session": self.session, "budget": 500} if action == "context" else {}
            self._send("POST", action, query=f"Where is the {thing}?", **extra)

    def _send(self, method: str, path: str, **body: Any) -> httpx.Response:
        return self._http.request(method, f"/v1/{path}", json=body or None).raise_for_status()


def differences(memory: Memory, clients: Sequence[Client]) -> int:
    """How many records are missing, have the wrong text, or should be gone."""
    wrong = 0
    for client in clients:
        stored = {record.id: record.text for record in memory.for_user(client.user).history(client.session)}
        wrong += sum(stored.get(i) != client.expected.get(i) for i in {*stored, *client.expected})
    return wrong


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.http_load", description=__doc__)
    parser.add_argument("--clients", type=positive, default=16)
    parser.add_argument("--seconds", type=positive, default=60)
    parser.add_argument("--embedder", default=MODEL, metavar="NAME", help='a Hugging Face name, or "none"')
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), mock.patch.dict(os.environ):
        # The load must never reach a store or a server of the user's.
        for name in [name for name in os.environ if name.upper().startswith("BIOMEM_")]:
            if name.upper() not in ("BIOMEM_OFFLINE", "BIOMEM_ENCODING"):
                del os.environ[name]
        os.environ.update(BIOMEM_PATH=str(Path(scratch, "store")), BIOMEM_EMBEDDER=args.embedder)
        with server() as (address, key), ThreadPoolExecutor(args.clients) as pool:
            clients = [Client(number, address, key) for number in range(args.clients)]
            clients[0].act("add")  # Loads the model.
            list(pool.map(lambda client: client.run(args.seconds), clients))
        with Memory() as memory:
            lost = differences(memory, clients)
    times = {action: sorted(ms for client in clients for ms in client.times[action]) for action in MIX}
    rows = [
        [action, len(ms), f"{statistics.median(ms):.0f}", f"{ms[len(ms) * 95 // 100]:.0f}"]
        for action, ms in times.items()
        if ms
    ]
    failures = sum((client.failures for client in clients), Counter[str]())
    print(table(["Request", "Count", "Median ms", "95th percentile ms"], rows))
    print(f"\n{sum(len(client.expected) for client in clients)} records kept; {lost} lost; {failures.total()} failed")
    if lost or failures:
        sys.exit("\n".join(["error: the server lost or failed requests", *list(failures)[:10]]))


if __name__ == "__main__":
    main()
