"""A JSON API over a `Memory`, and a page that shows why it recalls what it does. See `docs/http.md`."""

try:
    import fastapi  # noqa: F401
    import uvicorn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "The HTTP server needs the serve extra. In biomem's folder, run: pip install '.[serve]'"
    ) from error

from biomem.adapters.http._app import create_app
from biomem.adapters.http._server import serve

__all__ = ["create_app", "serve"]
