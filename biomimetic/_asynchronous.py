"""Async twins of methods that wait."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")


def twin(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    """The method, run in a worker thread so that the event loop goes on."""

    @functools.wraps(method)
    async def waiting(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = await asyncio.to_thread(getattr(self, method.__name__), *args, **kwargs)
        return result

    waiting.__name__ = f"a{method.__name__}"
    waiting.__qualname__ = f"{method.__qualname__.rpartition('.')[0]}.{waiting.__name__}"
    return waiting
