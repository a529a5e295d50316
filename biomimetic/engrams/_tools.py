"""Tool schemas: what they say of their tools, and which of them a turn's model calls are sent."""

from __future__ import annotations

import json
import re
import weakref
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from cachetools import LRUCache

from biomem._errors import InputError
from biomem.engrams._index import EngramIndex
from biomem.engrams._matching import Text
from biomem.engrams._ranking import Ranker, Suggestion
from biomem.engrams._rows import MATCHED_CHARS
from biomem.engrams._turns import requests_in
from biomem.prompt._echoes import OWN_TOOLS
from biomem.prompt._messages import Message, check_nesting, content_text, message_calls
from biomem.store._engine import Engine
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._view import View
from biomem.text._caches import Recently
from biomem.text._cues import is_follow_up, is_small_talk
from biomem.text._cuts import printable
from biomem.text._terms import terms_of

Tools = Sequence[Mapping[str, Any]]
_CHOSEN = PerIndex(lambda _: LRUCache[object, frozenset[str]](64))
_LOOKED_BACK = 6
_ANSWER_WEIGHT = 0.7
_KEPT_SETS, _KEPT_TEXTS = 16, 8192
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")


def _read(tools: object) -> list[tuple[str | None, str]]:
    """Each schema's name and what it says. A provider's built-in tool may have no name."""
    if isinstance(tools, str | bytes) or not isinstance(tools, Sequence):
        raise InputError(f"tools is a {type(tools).__name__}. Pass a list of tool schemas, each a dict.")
    found: list[tuple[str | None, str]] = []
    for position, tool in enumerate(tools):
        if not isinstance(tool, Mapping):
            raise InputError(f"Tool {position} is a {type(tool).__name__}. Pass its JSON schema, as a dict.")
        body = next((tool[key] for key in ("function", "custom") if isinstance(tool.get(key), Mapping)), tool)
        name = body.get("name")
        found.append((name if isinstance(name, str) and name else None, str(body.get("description") or "")))
    return found


class _Descriptions:
    """One store's embedded descriptions. An app sends the same ones on every call, for every user."""

    def __init__(self) -> None:
        self._texts = Recently[tuple[str, str], Text](_KEPT_TEXTS)
        self._sets = Recently[tuple[tuple[str, str], ...], dict[str, Text]](_KEPT_SETS)

    def of(self, engine: Engine, named: tuple[tuple[str, str], ...]) -> dict[str, Text]:
        """The same object for the same tools."""
        if (known := self._sets.get(named)) is not None:
            return known
        texts = {tool: text for tool in named if (text := self._texts.get(tool)) is not None}
        missing = [tool for tool in dict.fromkeys(named) if tool not in texts]
        said = [printable(f"{_WORD_BREAK.sub(' ', name)}: {text[:MATCHED_CHARS]}") for name, text in missing]
        for tool, words, vector in zip(missing, said, engine.embedder.texts(said), strict=True):
            texts[tool] = self._texts[tool] = Text.of(vector, terms_of(words))
        return self._sets.setdefault(named, {tool[0]: texts[tool] for tool in named})


_descriptions: weakref.WeakKeyDictionary[object, _Descriptions] = weakref.WeakKeyDictionary()


def describe(engine: Engine, tools: object, leaving: Sequence[str] = ()) -> dict[str, Text]:
    named = tuple((name, text) for name, text in _read(tools) if name and name not in leaving)
    return _descriptions.setdefault(engine.embedder, _Descriptions()).of(engine, named)


def request_text(view: View, request: str) -> Text:
    words = printable(request[:MATCHED_CHARS])
    return Text.of(view.engine.embed(words), terms_of(words))


def ranker(
    view: View, index: MemoryIndex, kind: str, described: Mapping[str, Text], without: int | None = None
) -> Ranker:
    if not view.engine.settings.engrams_enabled:
        return Ranker(kind, {}, described, view.engine.embedder.floor)
    return EngramIndex.of(view, index).ranker(kind, described, view.engine.embedder.floor, without)


def likeliest(
    view: View, tools: Tools | None, messages: Sequence[Message], ids: Sequence[str | None], limit: int | None = None
) -> Tools | None:
    """The schemas for a model call, in the caller's order: biomem's own and `limit` others, by default `tool_limit`."""
    limit = limit or view.engine.settings.tool_limit
    if not limit or not tools or (start := next(requests_in(messages), None)) is None:
        return tools
    names = [name for name, _ in _read(tools)]
    optional = tuple(dict.fromkeys(name for name in names if name and name not in OWN_TOOLS))
    if len(optional) <= limit:
        return tools
    described = describe(view.engine, tools, OWN_TOOLS)
    clues = [(request_text(view, text), weight) for text, weight in _clues(messages[: start + 1])]

    def choose(index: MemoryIndex) -> frozenset[str]:
        # What is learned while a loop runs must not change its tools, or the provider's prompt cache would miss.
        turns, row = _CHOSEN.of(index), index.by_id.get(ids[start] or "")
        if (key := (row, hash(optional), limit)) in turns:
            return turns[key]
        rank = ranker(view, index, "tool", described, None if row is None else int(index.rows.seq[row])).rank
        chosen = _merged([(rank(clue, limit, view.micros()), weight) for clue, weight in clues], optional, limit)
        if row is not None:
            turns[key] = chosen
        return chosen

    kept = {*view.read_seen(choose), *OWN_TOOLS, *(call.name for m in messages[start:] for call in message_calls(m))}
    return [tool for tool, name in zip(tools, names, strict=True) if name is None or name in kept]


def _clues(messages: Sequence[Message]) -> list[tuple[str, float]]:
    """The texts that tell which tools the last message calls for, each with a weight.

    "Yes, please" and "It's order 7731" name no task. The request and the reply before them do.
    """
    requests = [content_text(messages[i]["content"]) for i in islice(requests_in(messages), _LOOKED_BACK)]
    reply = (
        content_text(messages[-2].get("content")) if len(messages) > 1 and messages[-2]["role"] == "assistant" else ""
    )
    bare = _is_bare(requests[0])
    clues = [(requests[0], _ANSWER_WEIGHT if bare and len(requests) > 1 else 1.0)]
    if bare or "?" in reply or "？" in reply:
        earlier = next((text for text in requests[1:] if not _is_bare(text)), "")
        clues += [(text, 1.0 if bare else _ANSWER_WEIGHT) for text in (earlier, reply[-MATCHED_CHARS:])]
    return [(text, weight) for text, weight in clues if text.strip()]


def _is_bare(request: str) -> bool:
    opening = request[:MATCHED_CHARS]
    return not terms_of(opening) or is_small_talk(opening) or is_follow_up(opening)


def _merged(rankings: list[tuple[list[Suggestion], float]], names: Sequence[str], limit: int) -> frozenset[str]:
    """Where too few tools match, the caller's first ones make up the number."""
    scores = dict.fromkeys(names, 0.0)
    for suggestions, weight in rankings:
        for suggestion in suggestions:
            scores[suggestion.name] = max(scores[suggestion.name], weight * suggestion.score)
    return frozenset(sorted(scores, key=lambda name: -scores[name])[:limit])


def as_json(tools: Tools) -> Any:
    _read(tools)
    check_nesting(list(tools), "A tool's schema")
    try:
        return json.loads(json.dumps([dict(tool) for tool in tools]))
    except (TypeError, ValueError) as error:
        raise InputError(f"A tool schema can't be written as JSON: {error}. Give plain dicts.") from error
