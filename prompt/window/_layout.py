"""Share out a prompt's room among the newest messages, instructions, recalled text and older turns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from biomem.prompt._forgeries import disarmed
from biomem.prompt._messages import MESSAGE_TOKENS, Message, content_text, message_tokens
from biomem.prompt.window._history import History, Kept
from biomem.prompt.window._joins import prefixed
from biomem.prompt.window._squeeze import Ids, files_as_text, least_tokens, squeeze
from biomem.prompt.window._steps import Step, costed, groups_from_end
from biomem.prompt.window._task import earlier_task
from biomem.text._tokens import Counter

_Source = Callable[[int, frozenset[int]], str]
_JOIN_TOKENS = 2
_RECALL_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class Layout:
    added: list[str]
    steps: list[Step]
    recalled: str
    tokens: int


@dataclass(frozen=True, slots=True)
class _Opening:
    """How the turn began. It depends on nothing after the newest user message, so it is the same all through a loop."""

    kept: Kept
    shown: frozenset[int]
    recalled: str
    is_final: bool = False
    """Recall has been asked twice, and isn't asked again."""


class Window:
    """Shares out `room`, the tokens that the system messages and the tools leave."""

    def __init__(self, messages: Sequence[Message], room: int, count: Counter, ids: Ids) -> None:
        self.room = room
        self._count = count
        self._ids = ids
        self._history = history = History(map(disarmed, groups_from_end(messages)), room, count, ids)
        # Steps are numbered from the end, so this is also how many follow the newest user message.
        self._asked = 0
        while (group := history.group(self._asked)) and group[1][0]["role"] != "user":
            self._asked += 1
        self._question = history.pin(self._asked)
        self._last = history.whole(0) if self._asked else None
        if self._last and self._least(self.required) > room:
            self._last = files_as_text(self._last, count)
        if self._question and self._least(self.required) > room:
            # A file that the newest question is about is never left out: that is a `BudgetError`.
            self._question = files_as_text(self._question, count, drop=False)

    @property
    def required(self) -> list[Step]:
        return [step for step in (self._question, self._last) if step]

    def task(self, messages: Sequence[Message]) -> Step | None:
        """An earlier message that started a long run, in a third of the room at most."""
        if (group := earlier_task(messages)) is None:
            return None
        task, share = costed(disarmed(group), self._count), self.room // 3
        if task.tokens > share and not self._history.everything(0, self.room - _tokens(self._question)):
            task = self._squeezed(files_as_text(task, self._count) if self._least([task]) > share else task, share)
        return task if task.tokens <= share else None

    def arrange(
        self, standing: _Source | None, recall: _Source, slack: int, context_budget: int, turns: int, tools: bool
    ) -> Layout:
        """The fullest layout that leaves `slack` tokens free, or else the smallest there is.

        `slack` has no say in what recall is first offered, which stays the same all through a loop.
        """
        limit = self.room - slack
        if self._least(self.required) > limit:
            return self._bare(limit)
        question = self._question
        if question and question.tokens > self.room:
            question = self._squeezed(question, self.room * 3 // 4)
        free = self.room - _tokens(question)
        rules = _Standing(standing, min(self.room // 4, free // 2), shown_in([question]), self._count)
        opening = None
        if question and context_budget > 0:
            opening = self._open(recall, question, free, rules.tokens, context_budget, turns, tools)
        if not (opening and opening.recalled) and (layout := self._unchanged(rules, limit)):
            return layout

        claim = self._claim()
        if question and question.tokens + claim > self.room:
            question = self._squeezed(self.required[0], min(self.room // 2, self.room - claim))
        if _tokens(question) + rules.tokens + claim > self.room and self._last:
            claim = self._least([self._last])
        if _tokens(question) + rules.tokens + claim > self.room:
            rules = _Standing(None, 0, frozenset(), self._count)
        recalled = ""
        if question and opening and opening.recalled:
            question, recalled = self._recalling(recall, opening, question, limit - rules.tokens, claim)
        layout = self._filled(question, rules, recalled, opening.kept if opening and recalled else None, turns, limit)
        return layout if layout.tokens <= limit else self._bare(limit)

    def _bare(self, limit: int) -> Layout:
        steps = squeeze(self.required, limit, self._count, self._ids)
        return Layout([], steps, "", sum(step.tokens for step in steps))

    def _unchanged(self, rules: _Standing, limit: int) -> Layout | None:
        everything = self._history.everything(0, self.room - _tokens(self._question))
        if everything is None:
            return None
        layout = self._layout(self._question, everything.steps, "", rules, "")
        return layout if layout.tokens <= limit else None

    def _open(
        self, recall: _Source, question: Step, free: int, reserved: int, context_budget: int, turns: int, tools: bool
    ) -> _Opening:
        """Divide the free room between history and recall, and recall."""
        history, first = self._history, self._asked + 1
        everything = history.everything(first, free)
        free -= reserved + _JOIN_TOKENS
        fair = max(0, min(context_budget, int(free * _RECALL_SHARE)))
        noted = history.uses_tools(first)
        recent = history.turns_tokens(first, turns, free)
        headroom = free // 3 if tools or noted else 0  # So that the first results don't push out what was shown.

        def ask(kept: Kept, limit: int) -> _Opening:
            shown = shown_in([question, *kept.steps])
            return _Opening(kept, shown, recall(limit, shown) if limit > 0 else "")

        if everything:
            # Nothing leaves until recall has found something that needs the room.
            opening = ask(everything, min(context_budget, max(fair, free - everything.tokens - headroom)))
            if not opening.recalled or everything.tokens + self._count(opening.recalled) <= free:
                return opening
            return replace(ask(history.select(first, free - fair, noted=noted, least=recent), fair), is_final=True)
        # Twice the recent turns, so that a block can leave and they still stay.
        room = min(free - fair, max(free - context_budget - headroom // 2, 2 * recent))
        kept = history.select(first, room, noted=noted, least=recent)
        return ask(kept, min(context_budget, max(fair, free - kept.tokens - headroom)))

    def _claim(self) -> int:
        """The room that this turn's steps get before anything else is considered. It only grows during a loop."""
        if self._last is None:
            return 0
        tokens = 0
        for number in range(self._asked):
            tokens += _tokens(self._history.whole(number))
            if tokens >= self.room // 3:
                break
        return max(min(tokens, self.room // 3), self._least([self._last]))

    def _recalling(self, recall: _Source, opening: _Opening, question: Step, room: int, claim: int) -> tuple[Step, str]:
        """The question with the recalled text before it, shrunk or left out only if this turn's steps need its room."""
        joined = self._joined(opening.recalled, question)
        if joined.tokens + claim <= room:
            return joined, opening.recalled
        if opening.is_final and joined.tokens + self._least(self.required[1:]) <= room:
            return joined, opening.recalled
        limit = min(room - question.tokens, self._count(opening.recalled)) // 2
        if limit > 0 and not opening.is_final and (smaller := recall(limit, opening.shown)):
            joined = self._joined(smaller, question)
            if joined.tokens + self._least(self.required[1:]) <= room:
                return joined, smaller
        return question, ""

    def _joined(self, recalled: str, question: Step) -> Step:
        message = prefixed(recalled, question.messages[0])
        return replace(question, messages=[message], tokens=message_tokens(message, self._count))

    def _filled(
        self, question: Step | None, rules: _Standing, recalled: str, opened: Kept | None, turns: int, limit: int
    ) -> Layout:
        """Give what is left to the last step, and then to the steps before it."""
        history, asked = self._history, self._asked
        room = limit - rules.tokens - _tokens(question)
        noted = history.uses_tools(1)
        last = self._last and self._last_within(self._last, room, noted)
        room -= _tokens(last)
        kept = history.extend(opened, asked, room) if opened else None
        if kept is None:
            # What recall was told is gone stays gone, or the prompt would say it twice.
            most = asked + len(opened.steps) if opened else None
            recent = history.turns_tokens(1, turns + bool(asked), room)
            kept = history.select(1, room, noted=noted, least=recent, in_turn=asked, most=most)
        return self._layout(question, [last, *kept.steps] if last else kept.steps, kept.notes, rules, recalled)

    def _last_within(self, last: Step, room: int, noted: bool) -> Step:
        """The last step, whole if it fits beside the notes. Once it must be cut, it leaves room for other steps too."""
        history = self._history
        if last.tokens <= room // 2 or history.everything(1, room - last.tokens):
            return last
        notes = history.notes(1, history.notes_room) if noted else ""
        if last.tokens + (MESSAGE_TOKENS + self._count(notes) if notes else 0) <= room:
            return last
        share = min(room // 2, max(history.notes_room, room // 3))
        others = history.everything(1, share)
        query = content_text(self._question.messages[0]["content"]) if self._question else ""
        return self._squeezed(last, room - (others.tokens if others else share), query)

    def _layout(self, question: Step | None, steps: list[Step], notes: str, rules: _Standing, recalled: str) -> Layout:
        """`steps` are newest first, and the question takes its place among them."""
        steps = [step for step in reversed(steps) if step is not self._history.pinned]
        if question:
            steps.insert(max(0, len(steps) - self._asked), question)
        added = [text for text in (rules.text(shown_in(steps)), notes) if text]
        tokens = sum(MESSAGE_TOKENS + self._count(text) for text in added) + sum([step.tokens for step in steps])
        return Layout(added, steps, recalled, tokens)

    def _squeezed(self, step: Step, room: int, query: str = "") -> Step:
        return squeeze([step], room, self._count, self._ids, query)[0]

    def _least(self, steps: list[Step]) -> int:
        return sum(least_tokens(step, self._count, self._ids) for step in steps)


class _Standing:
    """Standing instructions. Room is kept for all of them, since any that history shows may leave with it."""

    def __init__(self, source: _Source | None, room: int, shown: frozenset[int], count: Counter) -> None:
        self._source = source
        self._count = count
        self._limit = room - MESSAGE_TOKENS
        self._shown = shown
        self._all = source(self._limit, shown) if source and self._limit > 0 else ""
        self.tokens = MESSAGE_TOKENS + count(self._all) if self._all else 0

    def text(self, shown: frozenset[int]) -> str:
        if not self._source or not self._all or shown == self._shown:
            return self._all
        text = self._source(self._limit, shown)
        return text if MESSAGE_TOKENS + self._count(text) <= self.tokens else self._all


def _tokens(step: Step | None) -> int:
    return step.tokens if step else 0


def shown_in(steps: Iterable[Step | None]) -> frozenset[int]:
    return frozenset([i for step in steps if step for i in step.origins if i not in step.shortened])
