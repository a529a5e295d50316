"""Bulk work gives way to the calls that somebody is waiting for.

A busy Python thread keeps the interpreter for 5 ms each time that another lets go of it, which a question does
hundreds of times. Without this, one user's import would make every other user's questions take seconds.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
# Bulk work gets at least this much time after each wait, so it ends however many questions come.
_WORK_SECONDS, _WAIT_SECONDS = 0.005, 0.04
_urgent: dict[int, threading.Event] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_urgent.clear)


@contextmanager
def urgent() -> Iterator[None]:
    _urgent[threading.get_ident()] = threading.Event()
    try:
        yield
    finally:
        if own := _urgent.pop(threading.get_ident(), None):
            own.set()


@contextmanager
def waiting() -> Iterator[None]:
    """While the application's own code runs, which mostly waits for a network, bulk work needn't pause."""
    if own := _urgent.pop(threading.get_ident(), None):
        own.set()
    try:
        yield
    finally:
        if own:
            _urgent[threading.get_ident()] = threading.Event()


def paced(items: Iterable[T]) -> Iterator[T]:
    """The items, with pauses for the urgent calls that are under way. Hold no lock that those may need."""
    since = time.monotonic()
    for item in items:
        if len(_urgent) > (threading.get_ident() in _urgent) and (now := time.monotonic()) - since > _WORK_SECONDS:
            if own := _urgent.get(threading.get_ident()):  # A call that has turned to bulk work isn't waited for.
                own.set()
            for done in list(_urgent.values()):
                done.wait(max(now + _WAIT_SECONDS - time.monotonic(), 0))
            since = time.monotonic()
        yield item
