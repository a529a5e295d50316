"""`assemble`: store what is new in a conversation, and write the whole prompt for its next model call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from cachetools import LRUCache

from biomem import _arguments
from biomem._errors import BiomemError
from biomem._results import Context, Explanation, Prompt
from biomem.attention import Mode
from biomem.compose import _standing
from biomem.compose._answering import LOOKED_BACK, topic_of
from biomem.compose._background import load_background
from biomem.compose._excerpts import Excerpts
from biomem.compose._pipeline import read
from biomem.compose._question import Question, asked_in, burst_of, last_topic, read_question
from biomem.compose._request import Request
from biomem.compose._runtime import Reader
from biomem.compose._search import search
from biomem.compose._session import Session, load_session, save_session
from biomem.compose._shown import RecordExcerpt
from biomem.engrams._tools import likeliest
from biomem.engrams._turns import learn
from biomem.history._conversation import Conversation
from biomem.history._threadless import placed
from biomem.knowledge._beliefs import Place
from biomem.knowledge._statements import metadata_of
from biomem.prompt._echoes import holds_recalled
from biomem.prompt._messages import (
    MESSAGE_TOKENS,
    REPLY_TOKENS,
    SYSTEM_ROLES,
    Message,
    content_text,
    is_blank,
    message_tokens,
    speaker,
    tools_tokens,
)
from biomem.prompt._packing import Packer
from biomem.prompt._transcript import STANDING_OPENING
from biomem.prompt.window._pauses import dated
from biomem.prompt.window._steps import sendable
from biomem.prompt.window._thinking import finish_turn, plan_turn
from biomem.prompt.window._window import Fitted, Limits, Need, check_sendable
from biomem.recall._query import Query
from biomem.store._index import UNDATED, MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.store._view import View
from biomem.text._pacing import urgent
from biomem.text._time import instant, to_micros
from biomem.write._arrivals import UNSTORED, commit_messages
from biomem.write._drafts import checked
from biomem.write._rereading import catch_up

Tools = Sequence[Mapping[str, Any]] | None
OnUnstorable = Callable[[BiomemError], None] | None
_Recalled = dict[Need, tuple[Context, Session | None]]
# The calls of a tool loop share their first one's recall, so that the prompt's head stays the same.
_OPEN_TURNS = PerIndex(lambda _: LRUCache[str, tuple[object, object, _Recalled]](64))


@dataclass(frozen=True, kw_only=True)
class _Turn:
    """One model call. `ids` has each message's record, and `asked` is the number of the newest question."""

    request: Request
    session: Session
    messages: list[Message]
    ids: list[str | None]
    asked: int
    limits: Limits
    is_new: bool

    @property
    def key(self) -> str | None:
        return self.ids[self.asked] if self.asked < len(self.ids) else None


def limits_of(view: Reader, budget: int | None, tools: Tools, reserve: int) -> Limits:
    """Checked limits, with nothing to recall."""
    settings = view.engine.settings
    tools_tokens(tools, len)  # A malformed schema is refused before anything is stored.
    return Limits(
        budget=settings.prompt_budget if budget is None else _arguments.whole("budget", budget),
        count=view.engine.count,
        tools=tools,
        reserve=_arguments.whole("reserve", reserve),
        history_limit=settings.conversational_history_limit,
    )


def store(view: View, messages: object, session: str | None, on_unstorable: OnUnstorable = None) -> list[str | None]:
    """Store what the session hasn't seen of a conversation. Returns each message's record id, if it has one.

    A session of None is found from the messages. With `on_unstorable`, a message that can't be stored
    is reported to it and passed over.
    """
    if view.access != "full":
        return [None] * len(checked(messages))
    with placed(view, messages, session) as (conversation, name):
        ids = commit_messages(view, Conversation(conversation, name, view, view.micros(), on_unstorable).plan).ids
    learn(view, conversation, ids, name)
    return ids


