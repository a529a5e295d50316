"""Every refusal has one shape: a code, a sentence that says what to do, and the field at fault."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from biomem._errors import BiomemError, BudgetError, InputError, LimitError
from biomem.adapters.http._replies import Reply

_log = logging.getLogger("biomem.http")


@dataclass(frozen=True, kw_only=True)
class Error:
    """`field` is a parameter, a header or a path into the body. `needed` is the least budget that would do."""

    code: str
    message: str
    field: str | None
    needed: int | None


RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "Refused. Nothing was changed."},
    422: {"model": Error, "description": "A field is wrong, and nothing was changed. Or the budget is too small."},
    503: {"model": Error, "description": "The store or the embedder is out of order."},
}


class RefusedError(HTTPException):
    """An `HTTPException`, since FastAPI lets no other kind through while it reads a body."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        field: str | None = None,
        needed: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, headers)
        self._error = Error(code=code, message=message, field=field, needed=needed)

    def reply(self) -> Reply:
        return Reply(self._error, self.status_code, self.headers)


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Name the field for a fault that only the core can find."""
    try:
        yield
    except (InputError, LimitError) as error:
        raise RefusedError(422, "invalid", str(error), field=field) from error


def handle_errors(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Reply:
        return _refusal(request, error).reply()

    for kind in (HTTPException, RequestValidationError, BiomemError):
        app.add_exception_handler(kind, handle)


def _refusal(request: Request, error: Exception) -> RefusedError:
    match error:
        case RefusedError():
            return error
        case RequestValidationError():
            return _invalid(error.errors()[0], raw=isinstance(error.body, bytes))
        case HTTPException(status_code=400):
            return RefusedError(400, "invalid", "The body can't be read. Send JSON in UTF-8.", field="body")
        case HTTPException():
            advice = f"There is no route {request.method} {request.url.path!r:.100}. /openapi.json lists them."
            return RefusedError(error.status_code, "no_route", advice, headers=error.headers)
        case BudgetError():
            return RefusedError(422, "budget_too_small", str(error), field="budget", needed=error.needed)
        case InputError() | LimitError():
            return RefusedError(422, "invalid", str(error))
    _log.error("A request failed: %s", error)
    return RefusedError(503, "unavailable", str(error))


def _invalid(problem: Mapping[str, Any], *, raw: bool) -> RefusedError:
    """The value isn't echoed: it may be huge, or not fit for JSON."""
    place, *path = problem["loc"]
    if problem["type"] == "json_invalid":
        advice = f"The body isn't JSON: {problem['ctx']['error']}, at character {path[0]}."
        return RefusedError(400, "invalid", advice, field="body")
    if raw and place == "body":
        return RefusedError(415, "invalid", "Send 'Content-Type: application/json'.", field="Content-Type")
    field = ".".join(str(part)[:100] for part in path) or place
    if problem["type"] == "value_error":
        advice = str(problem["ctx"]["error"])
    elif problem["type"] == "extra_forbidden":
        moved = place == "body" and field in ("user", "thread", "library", "scope", "access")
        advice = f"This route has no {field!r}. " + (f"Put ?{field}= in the URL." if moved else "See /openapi.json.")
    else:
        advice = f"{field}: {problem['msg']}."
    return RefusedError(422, "invalid", advice, field=field)
