"""Put the routes, the page and the guard together."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import resources
from pathlib import PurePath

from fastapi import APIRouter, FastAPI, Response

from biomem import Memory, _arguments
from biomem._errors import SettingsError
from biomem.adapters.http import _api, _inspector
from biomem.adapters.http._errors import RefusedError, handle_errors
from biomem.adapters.http._guard import Guard, host_names
from biomem.admin._projection import Maps

_DESCRIPTION = """A thin layer over biomem's `Memory`, with the same names. Routes under `/v1` are kept; those under
`/inspector` are the page's own, and may change in any release. Send the key as `Authorization: Bearer KEY`."""
# Not from `mimetypes`, which on Windows reads the registry and may call a script plain text.
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def create_app(memory: Memory, *, api_key: str | None = None, allowed_hosts: Iterable[str] = ()) -> FastAPI:
    """The API and the inspector as an ASGI app, to run or to mount. The caller closes `memory`.

    Args:
        memory: whose memory a request is about, unless it names another.
        api_key: in place of `BIOMEM_API_KEY`. It opens every memory in the store.
        allowed_hosts: names that requests may use for this server, besides loopback's and `BIOMEM_ALLOWED_HOSTS`.

    Raises:
        SettingsError: there is no key, or it can't be sent in a header.
    """
    if not isinstance(memory, Memory):
        raise SettingsError(f"memory is a {type(memory).__name__}. Give a biomem.Memory.")
    settings = memory.settings
    key = settings.api_key.get_secret_value() if api_key is None and settings.api_key else api_key
    if key is None:
        raise SettingsError("The HTTP API needs a key. Set BIOMEM_API_KEY, or give api_key=.")
    if not (isinstance(key, str) and key and key.isascii() and key.isprintable() and " " not in key):
        raise SettingsError("The API key won't fit in a header. Use ASCII letters, digits and punctuation, no spaces.")
    app = FastAPI(
        title="biomem",
        version="1",
        description=_DESCRIPTION,
        docs_url=None,  # Both of FastAPI's viewers load from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name.rstrip("_"),
        # Its validation logs would carry what users said.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.memory, app.state.maps = memory, Maps()
    for router in (_api.public, _api.router, _inspector.router, _page()):
        app.include_router(router)
    handle_errors(app)
    hosts = host_names([*_arguments.names("allowed_hosts", allowed_hosts), *settings.allowed_hosts.split(",")])
    app.add_middleware(Guard, key=key, hosts=hosts, max_bytes=int(settings.max_request_megabytes * 2**20))
    return app


def _page() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    folder = resources.files("biomem.adapters.http").joinpath("static")
    files = {file.name: file for file in folder.iterdir() if PurePath(file.name).suffix in _MEDIA}

    @router.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in files:
            raise RefusedError(404, "not_found", "The page has no such file.")
        return Response(files[name].read_bytes(), media_type=_MEDIA[PurePath(name).suffix])

    @router.get("/")
    def page() -> Response:
        return static("index.html")

    return router