@urgent()
def assemble(
    view: Reader,
    messages: object,
    name: str | None,
    limits: Limits,
    *,
    advance: bool = True,
    now: datetime | None = None,
    on_unstorable: OnUnstorable = None,
) -> Prompt:
    """Store what is new, as `store` does, and write the prompt."""
    now, engine, advance = now or view.now(), view.engine, advance and view.access == "full"
    catch_up(view)
    with placed(view, messages, name) as (conversation, name):
        check_sendable(conversation)
        plan = Conversation(conversation, name, view, to_micros(now), on_unstorable).plan
        ids = (commit_messages(view, plan) if advance else view.read(plan)).ids
    if advance:
        learn(view, conversation, ids, name)
    asking = [i for i, message in enumerate(conversation) if speaker(message) == "user" and not is_blank(message)]
    burst = [i for i in burst_of(conversation, asking) if ids[i] or i == asking[-1] or not advance]
    # A forgotten message may be resent, and must not become the topic that the session stores.
    latest = [i for i in asking[-len(burst) - 1 : -LOOKED_BACK - len(burst) - 1 : -1] if ids[i]]
    session = load_session(view, name)
    earlier = [content_text(conversation[i]["content"]) for i in latest]
    question = _question(view, asked_in(conversation, burst), earlier, session, now)
    tools, key = likeliest(view, limits.tools, conversation, ids), ids[asking[-1]] if asking else None
    person = next((i for i in reversed(asking) if not _is_agents(conversation[i])), None)
    turn = _Turn(
        request=Request(
            view=view,
            question=question,
            now=now,
            budget=0,
            background=load_background(view, question),
            speaker=None if person is None else conversation[person].get("name"),
            is_delegated=bool(asking) and person != asking[-1],
        ),
        session=session,
        messages=conversation,
        ids=ids,
        asked=asking[-1] if asking else len(conversation),
        limits=replace(
            limits,
            tools=tools,
            context_budget=engine.settings.context_budget,
            history_limit=engine.mechanisms.history_limit(question.mode),
            standing=engine.settings.instructions_enabled,
        ),
        is_new=tools == limits.tools and key not in (None, session.turn_key),
    )
    prompt, after, whole = view.read_all(lambda indexes: _write(turn, indexes, remember=advance))
    if advance and after and key not in (None, session.turn_key):
        save_session(view, after, key, question.mode, prompt.tokens, whole)
    return prompt


def window_alone(view: Reader, messages: object, name: str | None, limits: Limits) -> Prompt:
    """The recent turns that fit, for when the store can't be reached."""
    fitted = finish_turn(plan_turn(checked(messages), limits, (), owner=_owner(view, name, limits), is_new=False), {})
    assert isinstance(fitted, Fitted)
    return _prompt(fitted, _empty("", Mode.CONVERSATIONAL), limits.tools)


def _is_agents(message: Message) -> bool:
    return isinstance(metadata := message.get("metadata"), Mapping) and metadata.get("origin") == "agent"


def _question(view: Reader, turn: list[str], earlier_turns: list[str], session: Session, now: datetime) -> Question:
    def topic(needed: bool) -> Query | None:
        # The caller's history outranks the stored state, which may be that of a branch it has left.
        earlier = last_topic(earlier_turns, now, view.engine) if needed and session.working else None
        return earlier or topic_of(view, session, now)(needed)

    question = read_question(turn, now, view.engine, topic)
    return replace(question, idle=question.idle or not question.text)


def _owner(view: Reader, session: str | None, limits: Limits) -> Hashable:
    """The reserve stands for text that the caller adds. When it changes, so does the prompt that the model is sent."""
    return view.engine.path, view.space, session, limits.reserve


def _write(turn: _Turn, indexes: list[MemoryIndex], *, remember: bool) -> tuple[Prompt, Session | None, int]:
    """The prompt, the session after it, and the tokens of a prompt with the session's whole history."""
    request, own, name = turn.request, indexes[0], turn.session.name
    # Nothing that was forgotten may stay, even within a loop. A repeated first call must also see what is new.
    lasting = (
        turn.key,
        request.question.text,
        request.view.zone,
        request.view.where,
        [(index.token, index.erasures) for index in indexes],
    )
    fleeting = ([index.version for index in indexes], request.now.date(), [b.index.token for b in request.background])
    known, in_loop = _OPEN_TURNS.of(own, until_erasure=True).get(name), turn.asked < len(turn.messages) - 1
    recalled = dict(known[2]) if known and known[0] == lasting and (in_loop or known[1] == fleeting) else {}

    messages = dated(turn.messages, _times(turn, own), request.view.zone)
    ids = [
        i if _can_be_read(turn, own, message, i) else None for message, i in zip(turn.messages, turn.ids, strict=True)
    ]
    planned = plan_turn(messages, turn.limits, ids, owner=_owner(request.view, name, turn.limits), is_new=turn.is_new)
    texts, pinned = dict[Need, str](), set[Place]()
    while isinstance(fitted := finish_turn(planned, texts), Need):
        if (need := fitted).kind == "standing":
            texts[need], places = _instructions(turn, own, need)
            pinned |= places
            continue
        if need not in recalled:
            shown = sorted({*_rows(turn, own, need.shown.union(range(turn.asked, len(ids)))), *_answered(turn, own)})
            asked = replace(
                request, budget=need.limit, shown=shown, pinned=pinned, source=own.by_id.get(turn.key or "")
            )
            recalled[need] = read(asked, indexes, turn.session)
        texts[need] = recalled[need][0].text

    if remember and turn.key:
        contexts: _Recalled = {need: (context, None) for need, (context, _) in recalled.items()}
        _OPEN_TURNS.of(own, until_erasure=True)[name] = lasting, fleeting, contexts
    used = [each for each in recalled.values() if each[0].text == fitted.recalled]
    context, after = used[-1] if used else (_empty(request.question.text, request.question.mode), turn.session)
    fixed = (planned.kept[0] if planned.kept else planned.dropped()).fixed
    limits = turn.limits.budget, fixed - REPLY_TOKENS + turn.limits.reserve, len(turn.limits.tools or ())
    whole = fixed + _history_tokens(turn, own, messages, fitted)
    return _prompt(fitted, context, turn.limits.tools), after and replace(after, limits=limits), whole


