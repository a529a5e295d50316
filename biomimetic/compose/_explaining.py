"""Turn the working of one read into an `Explanation`, when someone asks for it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from biomem._results import Candidate, Explanation, Item, Level
from biomem.compose._background_entries import BackgroundEntry
from biomem.compose._excerpts import section_of
from biomem.compose._request import Request
from biomem.compose._scoring import Scored
from biomem.compose._selection import Selection
from biomem.knowledge._masking import covered_text
from biomem.store._ledger import Ledger, Space
from biomem.text._credentials import marked

_PREVIEW_CHARS = 200
_DEPENDENCY = "another item needs it to be read rightly"
_PINNED = "the prompt has the rest among the standing instructions"


def explainer(request: Request, scored: Scored, selection: Selection) -> Callable[[], Explanation]:
    """Call this while holding the indexes' locks. The result needs none, and keeps no index alive."""
    question, budget, tokens, focus, wanted = (
        request.question,
        request.budget,
        selection.tokens,
        selection.focus,
        selection.wanted,
    )
    engine = request.view.engine
    ledger, count, masks = engine.ledger, engine.count, engine.settings.mask_credentials
    # An index that reloads numbers its rows anew, but leaves these as they were.
    sources = [(index.space, index.ids, index.rows.seq, ranking) for index, ranking in scored.ranked]
    own = {entry.excerpt for entry in selection.background}
    background = [(_of_entry(entry), selection.items.get(entry.excerpt)) for entry in selection.background]
    inside = {
        (e.index.space, e.row, e.first): (
            item,
            {e.first + unit for unit in e.chosen},
            _PINNED if e.is_pinned_otherwise else selection.added.get(e),
        )
        for e, item in selection.items.items()
        if e not in own
    }
    firsts = {i: (section_of(*scored.place(i)) or range(0)).start for i in scored.passages}
    scored = replace(scored, results=(), indexes=())

    def shown(candidate: Candidate, item: Item | None) -> Candidate:
        if item is None:
            return candidate
        return replace(candidate, text=item.text, score=item.score, level=item.level, tokens=count(item.text))

    def recalled() -> Iterator[Candidate]:
        rows = ((space, row) for space, _, _, ranking in sources for row in ranking.rows.tolist())
        places = [(space, row, firsts.get(i, 0)) for i, (space, row) in enumerate(rows)]
        cramped = {i for i, unit in wanted if places[i] not in inside or unit not in inside[places[i]][1]}
        numbers = iter(range(len(places)))
        for space, ids, seqs, ranking in sources:
            previews = _previews(ledger, space, seqs[ranking.rows].tolist(), masks)
            for (k, row), i in zip(enumerate(ranking.rows.tolist()), numbers, strict=False):
                signals = {name: round(float(values[i]), 4) for name, values in scored.signals.items()}
                signals |= {name: round(float(v[k]), 4) for name, v in ranking.signals.items() if name not in signals}
                item, chosen, reason = inside.get(places[i], (None, set[int](), None))
                item = None if i in scored.passages and chosen.isdisjoint(scored.passages[i]) else item
                if item is None and ranking.strength < 0 and not scored.bears[i]:
                    reason = "nothing stored bears on the question"
                reason = reason or _reason(scored, i, item.level if item else Level.DROPPED, focus, cramped)
                if shift := signals.get("feedback"):
                    reason = "; ".join(
                        filter(None, [reason, f"feedback called it {'useful' if shift > 0 else 'wrong'}"])
                    )
                text, score, group = previews.get(int(seqs[row]), ""), float(scored.score[i]), scored.groups.get(i)
                yield shown(
                    Candidate(id=ids[row], text=text, score=score, reason=reason, group=group, signals=signals), item
                )

    def explain() -> Explanation:
        candidates = list(recalled())
        known = {candidate.id for candidate in candidates}
        others = [
            shown(Candidate(id=item.record.id, text="", score=0, reason=reason or _DEPENDENCY), item)
            for item, _, reason in inside.values()
            if item.record.id not in known
        ]
        listed = [*(shown(*entry) for entry in background), *others, *sorted(candidates, key=lambda c: -c.score)]
        return Explanation(
            query=question.text,
            mode=question.mode,
            confidence=question.detection.confidence,
            follows_up=question.continues,
            search=", ".join(dict.fromkeys(ranking.path for *_, ranking in sources)) or "none",
            gate=scored.strength,
            budget=budget,
            tokens=tokens,
            focus=tuple(candidates[i].id for i in focus),
            candidates=tuple(sorted(listed, key=lambda candidate: candidate.level == Level.DROPPED)),
        )

    return explain


def _of_entry(entry: BackgroundEntry) -> Candidate:
    cramped = len(entry.excerpt.chosen) < len(entry.allowed)
    reason = "the budget had no room for more" if cramped else entry.reason or "the question asks for it" * entry.asked
    text, signals = entry.excerpt.text[:_PREVIEW_CHARS], {"habituation": entry.weight}
    return Candidate(id=entry.excerpt.content.id, text=text, score=entry.weight, reason=reason, signals=signals)


def _previews(ledger: Ledger, space: Space, seqs: list[int], masks: bool) -> dict[int, str]:
    """Read now, so that what has been forgotten since isn't shown."""
    rows = [] if ledger.closed else ledger.contents([ledger.revision(own)[0] for own in ledger.reach(space)], seqs)
    return {row.seq: marked(covered_text(row, masks))[:_PREVIEW_CHARS] for row in rows}


def _reason(scored: Scored, i: int, level: Level, focus: Collection[int], cramped: Collection[int]) -> str:
    cap = scored.caps[i]
    if cap == Level.DROPPED != level:
        return _DEPENDENCY
    if level == Level.FULL:
        return "in focus" if i in focus else ""
    if i in cramped or (cap == Level.FULL and level != Level.DROPPED):
        return "the budget had no room for it" if level == Level.DROPPED else "the budget had no room for more"
    if i in scored.reasons:
        return scored.reasons[i]
    if not scored.bears[i]:
        return "nothing ties it to the question"
    if level == Level.DROPPED != cap:
        return "it is only filler, or ranks below all that the budget could hold"
    above = {Level.DROPPED: "SUMMARY", Level.SUMMARY: "CHUNKS"}.get(cap, "FULL")
    return f"its score is under the {above} threshold"
