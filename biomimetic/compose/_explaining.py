"""Turn the working of one context into an `Explanation`, when someone asks for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from biomem._engine import View
from biomem._explanation import Candidate, Explanation
from biomem._results import Item
from biomem.compose._background import Entry
from biomem.compose._question import Question
from biomem.compose._selection import Selection
from biomem.compose._slots import RecordSlot
from biomem.prompt._levels import Level
from biomem.store._shelf import Shelf

_PREVIEW_CHARS = 200
_COMPANY = "another item needs it to be read rightly"
_PINNED = "the prompt has the rest among the standing instructions"


class Outcome:
    """Keeps what an explanation needs. Make it while holding the shelves' locks."""

    def __init__(
        self,
        view: View,
        question: Question,
        selection: Selection,
        entries: Sequence[Entry],
        added: Mapping[RecordSlot, str],
        items: Mapping[RecordSlot, Item],
        budget: int,
        tokens: int,
    ) -> None:
        self._view, self._question, self._selection = view, question, selection
        self._entries, self._added, self._items, self._budget, self._tokens = entries, added, items, budget, tokens
        # A shelf that reloads numbers its rows anew, but leaves these as they were.
        self._ids = {shelf: (shelf.ids, shelf["seq"]) for shelf, _ in selection.candidates.ranked}

    def explain(self) -> Explanation:
        question, candidates = self._question, self._selection.candidates
        recalled = list(self._recalled())
        known = {candidate.id for candidate in recalled} | {entry.slot.content.id for entry in self._entries}
        others = [
            self._shown(item, self._added.get(slot, _COMPANY), {})
            for slot, item in self._items.items()
            if item.record.id not in known
        ]
        listed = [*map(self._background, self._entries), *others, *sorted(recalled, key=lambda c: -c.score)]
        return Explanation(
            query=question.text,
            mode=question.mode,
            confidence=question.detection.confidence,
            follows_up=question.continues,
            search=", ".join(dict.fromkeys(ranking.path for _, ranking in candidates.ranked)) or "none",
            gate=candidates.strength if candidates.ranked else None,
            budget=self._budget,
            tokens=self._tokens,
            focus=tuple(self._ids[candidates.shelves[i]][0][candidates.rows[i]] for i in self._selection.focus),
            candidates=tuple(sorted(listed, key=lambda candidate: candidate.level == Level.DROPPED)),
        )

    def _shown(self, item: Item, reason: str, signals: dict[str, float], group: str | None = None) -> Candidate:
        tokens = self._view.engine.count(item.text)
        return Candidate(
            id=item.record.id,
            text=item.text,
            score=item.score,
            level=item.level,
            tokens=tokens,
            reason=reason,
            group=group,
            signals=signals,
        )

    def _background(self, entry: Entry) -> Candidate:
        item, signals = self._items.get(entry.slot), {"habituation": entry.weight}
        tight = len(entry.slot.chosen) < len(entry.allowed)
        reason = (
            "the budget had no room for more" if tight else entry.reason or "the question asks for it" * entry.asked
        )
        if item:
            return self._shown(item, reason, signals)
        text = entry.slot.text[:_PREVIEW_CHARS]
        return Candidate(id=entry.slot.content.id, text=text, score=entry.weight, reason=reason, signals=signals)

    def _recalled(self) -> Iterator[Candidate]:
        selection, candidates, i = self._selection, self._selection.candidates, 0
        inside = {(slot.shelf, slot.row): (slot, item) for slot, item in self._items.items()}
        for shelf, ranking in candidates.ranked:
            ids, seqs = self._ids[shelf]
            previews = self._previews(shelf, seqs[ranking.rows].tolist())
            for k, row in enumerate(ranking.rows.tolist()):
                signals = {name: round(float(values[i]), 4) for name, values in candidates.signals.items()}
                signals |= {name: round(float(v[k]), 4) for name, v in ranking.signals.items() if name not in signals}
                group = selection.groups[i].topic if i in selection.groups else None
                slot, item = inside.get((shelf, row), (None, None))
                if slot and item:
                    rest_pinned = slot.elsewhere and len(slot.chosen) + len(slot.elsewhere) == len(slot.spans)
                    reason = _PINNED if rest_pinned else self._added.get(slot) or self._reason(i, item.level)
                    yield self._shown(item, reason, signals, group)
                else:
                    gate = "nothing stored bears on the question" if ranking.strength < 0 else ""
                    yield Candidate(
                        id=ids[row],
                        text=previews.get(int(seqs[row]), ""),
                        score=float(candidates.score[i]),
                        reason=gate or self._reason(i, Level.DROPPED),
                        group=group,
                        signals=signals,
                    )
                i += 1

    def _previews(self, shelf: Shelf, seqs: list[int]) -> dict[int, str]:
        """Read now, so that what has been forgotten since isn't shown."""
        ledger = self._view.engine.ledger
        rows = [] if ledger.closed else ledger.contents(ledger.revision(shelf.space)[0], seqs)
        return {row.seq: row.text[:_PREVIEW_CHARS] for row in rows}

    def _reason(self, i: int, level: Level) -> str:
        candidates = self._selection.candidates
        cap = candidates.caps[i]
        if cap == Level.DROPPED != level:
            return _COMPANY
        if level == Level.FULL:
            return "in focus" if i in self._selection.focus else ""
        if i in self._tight or (cap == Level.FULL and level != Level.DROPPED):
            return "the budget had no room for it" if level == Level.DROPPED else "the budget had no room for more"
        if i in candidates.reasons:
            return candidates.reasons[i]
        if not candidates.bears[i]:
            return "nothing ties it to the question"
        if level == Level.DROPPED != cap:
            return "it is only filler, or ranks below all that the budget could hold"
        above = {Level.DROPPED: "SUMMARY", Level.SUMMARY: "CHUNKS"}.get(cap, "FULL")
        return f"its score is under the {above} threshold"

    @cached_property
    def _tight(self) -> set[int]:
        return self._selection.short_of_room()
