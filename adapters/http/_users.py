"""Whose memory a request is about."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPBearer

from biomem import Memory
from biomem.adapters.http._errors import RefusedError
from biomem.adapters.http._requests import Whose
from biomem.adapters.shared._core import Core

# This only describes the key in the OpenAPI. The guard checks it, before the body is read.
KEYED = [Depends(HTTPBearer(auto_error=False, scheme_name="key"))]


def memory_of(request: Request, whose: Whose) -> Memory:
    served = Core(request.app.state.memory)
    named = {(kind, name) for kind in Whose.model_fields for name in request.query_params.getlist(kind)}
    if len(named) > 1:
        listed = " and ".join(f"{kind}={name!r}" for kind, name in sorted(named)[:2])
        raise RefusedError(422, "invalid", f"This request names two memories: {listed}. Give one.", field=max(named)[0])
    for kind in Whose.model_fields:
        if (name := getattr(whose, kind)) is not None and (kind, name) != (served.kind, served.name):
            # The served memory's libraries were given to it alone.
            return served.other(kind, name)
    return served.memory


async def _named(request: Request, whose: Annotated[Whose, Query()]) -> Memory:
    return memory_of(request, whose)


Named = Annotated[Memory, Depends(_named)]
