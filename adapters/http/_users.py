"""Whose memory a request is about."""

from __future__ import annotations

from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPBearer

from biomem import Memory
from biomem.adapters.http._errors import RefusedError
from biomem.adapters.http._requests import Whose, WithAccess
from biomem.adapters.shared._core import Core, Reach

# This only describes the key in the OpenAPI. The guard checks it, before the body is read.
KEYED = [Depends(HTTPBearer(auto_error=False, scheme_name="key"))]


_KINDS = ("user", "thread", "library")


def memory_of(request: Request, whose: Whose, access: str | None = None) -> Memory:
    served, given = Core(request.app.state.memory), request.query_params
    for what, names in (("memories", _KINDS), ("scopes", ["scope"]), ("kinds of access", ["access"])):
        if len(named := {(name, value) for name in names for value in given.getlist(name)}) > 1:
            listed = " and ".join(f"{name}={value!r}" for name, value in sorted(named)[:2])
            advice = f"This request names two {what}: {listed}. Give one."
            raise RefusedError(422, "invalid", advice, field=max(named)[0])
    own = served.kind, served.name
    space = next(((kind, name) for kind in _KINDS if (name := getattr(whose, kind)) is not None), None)
    scope = whose.scope
    if space is None and served.scope not in (None, "*") and scope in (None, "*"):
        scope = served.scope
    if (space or own)[0] == "library" and scope not in (None, "*"):
        raise RefusedError(422, "invalid", "A library has no scopes. Leave scope out.", field="scope")
    # The served memory's libraries and limits were given to it alone.
    reach = served.narrowed(Reach(access=access)) if space in (None, own) else Reach(access=access)
    kind, name = space or own
    return served.other(kind, name, reach._replace(scope=scope))


def in_scope(memory: Memory, scope: str | None) -> Memory:
    core = Core(memory)
    return core.with_reach(core.reach._replace(scope=scope))


async def _named(request: Request, whose: Annotated[Whose, Query()]) -> Memory:
    return memory_of(request, whose)


async def _limited(request: Request, whose: Annotated[WithAccess, Query()]) -> Memory:
    return memory_of(request, whose, whose.access)


Named = Annotated[Memory, Depends(_named)]
Limited = Annotated[Memory, Depends(_limited)]