def _history_tokens(turn: _Turn, own: MemoryIndex, messages: list[Message], fitted: Fitted) -> int:
    """Without the system messages. What is sent is counted as the prompt counts it, and the rest by its stored text."""
    sent = [i for i in fitted.origins if i is not None and messages[i]["role"] not in SYSTEM_ROLES]
    rest = np.array(list(set(own.timelines.get(turn.session.name, ())) - _rows(turn, own, sent)), np.int64)
    rest = rest[~np.isin(own.rows.role[rest], [own.codes.get(role, -1) for role in SYSTEM_ROLES])]
    unsent = int(own.rows.tokens[rest].sum()) + MESSAGE_TOKENS * len(rest)
    return unsent + sum(message_tokens(sendable(messages[i]), turn.limits.count) for i in sent)


def _can_be_read(turn: _Turn, own: MemoryIndex, message: Message, record_id: str | None) -> bool:
    """Whether a shortened message may name its record as the place where the rest is."""
    if (row := own.by_id.get(record_id or "")) is None:
        return turn.request.view.access == "full" and not holds_recalled(message)
    return not (
        own.rows.hidden[row] or holds_recalled(message) or (row in own.labels and metadata_of(own, row).get(UNSTORED))
    )


def _rows(turn: _Turn, own: MemoryIndex, numbers: Iterable[int]) -> set[int]:
    return {row for i in numbers if (row := own.by_id.get(turn.ids[i] or "")) is not None}


def _answered(turn: _Turn, own: MemoryIndex) -> list[int]:
    """What followed this question before. A reply that is being regenerated must not recall the old one."""
    timeline, row = own.timelines.get(turn.session.name, []), own.by_id.get(turn.key or "")
    return timeline[timeline.index(row) :] if row in timeline else []


def _times(turn: _Turn, own: MemoryIndex) -> list[float | None]:
    """When each message was said, in Unix seconds."""
    rows, request = [own.by_id.get(record or "") for record in turn.ids], turn.request
    stored = iter(own.rows.at[[row for row in rows if row is not None]].tolist())
    micros = [UNDATED if row is None else next(stored) for row in rows]
    if turn.asked == len(rows) - 1 and rows[-1] is None:  # A preview stores nothing.
        given = turn.messages[-1].get("at")
        micros[-1] = to_micros(request.now if given is None else instant(given, request.view.zone))
    return [None if at == UNDATED else at / 1e6 for at in micros]


def _instructions(turn: _Turn, own: MemoryIndex, need: Need) -> tuple[str, set[Place]]:
    """The standing instructions that the prompt doesn't show already, and their places."""
    view, engine = turn.request.view, turn.request.view.engine
    found = search(engine, own, None, 0, view.where)
    if not (entries := _standing.instructions(found, turn.request, _rows(turn, own, need.shown))):
        return "", set()
    limit = min(need.limit, int(engine.settings.instructions_share * turn.limits.budget))
    excerpts = Excerpts([found], view.zone)
    packer = Packer(limit, engine.count, STANDING_OPENING, caps=(limit, limit), scale=1.0)
    for entry in entries:
        _standing.pin(own, {entry.said.place: "profile" * (entry.kind != "rule")}, excerpts, packer, 0)
    pinned = [excerpt for excerpt in packer.excerpts() if isinstance(excerpt, RecordExcerpt)]
    excerpts.load(packer.excerpts())
    return packer.render()[0], {(excerpt.row, unit) for excerpt in pinned for unit in excerpt.chosen}


def _prompt(fitted: Fitted, context: Context, tools: Tools) -> Prompt:
    sent = tuple(tools or ())
    return Prompt(messages=fitted.messages, tokens=fitted.tokens, context=context, origins=fitted.origins, tools=sent)


def _empty(query: str, mode: Mode) -> Context:
    explanation = Explanation(
        query=query,
        mode=mode,
        confidence=0.0,
        follows_up=False,
        search="none",
        gate=None,
        budget=0,
        tokens=0,
        focus=(),
        candidates=(),
    )
    return Context(text="", tokens=0, items=(), mode=mode, _explain=lambda: explanation)
