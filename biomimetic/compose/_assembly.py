"""`assemble`: store what is new in a conversation, and write the whole prompt for its next model call."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from biomem import _checks
from biomem._conversation import Conversation, is_blank
from biomem._drafts import checked
from biomem._engine import View
from biomem._explanation import Explanation
from biomem._filters import Filter
from biomem._results import Context, Prompt
from biomem._settings import Settings
from biomem._time import instant, to_micros
from biomem._writing import commit
from biomem.attention import Mode
from biomem.compose import _standing
from biomem.compose._answering import LOOKED_BACK, topic_of
from biomem.compose._background import Background
from biomem.compose._context import Composition, Request
from biomem.compose._question import last_topic, read_question
from biomem.compose._search import search
from biomem.compose._session import Session
from biomem.compose._slots import Slots
from biomem.knowledge._beliefs import Place
from biomem.knowledge._engram_tools import likeliest
from biomem.knowledge._engram_turns import learn
from biomem.prompt._echoes import holds_recalled
from biomem.prompt._errors import BiomemError
from biomem.prompt._messages import MESSAGE_TOKENS, Message, content_text, speaker, tools_tokens
from biomem.prompt._packing import Packer
from biomem.prompt._transcript import STANDING_OPENING
from biomem.prompt._window import Fitted, check_sendable, fit
from biomem.prompt._window_pauses import dated
from biomem.prompt._window_thinking import fit_with_thinking
from biomem.recall._query import Query
from biomem.store._shelf import UNDATED, Shelf

Tools = Sequence[Mapping[str, Any]] | None
OnUnstorable = Callable[[BiomemError], None] | None
_OPEN_TURNS = 64


@dataclass(frozen=True, kw_only=True)
class Limits:
    budget: int
    tools: Tools
    reserve: int

    @classmethod
    def of(cls, settings: Settings, budget: int | None, tools: Tools, reserve: int) -> Limits:
        budget = settings.prompt_budget if budget is None else _checks.whole("budget", budget)
        tools_tokens(tools, len)  # A malformed schema is refused before anything is stored.
        return cls(budget=budget, tools=tools, reserve=_checks.whole("reserve", reserve))


def store(view: View, messages: object, session: str, on_unstorable: OnUnstorable = None) -> list[str | None]:
    """Store what the session hasn't seen of a conversation. Returns each message's record id, if it has one.

    With `on_unstorable`, a message that can't be stored is reported to it and passed over.
    """
    conversation = checked(messages)
    ids = commit(view, Conversation(conversation, session, view.zone, view.micros(), on_unstorable).plan).ids
    learn(view, conversation, ids, session)
    return ids


def assemble(
    view: View,
    messages: object,
    name: str,
    limits: Limits,
    *,
    advance: bool = True,
    now: datetime | None = None,
    on_unstorable: OnUnstorable = None,
) -> Prompt:
    now, conversation = now or view.now(), checked(messages)
    check_sendable(conversation)
    plan = Conversation(conversation, name, view.zone, to_micros(now), on_unstorable).plan
    ids = (commit(view, plan) if advance else view.read(plan)).ids
    if advance:
        learn(view, conversation, ids, name)
    asking = [i for i, message in enumerate(conversation) if speaker(message) == "user" and not is_blank(message)]
    # A forgotten message may be resent, and must not become the topic that the session stores.
    latest = [i for i in asking[: -LOOKED_BACK - 2 : -1] if ids[i] or i == asking[-1]]
    texts = [content_text(conversation[i]["content"]) for i in latest]
    session, mechanisms = Session(view, name), view.engine.mechanisms

    def topic(needed: bool) -> Query | None:
        # The caller's history outranks the stored state, which may be that of a branch it has left.
        earlier = last_topic(texts[1:], now, mechanisms) if needed and session.working else None
        return earlier or topic_of(view, session, now)(needed)

    question = read_question(texts[0] if texts else "", now, mechanisms, topic)
    question = replace(question, idle=question.idle or not question.text)
    offered = limits.tools
    limits = replace(limits, tools=likeliest(view, offered, conversation, ids))
    request = Request(view=view, question=question, now=now, background=Background(view, question))

    def work(shelves: list[Shelf]) -> tuple[Prompt, _Turn]:
        turn = _Turn(request, shelves, session, conversation, ids, asking[-1] if asking else len(conversation))
        return turn.prompt(limits, remember=advance, all_tools=limits.tools == offered), turn

    prompt, turn = view.read_all(work)
    if advance and turn.attended and turn.key and turn.key != session.turn_key:
        turn.attended.save(turn.key, question, prompt.tokens, turn.whole)
    return prompt


def window_alone(view: View, messages: object, name: str | None, limits: Limits) -> Prompt:
    """The recent turns that fit, for when the store can't be reached."""
    turns = view.engine.settings.conversational_history_limit
    fitted = _fit(view, checked(messages), name, limits, is_new=False, context_budget=0, history_limit=turns)
    return _prompt(fitted, _empty("", Mode.CONVERSATIONAL), limits.tools)


def _fit(view: View, messages: list[Message], name: str | None, limits: Limits, is_new: bool, **sources: Any) -> Fitted:
    count, tools, reserve = view.engine.count, limits.tools, limits.reserve
    window = partial(fit, budget=limits.budget, count=count, tools=tools, reserve=reserve, **sources)
    # The reserve stands for text that the caller adds. When it changes, so does the prompt that the model is sent.
    owner = (view.engine.path, view.space, name, reserve)
    return fit_with_thinking(messages, tools, window, owner=owner, is_new=is_new)


