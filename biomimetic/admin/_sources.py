"""Facts and standing instructions with the sentences that began and ended them, for the inspector."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from biomem.knowledge._beliefs import Beliefs
from biomem.knowledge._masking import fact_words
from biomem.knowledge._statements import Place
from biomem.recall._lookups import sentence
from biomem.store._index import MemoryIndex
from biomem.store._view import View, records_of
from biomem.write._rereading import catch_up


@dataclass(frozen=True)
class Sentence:
    """`id`, `at` and `scope` are its record's."""

    id: str
    text: str
    at: datetime | None
    scope: str | None


@dataclass(frozen=True, kw_only=True)
class Value:
    """A `Fact` with its sources. `said` is its latest mention, and `records` counts those that mention it."""

    subject: str
    predicate: str
    object: str
    since: datetime | None
    until: datetime | None
    current: bool
    replaced: bool
    """Another value took its place. One that was only retracted has ended, but isn't replaced."""
    veracity: float
    confidence: float
    records: int
    said: Sentence
    ended_by: Sentence | None


@dataclass(frozen=True, kw_only=True)
class Standing:
    kind: str
    said: Sentence
    ended_by: Sentence | None


def sources(view: View) -> tuple[list[Value], list[Standing]]:
    """All values through time, and the instructions and preferences: those in force, and then the rules that ended."""

    def work(index: MemoryIndex) -> tuple[list[Value], list[Standing]]:
        beliefs = Beliefs.of(index)
        kinds = dict.fromkeys(beliefs.preferences, "preference") | dict.fromkeys(beliefs.rules, "instruction")
        standing = {said.place: kinds[said] for said in sorted(kinds, key=lambda said: said.when)}
        ended = {old: new for old, new in beliefs.ended_rules.items() if old not in standing}
        rows = list({row for row, _ in (*beliefs.places.values(), *standing, *ended, *ended.values())})
        records = dict(zip(rows, records_of(view, index, rows, whole=False), strict=True))

        def quoted(place: Place) -> Sentence:
            record = records[place[0]]
            return Sentence(record.id, sentence(index, place), record.at, record.scope)

        values, masked = [], fact_words(index)
        for key, mentions in beliefs.mentions.items():
            retractions = {mention.key for mention in mentions if mention.claim.ended}
            values += [
                Value(
                    subject=masked(mentions[0].subject, [mentions[0].key]),
                    predicate=key[1],
                    object=masked(span.object, span.keys),
                    since=view.local(span.since),
                    until=view.local(span.until),
                    current=span.current,
                    replaced=span.superseded_by is not None and span.superseded_by not in retractions,
                    veracity=span.veracity,
                    confidence=span.confidence,
                    records=len({beliefs.places[k][0] for k in span.keys}),
                    said=quoted(beliefs.places[([k for k in span.keys if k not in retractions] or span.keys)[-1]]),
                    ended_by=None if span.superseded_by is None else quoted(beliefs.places[span.superseded_by]),
                )
                for span in beliefs.resolved(key)
            ]
        rules = [Standing(kind=kind, said=quoted(place), ended_by=None) for place, kind in standing.items()]
        rules += [Standing(kind="instruction", said=quoted(old), ended_by=quoted(new)) for old, new in ended.items()]
        return values, rules

    catch_up(view, facts=True)
    return view.read_seen(work)
