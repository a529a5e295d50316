"""What every request must pass before its body is read: the Host, the origin, the key and the size."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from biomem._errors import SettingsError
from biomem.adapters.http._errors import RefusedError

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(?::\d{1,5})?")
# Everything else needs the key, so a route that is added later is closed until it is listed here.
_PUBLIC = re.compile(r"/|/v1/health|/openapi\.json|/static/[\w.-]+")
_HEADERS = {
    # Trusted Types makes the browser refuse any string as HTML, so stored text can only be shown as text.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _host_name(given: str) -> str:
    """An allowed host as a Host header would name it, without the port."""
    host = given.strip().lower()
    if found := _HOST.fullmatch(host) or (host.count(":") > 1 and _HOST.fullmatch(f"[{host}]")):
        return found[1]
    raise SettingsError(f"The allowed host {given!r} won't work. Give a name or an address, such as 'memory.internal'.")


def host_names(hosts: Iterable[str]) -> frozenset[str]:
    return frozenset((*_LOOPBACK, *(_host_name(host) for host in hosts if host.strip())))


class Guard:
    """ASGI middleware. `hosts` comes from `host_names`."""

    def __init__(self, app: ASGIApp, *, key: str, hosts: frozenset[str], max_bytes: int) -> None:
        self._app, self._key, self._hosts, self._max_bytes = app, key.encode(), hosts, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            self._check(scope)
        except RefusedError as refusal:
            await refusal.reply()(scope, receive, hardened)
        else:
            await self._app(scope, counted, hardened)

    def _check(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        host = ",".join(headers.getlist("host")).lower()
        if not (found := _HOST.fullmatch(host)) or found[1] not in self._hosts:
            advice = f"This server doesn't answer to {host!r:.100}. Use localhost, or list it in BIOMEM_ALLOWED_HOSTS."
            raise RefusedError(400, "bad_host", advice, field="Host")
        if any(origin.lower() not in (f"http://{host}", f"https://{host}") for origin in headers.getlist("origin")):
            advice = "Pages of other origins can't call this server. Call it from your own server instead."
            raise RefusedError(403, "cross_origin", advice, field="Origin")
        if not _PUBLIC.fullmatch(scope["path"].removeprefix(scope.get("root_path", ""))):
            scheme, _, key = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(key.strip().encode(), self._key):
                advice = "Send 'Authorization: Bearer KEY', with BIOMEM_API_KEY or the key in the server's link."
                challenge = {"WWW-Authenticate": "Bearer"}
                raise RefusedError(401, "unauthorized", advice, field="Authorization", headers=challenge)
        if (length := headers.get("content-length", "")).isdecimal():
            self._check_size(int(length[:30]))

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            advice = f"The body is over {self._max_bytes:,} bytes. Split it, or raise BIOMEM_MAX_REQUEST_MEGABYTES."
            raise RefusedError(413, "too_large", advice, field="body")
