"""Store a chat's new messages: without the results of unstored tools, and heeding what the user asks to forget."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from biomem.prompt._messages import RESULT_ROLES, Message, block_type, message_calls, message_text
from biomem.reading._forgetting import may_ask_to_forget
from biomem.store._index import MemoryIndex
from biomem.store._view import View
from biomem.write._commit import Change, commit
from biomem.write._drafts import Draft
from biomem.write._forget_requests import obey

UNSTORED = "unstored"
"""The key in the metadata of a result that was left out, and of a resent message that is to be."""
_STAND_IN = "[this result was not stored]"
_KEPT_KEYS = ("role", "name", "tool_call_id", "status", "is_error")
_LOOKED_BACK = 256


def unstored(message: Message) -> Message:
    """It is sent, and known if it is stored already, but never stored anew."""
    return {**message, "metadata": {**(message.get("metadata") or {}), UNSTORED: True}}


def commit_messages(view: View, plan: Callable[[MemoryIndex], Change]) -> Change:
    tools = view.engine.settings.unstored_names

    def planned(index: MemoryIndex) -> Change:
        change = plan(index)
        if tools:
            change.drafts = [_withheld(index, change.drafts, i, tools) for i in range(len(change.drafts))]
        change.drafts = list(_flagged(index, change.drafts))
        return change

    change = commit(view, planned)
    if any(draft.pending for draft in change.drafts):
        obey(view)
    return change


def _flagged(index: MemoryIndex, drafts: list[Draft]) -> Iterator[Draft]:
    """A request to forget is pending, and so is each reply in a session that has one or has hidden messages."""
    rows = [*np.flatnonzero(index.rows.hidden & index.rows.live).tolist(), *index.pending]
    watched = {index.strings[index.rows.session[row]] for row in rows}
    hidden = {index.digests[row]: row for row in rows if index.rows.hidden[row]}
    turn = max((i for i, draft in enumerate(drafts) if draft.role == "user"), default=0)
    for i, draft in enumerate(drafts):
        if i < turn and draft.seq is None and draft.digest in hidden:  # A history that is resent under a new name.
            old = Draft.stored(index, hidden[draft.digest])
            yield replace(draft, text=old.text, message=None, hidden=old.hidden)
        elif draft.role != "user":
            yield replace(draft, pending=True) if draft.session in watched and draft.seq is None else draft
        elif draft.seq is None and draft.metadata.get("origin") != "agent" and may_ask_to_forget(draft.text):
            watched.add(draft.session)
            yield replace(draft, pending=True)
        else:
            yield draft


def _withheld(index: MemoryIndex, drafts: list[Draft], i: int, tools: Collection[str]) -> Draft:
    """The digest stays that of the whole, so that a resend doesn't store it."""
    draft = drafts[i]
    if draft.role not in RESULT_ROLES:
        return draft

    def is_unstored(call_id: object) -> bool:
        earlier = (other.message for other in drafts[max(i - _LOOKED_BACK, 0) : i][::-1])
        rows = islice(reversed(index.timelines.get(draft.session or "", ())), _LOOKED_BACK)
        stored = (Draft.stored(index, row).whole().message for row in rows)
        calls = (call for message in chain(earlier, stored) if message for call in message_calls(json.loads(message)))
        return call_id is not None and next((call.name in tools for call in calls if call.id == call_id), False)

    message: Message = json.loads(draft.message) if draft.message else {"role": draft.role, "content": draft.text}
    if message["role"] == "user":  # Anthropic's shape has several results in one message.
        going = [block_type(b) == "tool_result" and is_unstored(b["tool_use_id"]) for b in message["content"]]
        blocks = zip(message["content"], going, strict=True)
        kept = {**message, "content": [{**b, "content": _STAND_IN} if goes else b for b, goes in blocks]}
    else:
        going = [draft.name in tools or is_unstored(message.get("tool_call_id"))]
        kept = {**{key: message[key] for key in _KEPT_KEYS if key in message}, "content": _STAND_IN}
    if not any(going):
        return draft
    text = "" if all(going) else message_text(kept)
    return replace(draft, text=text, message=json.dumps(kept), metadata={**draft.metadata, UNSTORED: True})