class _Turn:
    """One model call's recall. The calls of a tool loop share their first one's, so that the prompt's head stays."""

    def __init__(
        self,
        request: Request,
        shelves: list[Shelf],
        session: Session,
        messages: list[Message],
        ids: list[str | None],
        asked: int,
    ) -> None:
        self._request, self._shelves, self._session, self._messages = request, shelves, session, messages
        self._ids, self._asked, self._own = ids, asked, shelves[0]
        self.key = ids[asked] if asked < len(ids) else None
        self.attended: Session | None = None
        self.whole = 0
        self._pinned: set[Place] = set()
        self._written: dict[tuple[Any, ...], tuple[Context, Session | None]] = {}

    def _rows(self, indexes: Sequence[int] | frozenset[int]) -> list[int]:
        rows = (self._own.by_id.get(self._ids[i] or "") for i in indexes)
        return sorted(row for row in rows if row is not None)

    def prompt(self, limits: Limits, *, remember: bool, all_tools: bool) -> Prompt:
        view, question, own = self._request.view, self._request.question, self._own
        engine, self._budget = view.engine, limits.budget
        turns: OrderedDict[str, tuple[Any, Any, Any]] = own.derived.setdefault("turns", OrderedDict())
        # Nothing that was forgotten may stay, even within a loop. A repeated first call must also see what is new.
        lasting = (self.key, question.text, view.zone, [(s.token, s.erasures) for s in self._shelves])
        fleeting = ([s.version for s in self._shelves], self._request.now.date(), self._request.background.loaded)
        known = turns.get(self._session.name)
        if known and known[0] == lasting and (self._asked < len(self._messages) - 1 or known[1] == fleeting):
            self._written = dict(known[2])
        fitted = _fit(
            view,
            dated(self._messages, self._times(), view.zone),
            self._session.name,
            limits,
            is_new=all_tools and self.key is not None and self.key != self._session.turn_key,
            context_budget=engine.settings.context_budget,
            history_limit=engine.mechanisms.history_limit(question.mode),
            standing=self._standing if engine.settings.instructions_enabled else None,
            recall=self._recall,
            handle=lambda i: None if holds_recalled(self._messages[i]) else self._ids[i],
        )
        if remember and self.key:
            turns[self._session.name] = (lasting, fleeting, {k: (c, None) for k, (c, _) in self._written.items()})
            turns.move_to_end(self._session.name)
            if len(turns) > _OPEN_TURNS:
                turns.popitem(last=False)
        used = [written for written in self._written.values() if written[0].text == fitted.recalled]
        context, self.attended = used[-1] if used else (_empty(question.text, question.mode), self._session)
        timeline = own.timelines.get(self._session.name, [])
        self.whole = int(own["tokens"][timeline].sum()) + MESSAGE_TOKENS * len(timeline)
        return _prompt(fitted, context, limits.tools)

    def _times(self) -> list[float | None]:
        """When each message was said, in Unix seconds."""
        own, request = self._own, self._request
        rows = [own.by_id.get(record or "") for record in self._ids]
        stored = iter(own["at"][[row for row in rows if row is not None]].tolist())
        micros = [UNDATED if row is None else next(stored) for row in rows]
        if self._asked == len(rows) - 1 and rows[-1] is None:  # A preview stores nothing.
            given = self._messages[-1].get("at")
            micros[-1] = to_micros(request.now if given is None else instant(given, request.view.zone))
        return [None if at == UNDATED else at / 1e6 for at in micros]

    def _standing(self, limit: int, shown: frozenset[int]) -> str:
        view, own = self._request.view, self._own
        found = search(view.engine, own, None, 0, Filter())
        places = _standing.instructions(found, self._request.question.query, set(self._rows(shown)))
        if not places:
            return ""
        limit = min(limit, int(view.engine.settings.instructions_share * self._budget))
        slots = Slots([found], view.zone)
        packer = Packer(limit, view.engine.count, STANDING_OPENING, caps=(limit, limit), scale=1.0)
        pinned = _standing.pin(own, places, slots, packer, limit)
        slots.load(packer.slots())
        text, _, _ = packer.render()
        self._pinned |= {(slot.row, unit) for slot in pinned for unit in slot.chosen}
        return text

    def _answered(self) -> list[int]:
        """What followed this question before. A reply that is being regenerated must not recall the old one."""
        timeline, row = self._own.timelines.get(self._session.name, []), self._own.by_id.get(self.key or "")
        return timeline[timeline.index(row) :] if row in timeline else []

    def _recall(self, limit: int, shown: frozenset[int]) -> str:
        if (limit, shown) not in self._written:
            session = self._session.copy()
            rows = sorted({*self._rows(shown.union(range(self._asked, len(self._ids)))), *self._answered()})
            composition = Composition(self._request, self._shelves, limit, session, shown=rows, pinned=self._pinned)
            source = self._own.by_id.get(self.key or "")
            composition.attend(None if source is None else int(self._own["seq"][source]))
            self._written[limit, shown] = composition.context(), session
        return self._written[limit, shown][0].text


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
