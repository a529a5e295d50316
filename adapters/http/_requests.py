"""What the API accepts. Each field is put through the core's own check here, so that a refusal can name it."""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, ValidationInfo, WithJsonSchema
from pydantic_core import core_schema

from biomem import _arguments
from biomem._errors import InputError
from biomem.adapters.shared._core import Filter
from biomem.prompt._messages import message_role
from biomem.text._time import instant

MAX_DEPTH = 100


class _Checked:
    """Validates a field with `check(name, value)`, while its annotation still describes it in the OpenAPI."""

    def __init__(self, check: Callable[[str, Any], object]) -> None:
        self._check = check

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        def validate(value: Any, info: ValidationInfo) -> Any:
            self._check(info.field_name or "value", value)
            return value

        return core_schema.with_info_plain_validator_function(validate, json_schema_input_schema=handler(source))


def _objects(name: str, value: object) -> None:
    """Messages and tool schemas are passed on as they came, so they must be fit to send back."""
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise InputError(f"{name} must be a list of objects.")
    level: list[Any] = value
    for _ in range(MAX_DEPTH):
        if any(isinstance(entry, float) and not math.isfinite(entry) for entry in level):
            raise InputError(f"{name} holds NaN or an infinity. Use finite numbers.")
        holders = (entry for entry in level if isinstance(entry, dict | list))
        level = [inner for entry in holders for inner in (entry.values() if isinstance(entry, dict) else entry)]
    if level:
        raise InputError(f"{name} is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _expiry(name: str, value: object) -> None:
    """A number could be meant as days, seconds or a Unix time."""
    if not isinstance(value, str):
        raise InputError(f'{name} must be a string: a time in ISO 8601, or "never".')
    if value != "never":
        instant(value, UTC, name)


def _text(limit: int, *, empty: bool = False) -> _Checked:
    return _Checked(lambda name, value: _arguments.string(name, value, limit, empty=empty))


_TIME = _Checked(lambda name, value: instant(value, UTC, name))
_TIME_RANGE = _Checked(lambda _, value: Filter.of(None, value, datetime.now(UTC)))
Name = Annotated[str, Field(min_length=1, max_length=_arguments.MAX_NAME_CHARS), _Checked(_arguments.name)]
Names = Annotated[list[str], _Checked(_arguments.names)]
Text = Annotated[str, Field(min_length=1), _text(_arguments.MAX_TEXT_CHARS)]
Question = Annotated[str, _text(_arguments.MAX_QUERY_CHARS, empty=True)]
Share = Annotated[float, Field(ge=0, le=1)]
Tokens = Annotated[int, Field(ge=0, le=100_000_000)]
Metadata = Annotated[dict[str, Any], _Checked(lambda _, value: _arguments.metadata(value))]
Objects = Annotated[list[dict[str, Any]], _Checked(_objects)]
_MESSAGE = {
    "type": "object",
    "description": "An OpenAI-style message. Other keys, such as `tool_calls`, are kept.",
    "required": ["role"],
    "properties": {
        "role": {"type": "string", "examples": ["user", "assistant", "system", "tool"]},
        "content": {"type": ["string", "array", "null"], "items": {"type": ["object", "string"]}},
        **{name: {"type": ["string", "null"]} for name in ("name", "id", "session", "expires")},
        "at": {"type": ["string", "number", "null"]},
        "metadata": {"type": ["object", "null"]},
    },
}
Messages = Annotated[Objects, WithJsonSchema({"type": "array", "items": _MESSAGE})]
When = Annotated[
    str | float, _TIME, Field(description="ISO 8601, or Unix seconds as a number.", examples=["2025-03-02T09:30:00Z"])
]
Where = Annotated[
    dict[str, Any],
    _Checked(lambda _, value: Filter.of(value, None, datetime.now(UTC))),
    Field(
        description="Each field with a value, a list of allowed values, or $eq $ne $gt $gte $lt $lte $in $nin. "
        "$and and $or take lists of filters.",
        examples=[{"role": "user", "priority": {"$gte": 2}}],
    ),
]
TimeRange = Annotated[
    str | Annotated[list[str | float | None], Field(min_length=2, max_length=2)],
    _TIME_RANGE,
    Field(description="Words, or a start and an end, either of which may be null.", examples=["last week"]),
]
Expires = Annotated[
    str,
    _Checked(_expiry),
    Field(description='When it is no longer returned: ISO 8601, or "never".', examples=["2030-01-01T00:00:00Z"]),
]


class Whose(BaseModel):
    """Unknown parameters are refused: a misspelt `user` would otherwise write to someone else's memory."""

    model_config = ConfigDict(extra="forbid")

    user: Name | None = Field(None, description="Whose memory. The default is the one being served.")
    thread: Name | None = Field(None, description="In place of user: a conversation that named no user.")
    library: Name | None = Field(None, description="In place of user: a library of documents.")
    scope: Name | None = Field(None, description='A project or agent of the user. "*" reads across all of them.')


class WithAccess(Whose):
    access: Literal["full", "read", "none"] = Field(
        "full", description='"read" recalls and stores nothing. "none" recalls nothing either.'
    )


class OfSpeaker(Whose):
    speaker: Name | None = Field(None, description="In a group, whose profile.")


class OfRecord(Whose):
    id: Name


class OfSession(Whose):
    session: Name


class Listing(Whose):
    id: list[Name] = []
    session: list[Name] = []
    role: list[Name] = []
    type: list[Name] = []
    tags: list[Name] = []
    time_range: Annotated[str, _TIME_RANGE] | None = None
    hidden: bool | None = Field(None, description="True lists only what is hidden, and false only the rest.")
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$", description="From the page before.")


class FactsAsked(Whose):
    subject: Name | None = Field(None, description='The user is "user".')
    at: Annotated[str, _TIME] | None = None
    superseded: bool = False


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Add(Body):
    text: Text
    role: Annotated[str, _Checked(lambda _, value: message_role(value))] = "user"
    name: Name | None = None
    session: Name = "default"
    at: When | None = None
    id: Name | None = Field(None, description="Giving one makes a retry safe.")
    metadata: Metadata | None = None
    expires: Expires | None = None


class AddMessages(Body):
    messages: Messages = Field(examples=[[{"role": "user", "content": "I moved to Oslo."}]])
    session: Name = "default"
    expires: Expires | None = None


class AddDocument(Body):
    text: Text
    source: Annotated[str, Field(min_length=1), _text(_arguments.MAX_SOURCE_CHARS)]
    title: Annotated[str, _text(_arguments.MAX_SOURCE_CHARS, empty=True)] | None = None
    at: When | None = None
    metadata: Metadata | None = None
    expires: Expires | None = None


class Remember(Body):
    text: Text
    importance: Share = 1.0
    tags: Names = []
    triggers: Names = []
    id: Name | None = None
    metadata: Metadata | None = None
    expires: Expires | None = None


class Update(Body):
    text: Text | None = None
    metadata: Metadata | None = None
    tags: Names | None = None
    keep_version: bool = Field(True, description="False erases the old text and the earlier versions, to redact.")
    expires: Expires | None = None


class Forget(Body):
    id: Name | None = None
    where: Where | None = None
    time_range: TimeRange | None = None


class ListRecords(Body):
    where: Where | None = None
    time_range: TimeRange | None = None
    hidden: bool | None = Field(None, description="True lists only what is hidden, and false only the rest.")
    limit: int = Field(100, ge=1, le=1000)
    after: Name | None = Field(None, description="The `next` of the page before.")


class AddToProfile(Body):
    text: Text
    kind: Literal["rule", "need", "identity", "taste", "habit", "circumstance"] = "identity"
    pinned: bool = False
    speaker: Name | None = None


class UpdateProfile(Body):
    text: Text | None = Field(None, description="A new wording, which gets a new id.")
    pinned: bool | None = None


class Link(Body):
    id: Name
    other: Name
    weight: Share = Field(1.0, description="0 parts them.")


class OneRecord(Body):
    id: Name


class Feedback(Body):
    id: Name
    useful: bool = Field(description="False says that it was wrong.")
    query: Question | None = Field(None, description="The question that recalled it. It isn't stored.")


class Recall(Body):
    query: Question
    limit: int = Field(10, ge=0, le=1000)
    where: Where | None = None
    time_range: TimeRange | None = None
    context_window: int = Field(0, ge=0, le=100)
    now: When | None = None


class AskContext(Body):
    query: Question
    budget: Tokens | None = None
    session: Name | None = None
    advance: bool = Field(True, description="Whether the session's attention moves on a turn.")
    where: Where | None = None
    time_range: TimeRange | None = None
    now: When | None = None
    explain: bool = False


class Assemble(Body):
    messages: Messages = Field(examples=[[{"role": "user", "content": "Where do I live?"}]])
    session: Name
    budget: Tokens | None = None
    tools: Objects | None = None
    reserve: Tokens = 0
    advance: bool = Field(True, description="False previews, and stores nothing.")
    now: When | None = None
    explain: bool = False
