"""Async twins of methods that wait."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
# In asyncio's own few threads, calls that wait for one user's lock would hold up every user, and the application.
# Each may hold two connections, and PostgreSQL allows 100 by default.
_THREADS = 32


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_THREADS, thread_name_prefix="biomem")


async def in_thread(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """As `asyncio.to_thread`, in biomem's own threads."""
    call, context = functools.partial(function, *args, **kwargs), contextvars.copy_context()
    return await asyncio.get_running_loop().run_in_executor(_pool(os.getpid()), context.run, call)


def twin(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    """The method, run in a worker thread so that the event loop goes on."""

    @functools.wraps(method)
    async def waiting(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = await in_thread(getattr(self, method.__name__), *args, **kwargs)
        return result

    waiting.__name__ = f"a{method.__name__}"
    waiting.__qualname__ = f"{method.__qualname__.rpartition('.')[0]}.{waiting.__name__}"
    return waiting
