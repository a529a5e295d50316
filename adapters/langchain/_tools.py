"""The memory tools, for LangChain."""

from __future__ import annotations

from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import Field, create_model

from biomem import _arguments
from biomem._errors import InputError, LimitError, SettingsError
from biomem._memory import Memory
from biomem.adapters.langchain._owner import Owner
from biomem.adapters.shared import _tools
from biomem.adapters.shared._core import Core
from biomem.adapters.shared._options import OnError, User, checked_on_error
from biomem.adapters.shared._outages import Guard
from biomem.adapters.shared._reach import UNNAMED, Access, Filter, Libraries, Scope
from biomem.adapters.shared._users import LEFT_OUT, Reach
from biomem.prompt._echoes import RECALL_NAME


def memory_tools(
    *,
    memory: Memory | None = None,
    user: User = LEFT_OUT,
    budget: int | None = None,
    scope: Scope = None,
    libraries: Libraries = UNNAMED,
    where: Filter = None,
    access: Access = None,
    on_error: OnError = "raise",
    allow_edit: bool = False,
    allow_forget: bool = False,
) -> list[BaseTool]:
    """`recall_memory` and `store_memory`. Whose memory they use comes from the run, never from the model.

    Args:
        budget: the most tokens in one result. The default is `BIOMEM_CONTEXT_BUDGET`.
        on_error: with "degrade", the model is told of an outage, and the run goes on.
        allow_edit: add `hide_memory` and `correct_memory`.
        allow_forget: add those and `forget_memory`, which erases for good.
    """
    budget = None if budget is None else _arguments.whole("budget", budget, 1)
    on_error = checked_on_error(on_error)
    owner = Owner(memory, user, Reach(scope, libraries, where, access), inherits=True)
    tools = tools_of(owner, budget, on_error, allow_forget)
    return tools if allow_edit or allow_forget else tools[:2]


def tools_of(owner: Owner, budget: int | None, on_error: OnError, allow_forget: bool) -> list[BaseTool]:
    if not isinstance(allow_forget, bool):
        raise SettingsError(f"allow_forget={allow_forget!r:.60} won't work. Give True or False.")

    def tool(name: str, own: _tools.Tool) -> BaseTool:
        def call(config: RunnableConfig, **arguments: Any) -> str:
            memory = owner.view(config)  # Outside the `try`: a missing user is not the model's mistake.
            try:
                return Guard(Core(memory), on_error).attempt(lambda: own.function(memory, **arguments), _unavailable)
            except (InputError, LimitError) as error:
                raise ToolException(str(error)) from error

        described: dict[str, Any] = {
            key: (kind, Field(default, description=own.arguments[key])) for key, (kind, default) in own.fields.items()
        }
        schema = create_model(name, **described)
        return StructuredTool(
            name=name, description=own.description, args_schema=schema, func=call, handle_tool_error=True
        )

    search = partial(_tools.recall_memory, budget=budget)
    recall = _tools.Tool(search, _tools.RECALL_DESCRIPTION, _tools.RECALL_ARGUMENTS, _tools.RECALL_FIELDS)
    return [tool(name, own) for name, own in {RECALL_NAME: recall, **_tools.writing_tools(allow_forget)}.items()]


def _unavailable() -> str:
    raise ToolException("Memory can't be reached just now. Go on without it.")
