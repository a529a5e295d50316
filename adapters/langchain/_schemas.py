"""The schemas that go to a model beside the messages: its tools', and its response format's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.runnables import Runnable
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.utils.function_calling import convert_to_openai_tool

Schema = Mapping[str, Any]


def tool_schema(tool: Any) -> Schema:
    """A dict is a provider's own tool, and is sent as it is."""
    return tool if isinstance(tool, Mapping) else convert_to_openai_tool(tool)


def layers(model: object) -> Iterator[Any]:
    """A model, and what it wraps after `bind_tools`, `with_retry`, `with_fallbacks` or `with_structured_output`."""
    while model is not None:
        yield model
        fields = getattr(model, "__dict__", {})
        inner = [fields.get("bound"), fields.get("runnable"), fields.get("first"), fields.get("steps__", {}).get("raw")]
        model = next((layer for layer in inner if isinstance(layer, Runnable)), None)


def bound_options(model: object) -> dict[str, Any]:
    """The arguments that are bound to a model. An outer layer's win."""
    bindings = [layer.kwargs for layer in layers(model) if isinstance(layer, RunnableBindingBase)]
    return {key: value for options in reversed(bindings) for key, value in options.items()}


def is_forced(tool_choice: object) -> bool:
    """Whether it may name a tool, which then has to be sent."""
    return tool_choice not in (None, "auto", "any", "required", True, False, {"type": "auto"}, {"type": "any"})


def format_schemas(response_format: Any) -> list[Schema]:
    """Each as a tool with its description, which is the dearest of the ways in which LangChain sends it."""
    if response_format is None:
        return []
    if isinstance(response_format, Mapping):
        return [response_format]
    if isinstance(response_format, ProviderStrategy):
        specs = [response_format.schema_spec]
    elif isinstance(response_format, ToolStrategy):
        specs = response_format.schema_specs
    else:
        schema = response_format.schema if isinstance(response_format, AutoStrategy) else response_format
        specs = ToolStrategy(schema).schema_specs
    return [
        {"type": "function", "function": {"name": s.name, "description": s.description, "parameters": s.json_schema}}
        for s in specs
    ]
