"""`recall_memory` and `store_memory` as LangChain tools."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import Field, create_model

from biomem import _arguments
from biomem._errors import InputError, LimitError
from biomem._memory import Memory
from biomem.adapters.langchain._owner import Owner
from biomem.adapters.shared import _tools
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import OnError, User, checked_on_error
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._users import LEFT_OUT
from biomem.prompt._echoes import RECALL_NAME, STORE_NAME


def memory_tools(
    *,
    memory: Memory | None = None,
    user: User = LEFT_OUT,
    budget: int | None = None,
    libraries: Iterable[str] = (),
    on_error: OnError = "raise",
) -> list[BaseTool]:
    """The tools `recall_memory` and `store_memory`. Whose memory they use comes from the run, never from the model.

    Args:
        budget: the most tokens in one result. The default is `BIOMEM_CONTEXT_BUDGET`.
        on_error: with "degrade", the model is told of an outage, and the run goes on.
    """
    budget = None if budget is None else _arguments.whole("budget", budget, 1)
    on_error = checked_on_error(on_error)
    return tools_of(Owner(memory, user, libraries), budget, on_error)


def tools_of(owner: Owner, budget: int | None, on_error: OnError) -> list[BaseTool]:
    def tool(
        name: str, description: str, fields: Mapping[str, Any], helps: Mapping[str, str], work: Callable[..., str]
    ) -> BaseTool:
        def call(config: RunnableConfig, **arguments: Any) -> str:
            memory = owner.view(config)  # Outside the `try`: a missing user is not the model's mistake.
            try:
                return Guard(Core(memory), on_error).attempt(lambda: work(memory, **arguments), _unavailable)
            except (InputError, LimitError) as error:
                raise ToolException(str(error)) from error

        described: dict[str, Any] = {
            key: (kind, Field(default, description=helps[key])) for key, (kind, default) in fields.items()
        }
        schema = create_model(name, **described)
        return StructuredTool(name=name, description=description, args_schema=schema, func=call, handle_tool_error=True)

    def recall(memory: Memory, **arguments: Any) -> str:
        return _tools.recall_memory(memory, **arguments, budget=budget)

    return [
        tool(RECALL_NAME, _tools.RECALL_DESCRIPTION, _tools.RECALL_FIELDS, _tools.RECALL_ARGUMENTS, recall),
        tool(STORE_NAME, _tools.STORE_DESCRIPTION, _tools.STORE_FIELDS, _tools.STORE_ARGUMENTS, _tools.store_memory),
    ]


def _unavailable() -> str:
    raise ToolException("Memory can't be reached just now. Go on without it.")
