"""Run the app with uvicorn, and say where."""

from __future__ import annotations

import ipaddress
import os
import secrets
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress

import uvicorn

from biomem import Memory
from biomem._errors import SettingsError
from biomem.adapters.http._app import create_app

# Longer than clients keep an idle connection, so that none sends a write down one that is just being closed.
_IDLE_SECONDS = 120


def serve(memory: Memory, *, host: str = "127.0.0.1", port: int = 8765) -> None:
    """Serve the API and the inspector until interrupted. The caller closes `memory`.

    The key is `BIOMEM_API_KEY`. Without one, a key is generated and printed in the page's link.

    Args:
        memory: whose memory a request is about, unless it names another.
        host: the address to listen on.
        port: 0 takes any free one.

    Raises:
        SettingsError: the address can't be listened on.
    """
    with listen(host, port) as listener, ExitStack() as stack:
        address, port = listener.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        generated = None if memory.settings.api_key else secrets.token_urlsafe(24)
        app = create_app(memory, api_key=generated, allowed_hosts=[] if bound.is_unspecified else [host])
        name = "localhost" if bound.is_unspecified else f"[{host}]" if ":" in host else host
        _announce(f"http://{name}:{port}", generated, local=bound.is_loopback)
        if threading.current_thread() is threading.main_thread():
            # uvicorn raises the signal again once it has drained. SIGTERM would then skip the caller's close().
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        # URLs hold the names of users and sessions, so they aren't logged.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, server_header=False, ws="none", timeout_keep_alive=_IDLE_SECONDS
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def listen(host: str, port: int) -> socket.socket:
    """Listening comes first, so that the link is never printed for a port that another program has."""
    if not isinstance(host, str) or not host.strip():
        raise SettingsError(f"host={host!r} won't work. Give an address of this machine, such as '127.0.0.1'.")
    if isinstance(port, bool) or not isinstance(port, int) or not 0 <= port <= 65535:
        raise SettingsError(f"port={port!r} won't work. Give a whole number from 0 to 65535.")
    with ExitStack() as stack:
        try:
            family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            # asyncio turns Nagle's algorithm off only where the protocol is named; with it on, replies lag by 40 ms.
            listener = stack.enter_context(socket.socket(family, kind, protocol))
            if os.name == "posix":
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
            listener.listen()
        except (OSError, UnicodeError) as error:
            raise SettingsError(f"Can't listen on {host}, port {port}: {error}. Give another port or host.") from error
        stack.pop_all()
    return listener


def _announce(base: str, generated: str | None, *, local: bool) -> None:
    # A browser never sends the part after "#", so the key stays out of every proxy's log.
    link = f"{base}/#key={generated}" if generated else f"{base}/"
    key = "the one in the link; set BIOMEM_API_KEY to keep one across restarts" if generated else "BIOMEM_API_KEY"
    print(f"Inspector: {link}\nAPI:       {base}/openapi.json\nKey:       {key}\nCtrl-C stops the server.", flush=True)
    if not local:
        print(
            "Other machines can reach this port, and the key travels unencrypted: put a TLS proxy in front. "
            "List the names that they will use in BIOMEM_ALLOWED_HOSTS.",
            file=sys.stderr,
        )
