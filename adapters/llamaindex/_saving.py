"""An `Owner` as JSON, and back.

LlamaIndex saves and rebuilds a memory on every run that reuses a `Context`. In the same process the store and the
functions that were given are found again. In another, the store is opened anew from its description.
"""

from __future__ import annotations

import atexit
import threading
import uuid
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from pydantic import SecretStr
from pydantic_core import to_jsonable_python

from biomem._errors import InputError, StoreError
from biomem._memory import Memory
from biomem._settings import Settings
from biomem.adapters.llamaindex._owner import Owner
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import checked_on_error, memory_or_default
from biomem.adapters.shared._reach import UNNAMED
from biomem.adapters.shared._users import Reach

_AGAIN = "Pass the memory again: agent.run(…, ctx=ctx, memory=BiomemMemory(…))."

_lock = threading.RLock()
_tokens: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_living: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
# The caller may keep no reference to what it passed, and the Context drops its own between saving and rebuilding.
_lately = LRUCache[str, Any](512)
_reopened: dict[Settings, Memory] = {}


class Lost:
    """Stands for a function of another process. A run takes a lost user or session from its `Context`."""

    def __init__(self, option: str) -> None:
        self._option = option

    def __call__(self) -> str:
        raise InputError(f"This memory was saved with a function as {self._option}=, which can't be saved. {_AGAIN}")


class _Saved:
    """A store that is opened when it is first needed."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.description = description
        self._memory: Memory | None = _living.get(description["token"])

    @property
    def is_open(self) -> bool:
        return self._memory is not None and Core(self._memory).is_open

    def __call__(self) -> Memory:
        if self._memory is None or not self.is_open:
            self._memory = _reopen(self.description)
        return self._memory


def save(owner: Owner) -> dict[str, Any]:
    """It holds no message, and no password."""
    source = owner.memory
    store = source.description if isinstance(source, _Saved) and not source.is_open else _described(source())
    names = {option: value for option, value in _options(owner).items() if value is not UNNAMED}
    return {
        **{option: None if callable(value) else to_jsonable_python(value) for option, value in names.items()},
        "functions": [option for option, value in names.items() if callable(value)],
        "token": _token(owner) if any(map(callable, names.values())) else "",
        "on_error": owner.on_error,
        "store": to_jsonable_python(store),
    }


def load(saved: Mapping[str, Any]) -> Owner:
    living: Owner | None = _living.get(saved["token"])

    def name(option: str) -> Any:
        if option not in saved["functions"]:
            return saved.get(option, UNNAMED if option == "libraries" else None)
        return _options(living)[option] if living else Lost(option)

    return Owner(
        memory=_Saved(saved["store"]),
        user=name("user"),
        session=name("session"),
        reach=Reach(*map(name, Reach._fields)),
        on_error=checked_on_error(saved["on_error"]),
    )


def _options(owner: Owner) -> dict[str, Any]:
    return {"user": owner.user, "session": owner.session, **owner.reach._asdict()}


def _token(thing: Any) -> str:
    with _lock:
        token = _tokens.setdefault(thing, uuid.uuid4().hex)
        _living[token] = _lately[token] = thing
    return token


def _described(memory: Memory) -> dict[str, Any]:
    settings = memory.settings
    chosen = {name for name in settings.model_fields_set if not isinstance(getattr(settings, name), SecretStr | None)}
    return {
        "token": _token(memory),
        "settings": settings.model_dump(mode="json", include=chosen),
        **Core(memory).description(),
    }


def _reopen(saved: Mapping[str, Any]) -> Memory:
    if saved["objects"]:
        options = " and ".join(f"{option}=" for option in saved["objects"])
        raise InputError(f"This memory's store was opened with its own {options}, which can't be saved. {_AGAIN}")
    if saved["ledger"] == saved["path"] and not Path(saved["path"]).is_dir():
        raise StoreError(f"This memory's store, {saved['path']}, isn't there. If it has moved: {_AGAIN}")
    settings = Settings(**{**saved["settings"], "path": saved["path"], "embedder": saved["embedder"]})
    core = Core(_shared(settings))
    if (found := core.description()["ledger"]) != saved["ledger"]:
        raise StoreError(
            f"This memory was saved with the store {saved['ledger']}, and the settings now name {found}. "
            f"Set BIOMEM_DATABASE_URL as it was. Or: {_AGAIN}"
        )
    return core.described(saved)


def _shared(settings: Settings) -> Memory:
    """One open store for all the contexts that name it, and the default one where that is the same."""
    default = Settings()
    if default.model_copy(update={"path": default.path.expanduser().absolute()}).model_dump() == settings.model_dump():
        return memory_or_default(None)
    with _lock:
        if settings not in _reopened:
            _reopened[settings] = Memory(settings=settings)
        return _reopened[settings]


@atexit.register
def _close_reopened() -> None:
    while _reopened:
        settings, memory = _reopened.popitem()
        if settings.path.exists():  # A temporary folder is gone by now, and there is nothing to write to.
            memory.close()
