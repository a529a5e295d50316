"""A Chroma server, over its REST API. Chroma's own client has no time limit, and takes a second to import."""

from __future__ import annotations

import base64
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

import httpx

from biomem.store._arrays import Array
from biomem.store._collections import ChromaError, Labels
from biomem.store._tables import batches

_PAGE = 300  # Chroma Cloud takes no more records in a write, and gives no more in a read.
_LISTED = 100
_REASON_CHARS = 300


class ChromaServer:
    """The URL may have a path, and `tenant` and `database` in its query."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        parts = urlsplit(url)
        query = {name: quote(values[-1], safe="") for name, values in parse_qs(parts.query).items()}
        tenant, database = query.get("tenant", "default_tenant"), query.get("database", "default_database")
        self._where = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._base = f"{self._where}{parts.path.rstrip('/')}/api/v2/tenants/{tenant}/databases/{database}/collections"
        self._handles: dict[str, str] = {}
        credentials = httpx.URL(url)
        self._secrets = [secret for secret in (token, credentials.password) if secret]
        self._http = httpx.Client(
            # Proxies look for the first, and Chroma Cloud for the second.
            headers={"Authorization": f"Bearer {token}", "X-Chroma-Token": token} if token else None,
            auth=(credentials.username, credentials.password) if credentials.username else None,
            timeout=timeout,
            verify=ssl.create_default_context() if parts.scheme == "https" else False,
        )

    def _request(self, method: str, path: str, body: Any = None, read: Callable[[Any], Any] = bool) -> Any:
        try:
            response = self._http.request(method, self._base + path, json=body)
        except (httpx.HTTPError, RuntimeError) as error:  # The second is from a client that another thread closed.
            raise ChromaError(f"{self._where} gave no answer ({type(error).__name__}: {error})") from error
        if not response.is_success:
            advice = "; check BIOMEM_CHROMA_TOKEN" if response.status_code in (401, 403) else ""
            raise ChromaError(f"{self._where} answered {response.status_code} {self._reason(response)}{advice}")
        try:
            return read(response.json())
        except (ValueError, LookupError, TypeError) as error:
            raise ChromaError(f"{self._where} doesn't answer as Chroma does; check BIOMEM_CHROMA_URL") from error

    def _reason(self, response: httpx.Response) -> str:
        said = response.text
        for secret in self._secrets:  # A proxy may quote the request.
            said = said.replace(secret, "***")
        return f"{response.reason_phrase} {' '.join(said.split())[:_REASON_CHARS]}".strip()

    def _at(self, name: str, action: str = "") -> str:
        if (handle := self._handles.get(name)) is None:
            raise ChromaError(f"{self._where} no longer has the collection {name}")
        return f"/{handle}{action}"

    def listing(self) -> dict[str, Labels]:
        found: list[tuple[str, str, Labels]] = []
        while True:
            path = f"?limit={_LISTED}&offset={len(found)}"
            page = self._request("GET", path, read=lambda all_: [(c["name"], c["id"], c["metadata"]) for c in all_])
            found += page
            if len(page) < _LISTED:
                break
        self._handles = {name: handle for name, handle, _ in found}
        return {name: labels or {} for name, _, labels in found}

    def create(self, name: str, labels: Labels) -> None:
        body = {"name": name, "metadata": labels, "configuration": {"hnsw": {"space": "cosine"}}}
        self._handles[name] = self._request("POST", "", body, lambda collection: collection["id"])

    def drop(self, name: str) -> None:
        self._request("DELETE", f"/{name}")

    def put(self, name: str, replaced: list[int], ids: list[str], owners: list[int], vectors: Array) -> None:
        for seqs in batches(replaced, _PAGE):
            self._request("POST", self._at(name, "/delete"), {"where": {"seq": {"$in": seqs}}})
        for part in batches(range(len(ids)), _PAGE):
            body = {
                "ids": [ids[i] for i in part],
                "embeddings": [base64.b64encode(vectors[i].astype("<f4").tobytes()).decode() for i in part],
                "metadatas": [{"seq": owners[i]} for i in part],
            }
            self._request("POST", self._at(name, "/upsert"), body)

    def label(self, name: str, labels: Labels) -> None:
        self._request("PUT", self._at(name), {"new_metadata": labels})

    def count(self, name: str) -> int:
        return int(self._request("GET", self._at(name, "/count"), read=int))

    def ids(self, name: str, offset: int, limit: int) -> list[str]:
        body = {"offset": offset, "limit": min(limit, _PAGE), "include": []}
        return list(self._request("POST", self._at(name, "/get"), body, lambda found: found["ids"]))

    def nearest(self, name: str, vector: Array, count: int, *, wait: bool) -> list[str]:
        body = {"query_embeddings": [vector.tolist()], "n_results": min(count, _PAGE), "include": []}
        return list(self._request("POST", self._at(name, "/query"), body, lambda found: found["ids"][0]))

    def rest(self) -> None:
        """The server looks after its own files."""

    def close(self, *, failed: bool = False) -> None:
        self._http.close()
