"""What one memory holds to be true and wanted, worked out from what its records state.

Nothing here is stored, so forgetting a record takes with it all that followed from it.
"""

from __future__ import annotations

import re
from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import count, islice

import numpy as np

from biomem.knowledge._conflicts import Mention, Resolved, Timeline, moment
from biomem.knowledge._later import FIXED_MESSAGES, LIKELY_CHANGE, LaterWords
from biomem.knowledge._rules import MAYBE_WITHDRAWAL, SURE_RULE, SURE_WITHDRAWAL, Rules, is_rule
from biomem.knowledge._statements import (
    Follower,
    Place,
    Said,
    Statements,
    earlier_rows,
    metadata_of,
    said_at,
    same_speaker,
    source_of,
    terms_at,
)
from biomem.reading._claims import Claim
from biomem.reading._kinds import RULES
from biomem.store._index import UNDATED, MemoryIndex

__all__ = ["Beliefs", "Place"]
Key = tuple[str, str]
CORRECTS = "corrects"
"""In a note's metadata, the id of the record that it corrects. A prompt shows the two together."""
SURE_TASTE = 0.7
_SAME_MATTER, _SAME_NEED = 0.15, 0.42
_MOST_LATER, _COMPARED = 4, 128


class Beliefs(Follower):
    """The facts, rules and tastes in force, and what they replaced.

    Taking in a record costs the same however many came before. Whatever has to be worked out again, such as the
    timeline that an older record arrived in, waits until it is read.
    """

    def __init__(self, index: MemoryIndex, statements: Statements) -> None:
        super().__init__(index, statements)
        self._keys = count()
        self.places: dict[int, Place] = {}
        """Where each mention was made, by its key."""
        self.mentions: dict[Key, list[Mention]] = defaultdict(list)
        self._by_row: dict[int, list[Claim]] = {}
        self._keys_in: dict[int, set[Key]] = defaultdict(set)
        self._entangled: set[int] = set()
        """The records that bear on others, or whose reading depends on the messages before them."""
        self._timelines: dict[Key, Timeline] = {}
        self._newest: dict[Key, Mention] = {}
        self._unsettled: set[Key] = set()
        self._superseded: dict[Key, dict[Place, Place]] = {}
        self._edited: dict[Place, str] = {}
        self._corrections: dict[str, list[int]] = defaultdict(list)
        self._directives: list[Said] = []
        self._rules: Rules | None = None
        self._tastes: list[Said] = []
        self._successors: dict[Place, Place] | None = None
        self._by_old_row: dict[int, dict[int, Place]] = {}

    def _take(self, rows: list[int]) -> None:
        for row in rows:
            self._add_claims(row)
            if isinstance(corrected := metadata_of(self._index, row).get(CORRECTS), str):
                self._corrections[corrected].append(row)
                self._entangled.add(row)
            for said in self._statements.by_row.get(row, ()):
                self._add_said(said)

    def _drop(self, rows: list[int]) -> bool:
        index, gone = self._index, set(rows)
        for row in rows:
            for _ in range(FIXED_MESSAGES + 1):
                if row in self._entangled:
                    return False
                row = row if row < 0 else index.rows.after.item(row)
        self._tastes, self._successors = [said for said in self._tastes if said.row not in gone], None
        for key in set[Key]().union(*(self._keys_in.pop(row, ()) for row in rows)):
            mentions = self.mentions.pop(key)
            for table in (self._timelines, self._newest, self._superseded):
                table.pop(key, None)
            self._unsettled.discard(key)
            for mention in mentions:
                if self.places[mention.key][0] in gone:
                    del self.places[mention.key]
                else:
                    self._add_mention(key, mention)
        return True

    @property
    def rules(self) -> list[Said]:
        """The standing instructions in force, oldest first."""
        return self._weighed().standing

    @property
    def ended_rules(self) -> dict[Place, Place]:
        """Each standing instruction that was replaced or withdrawn, and the sentence that did it."""
        return self._weighed().ended_by

    @property
    def preferences(self) -> list[Said]:
        """The tastes and needs in force, in the order of their storing."""
        return [said for said in self._tastes if said.place not in self.successors]

    @property
    def successors(self) -> dict[Place, Place]:
        """Each sentence that is surely superseded, and the one that says what holds now."""
        while self._unsettled:
            key = self._unsettled.pop()
            if settled := self._settle(key):
                self._superseded[key], self._successors = settled, None
            elif self._superseded.pop(key, None):
                self._successors = None
        if self._successors is None:
            index = self._index
            notes = ((old, index.by_id.get(note, -1)) for old, note in self._edited.items())
            edited = {old: (row, 0) for old, row in notes if row >= 0 and index.rows.live[row]}
            direct = {old: new for part in (*self._superseded.values(), edited) for old, new in part.items()}
            for old, new in reversed(self._weighed().ended_by.items()):
                direct[old] = direct.get(new, new)
            self._successors, self._by_old_row = direct, {}
            for (row, unit), new in direct.items():
                self._by_old_row.setdefault(row, {})[unit] = new
        return self._successors

    @property
    def successors_by_row(self) -> dict[int, dict[int, Place]]:
        """The same, by row and then by unit."""
        return self._by_old_row if self.successors else {}

    def later_words(self, row: int, units: Iterable[int]) -> list[Place]:
        """All that a prompt must show with sentences: what surely or possibly changed them, and what changed those."""
        later = LaterWords.of(self._index)
        if row in self._statements.by_row or row in self._keys_in or later.is_fixed(row) or self._corrections:
            return [place for unit in units for place in self._later_words(later, (row, unit))]
        return []

    def _later_words(self, later: LaterWords, place: Place) -> list[Place]:
        doubts, found = self._weighed().doubts, [place]
        # A rule that is given again stands by itself, so nothing need follow its withdrawal.
        most = 1 if self._weighed().holds(place) else _MOST_LATER
        for each in found:
            if (successor := self.successors.get(each)) is not None:
                found += [successor] * (successor not in found)
            elif len(found) <= most:
                found += [new for new in dict.fromkeys([*later.on(each), *doubts(each)]) if new not in found]
        notes = [note for row, _ in found for note in self._corrections.get(self._index.ids[row], ())]
        return [*found[1:], *((note, unit) for note in notes for unit in range(self._index.rows.units[note]))]

    def replaced_by(self, places: Collection[Place]) -> set[Place]:
        """The older sentences that would seem to hold again without these.

        Links are made freely, since a wrong one costs a prompt only a line. Here it would cost a memory.
        """
        index, statements, given = self._index, self._statements, set(places)
        own = {said.place: said for row, _ in given for said in statements.by_row.get(row, ())}
        found = {old for old, new in self.successors.items() if new in given}
        found.update(LaterWords.of(index).fixed_by(given))
        going = [own[place] for place in given & own.keys()]
        older = [statements.numbered[n] for new in going for n in statements.nearest_before(new, _COMPARED)[0].tolist()]
        if any(new.chance("withdrawal") >= SURE_WITHDRAWAL for new in going):
            older += self._directives
        for said in older:
            later = (
                own[place] for place in self.later_words(said.row, said.place[1:]) if place in given and place in own
            )
            found.update(said.place for new in later if self._replaces(new, said))
        for record_id, notes in self._corrections.items():
            if (row := index.by_id.get(record_id)) is not None and any((note, 0) in given for note in notes):
                found.update((row, unit) for unit in range(index.rows.units[row]))
        return found - given

    def _replaces(self, new: Said, old: Said) -> bool:
        if new.speaker != old.speaker:
            return False
        if old in self._directives and new.chance("withdrawal") >= SURE_WITHDRAWAL:
            return True
        terms = terms_at(self._index, new.place), terms_at(self._index, old.place)
        half = (min(map(len, terms)) + 1) // 2
        is_change = (
            new.chance("change", "changed", "fix", "withdrawal") >= LIKELY_CHANGE or terms[0][:half] == terms[1][:half]
        )
        # A new illness is much like an old allergy, and must not take it along.
        cosine = np.vecdot(*self._statements.vectors_of([old, new]))
        return is_change and bool(cosine >= (_SAME_NEED if old.chance("need") > 0.5 else _SAME_MATTER))

    def resolved(self, key: Key) -> list[Resolved]:
        if key not in self.mentions:
            return []
        if key not in self._timelines:
            self._timelines[key] = Timeline(self.mentions[key])
        return self._timelines[key].resolved()

    def _weighed(self) -> Rules:
        if self._rules is None:
            self._rules = Rules(self._index, self._statements, self._directives)
        return self._rules

    def _add_said(self, said: Said) -> None:
        if isinstance(note := said.edits.get("replaced_by"), str):
            self._edited[said.place] = note
        if self._edited:
            self._successors = None
        may_be_rule, may_withdraw = said.chance(*RULES) >= SURE_RULE, said.chance("withdrawal") >= MAYBE_WITHDRAWAL
        if may_be_rule or may_withdraw or said.edits:
            self._entangled.add(said.row)
        if may_withdraw or (may_be_rule and is_rule(self._index, said)):
            if self._rules and (not self._directives or self._directives[-1].when < said.when):
                self._rules.add(self._index, said)
            else:
                self._rules = None  # An older one arrived late, so all are weighed again.
            insort(self._directives, said, key=lambda each: each.when)
            self._successors = None
        elif said.chance("taste", "need") >= SURE_TASTE and not said.edits.get("removed"):
            subjects = [c.subject for c in self._by_row.get(said.row, ()) if c.unit == said.statement.unit]
            if not subjects or not all(subjects):  # A sister's allergy is no preference of the user's.
                self._tastes.append(said)

    def _add_claims(self, row: int) -> None:
        index = self._index
        if not (claims := list(map(Claim._make, index.findings[row].get("facts", ())))):
            return
        if metadata_of(index, row).get("origin") == "agent":
            claims = [claim for claim in claims if claim.subject and not claim.owned]  # Its "I" is not the user.
        if not all(claim.predicate for claim in claims):
            self._entangled.add(row)
        speaker, at = index.strings[index.rows.name[row]] or "user", said_at(index, row)
        self._by_row[row] = [
            whole for claim in claims if (whole := claim if claim.predicate else self._fixed(row, claim))
        ]
        for claim in self._by_row[row]:
            mention = Mention(
                key=next(self._keys),
                subject=f"{speaker}'s {claim.subject}" if claim.owned else claim.subject or speaker,
                claim=claim,
                at=None if at == UNDATED else at,
                order=index.rows.seq.item(row),
                source=source_of(index, row),
            )
            self.places[mention.key], key = (row, claim.unit), (mention.subject.casefold(), claim.predicate)
            self._keys_in[row].add(key)
            self._add_mention(key, mention)

    def _fixed(self, row: int, fix: Claim) -> Claim | None:
        """The fact that "sorry, 4471" corrects, if the speaker's last message gave just one number."""
        own = (
            other
            for other in islice(earlier_rows(self._index, row), FIXED_MESSAGES)
            if same_speaker(self._index, row, other)
        )
        old = [claim for claim in self._by_row.get(next(own, -1), ()) if not claim.ended]
        if len(old) != 1 or not _shape(old[0].object) == _shape(fix.object) != "a":
            return None
        return old[0]._replace(unit=fix.unit, object=fix.object, single=True, news=True)

    def _add_mention(self, key: Key, mention: Mention) -> None:
        self.mentions[key].append(mention)
        if key in self._newest and moment(mention) < moment(self._newest[key]):
            self._timelines.pop(key, None)
        else:
            self._newest[key] = mention
        if timeline := self._timelines.get(key):
            upsets = timeline.upsets
            timeline.add(mention)
            if timeline.upsets == upsets:
                return
        if len(self.mentions[key]) > 1:
            self._unsettled.add(key)

    def _settle(self, key: Key) -> dict[Place, Place]:
        if not any(mention.claim.single or mention.claim.ended for mention in self.mentions[key]):
            return {}
        current = {mention.key for mention in self.mentions[key] if not mention.claim.ended}
        spans = self.resolved(key)
        after = {old: span.superseded_by for span in spans if span.superseded_by is not None for old in span.keys}
        settled = {}
        for old in sorted(current & after.keys()):
            path = [old]
            while (last := after.get(path[-1])) is not None and len(path) <= len(after):
                path.append(last)
            after.update(dict.fromkeys(path[:-1], path[-1]))  # So that no chain is walked twice.
            if self.places[old][0] != self.places[path[-1]][0]:
                settled[self.places[old]] = self.places[path[-1]]
        return settled


def _shape(value: str) -> str:
    """The values "4417" and "4471" have one shape, and "14 April" and "11:40" don't."""
    return re.sub(r"\d[\d,.]*", "0", re.sub(r"[^\W\d]+(?: [^\W\d]+)*", "a", value))
