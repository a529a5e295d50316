"""The schemas that go to a model beside the messages: its tools', and its response format's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.utils.function_calling import convert_to_openai_tool

Schema = Mapping[str, Any]


def tool_schema(tool: Any) -> Schema:
    """A dict is a provider's own tool, and is sent as it is."""
    return tool if isinstance(tool, Mapping) else convert_to_openai_tool(tool)


def format_schemas(response_format: Any) -> list[Schema]:
    """Each as a tool with its description, which is the dearest of the ways in which LangChain sends it."""
    if response_format is None:
        return []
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
