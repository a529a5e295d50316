"""The `scope`, `libraries`, `where` and `access` that a LlamaIndex run asks for."""

from __future__ import annotations

from typing import Any

from llama_index.core.workflow import Context

from biomem.adapters.llamaindex._listeners import enclosing_contexts
from biomem.adapters.llamaindex._run import Notes, step_context
from biomem.adapters.shared._reach import Asked
from biomem.adapters.shared._users import LEFT_OUT, Reach


async def asked_by_runs(*, own_agent: bool = True) -> list[Asked]:
    """What the running workflow asks for, after those that it is part of.

    That is each one's store keys, and the limits of its agent's memory, which for the innermost takes `own_agent`.
    """
    asked: list[Asked] = []
    for context in enclosing_contexts():
        stored = {key: await context.store.get(key, default=LEFT_OUT) for key in Reach._fields}
        asked += [Asked(k, f"{k} in the Context", v, "ctx.store") for k, v in stored.items() if v is not LEFT_OUT]
        if own_agent or context is not step_context():
            asked += await _agents_limits(context)
    return asked


async def _agents_limits(context: Context[Any]) -> list[Asked]:
    reach = ((await Notes.of(context)).reach or Reach())._replace(libraries=None)
    return [Asked(key, f"The agent's {key}", value) for key, value in reach._asdict().items() if value is not None]
