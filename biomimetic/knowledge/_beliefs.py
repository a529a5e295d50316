"""What one memory holds to be true and wanted, worked out from its records' claims and directives.

Nothing here is stored, so forgetting a record takes with it all that followed from it.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from dataclasses import replace
from itertools import groupby, islice

from biomem.knowledge._conflicts import VERACITY, Resolved, Source, Statement, Timeline, moment
from biomem.knowledge._revisions import Revisable
from biomem.reading._claims import Claim
from biomem.reading._instructions import LATEST, Directive, ends, restates
from biomem.reading._topics import telling
from biomem.store._index import UNDATED, MemoryIndex, PerIndex
from biomem.store._schema import Form

Place = tuple[int, int]
"""A row, and the number of a unit within it."""
Key = tuple[str, str]

# A new directive is compared with this many of the latest that share its topic, or any one of its terms.
_COMPARED = 40


def source_of(index: MemoryIndex, row: int) -> Source:
    """Whose word a record is. Only the user's own is "stated"."""
    role = index.strings[index.rows.role[row]]
    if role in ("tool", "function"):
        return "tool"
    default: Source = "stated" if role in ("user", "note") else "imported" if role == "document" else "inferred"
    origin = index.labels.get(row, {}).get("metadata", {}).get("origin")
    if origin == "agent":
        return "inferred"
    return next((source for source in VERACITY if source == origin and VERACITY[source] < VERACITY[default]), default)


class _Rules:
    """One speaker's directives in force. Give it directives in the order in which they were said."""

    def __init__(self) -> None:
        self.standing: dict[Place, Directive] = {}
        self.ended_by: dict[Place, Place] = {}
        self.restated: set[Place] = set()
        self._filed: dict[str, dict[Place, None]] = defaultdict(dict)

    def add(self, place: Place, directive: Directive) -> list[Place]:
        """Returns the directives that this one ends."""
        ended = self._ended(place[0], directive)
        for old in ended:
            earlier = self.standing.pop(old)
            for label in _labels(earlier):
                del self._filed[label][old]
            self.ended_by[old] = place
            if directive.kind != "withdrawal" and restates(directive, earlier):
                self.restated.add(old)
        if directive.kind != "withdrawal":
            self.standing[place] = directive
            for label in _labels(directive):
                self._filed[label][place] = None
        return ended

    def _ended(self, row: int, directive: Directive) -> list[Place]:
        if directive.topic == LATEST:
            return list(islice((old for old in reversed(self.standing) if old[0] != row), 1))
        if directive.topic.startswith("*"):
            near = set(self.standing)
        else:
            near = {old for label in _labels(directive) for old in islice(reversed(self._filed[label]), _COMPARED)}
        return [old for old in sorted(near) if old[0] != row and ends(directive, self.standing[old])]

    def successors(self) -> dict[Place, Place]:
        """Saying a rule again supersedes nothing, until that rule is itself changed or withdrawn."""
        last: dict[Place, Place] = {}
        changed = {}
        for old, new in reversed(self.ended_by.items()):
            last[old] = last.get(new, new)
            if old not in self.restated or new in changed:
                changed[old] = last[old]
        return changed


def _labels(directive: Directive) -> set[str]:
    return {f"topic {directive.topic}", *(telling(directive.terms) or directive.terms)} - {"topic "}


class Beliefs:
    """Get one from `Beliefs.of`, while holding the index's lock.

    Taking in a record costs the same however many came before. Whatever has to be worked out again, such as the
    timeline that an older record arrived in, waits until it is read.
    """

    def __init__(self, index: MemoryIndex) -> None:
        self._index: MemoryIndex = weakref.proxy(index)
        self._seen = 0
        self.places: list[Place] = []
        """Where each statement was made, by its key."""
        self.statements: dict[Key, list[Statement]] = defaultdict(list)
        self._timelines: dict[Key, Timeline] = {}
        self._newest: dict[Key, Statement] = {}
        self._revisable: dict[str, Revisable] = defaultdict(Revisable)
        self._unsettled: set[Key] = set()
        self._superseded: dict[Key, dict[Place, Place]] = {}
        self._directives: list[tuple[Place, Directive]] = []
        self._weighed = 0
        self._rules: dict[int, _Rules] = defaultdict(_Rules)
        self._standing: list[tuple[Place, Directive]] = []
        self._successors: dict[Place, Place] | None = None

    @classmethod
    def of(cls, index: MemoryIndex) -> Beliefs:
        beliefs = _BELIEFS.of(index, until_erasure=True)
        fresh = ((row, index.findings.get(row, ())) for row in range(beliefs._seen, index.size))
        # News corrects what was stored before it. An updated record has a later row, but keeps its place in `seq`.
        rows = [row for row, found in fresh if "claims" in found or "directives" in found]
        for row in sorted(rows, key=lambda row: int(index.rows.seq[row])):
            beliefs._take(row)
        beliefs._seen = index.size
        return beliefs

    @property
    def standing(self) -> list[tuple[Place, Directive]]:
        """The instructions and preferences in force, oldest first."""
        self._weigh_directives()
        return self._standing

    @property
    def successors(self) -> dict[Place, Place]:
        """Each superseded sentence, and the one that says what holds now."""
        self._weigh_directives()
        while self._unsettled:
            key = self._unsettled.pop()
            if settled := self._settle(key):
                self._superseded[key], self._successors = settled, None
            elif self._superseded.pop(key, None):
                self._successors = None
        if self._successors is None:
            parts = [*self._superseded.values(), *(rules.successors() for rules in self._rules.values())]
            self._successors = {old: new for part in parts for old, new in part.items()}
        return self._successors

    def resolved(self, key: Key) -> list[Resolved]:
        if key not in self.statements:
            return []
        if key not in self._timelines:
            self._timelines[key] = Timeline(self.statements[key])
        return self._timelines[key].resolved()

    def _take(self, row: int) -> None:
        index = self._index
        if not index.rows.live[row] or index.rows.form[row] == Form.DERIVED:
            return
        source = source_of(index, row)
        self._add_claims(row, source)
        if source == "stated":
            # An imported instruction was given to another assistant, and a preference holds anywhere.
            binding = index.labels.get(row, {}).get("metadata", {}).get("standing") is not False
            for unit, kind, topic, terms in index.findings[row].get("directives", ()):
                if binding or kind == "preference":
                    self._directives.append(((row, unit), Directive(unit, kind, topic, tuple(terms))))

    def _add_claims(self, row: int, source: Source) -> None:
        index = self._index
        speaker = index.strings[index.rows.name[row]] or "user"
        claims = [Claim(*fields) for fields in index.findings[row].get("claims", ())]
        if index.labels.get(row, {}).get("metadata", {}).get("origin") == "agent":
            claims = [claim for claim in claims if claim.subject and not claim.owned]  # Its "I" is not the user.
        at = self._said_at(row)
        claims += self._revisions(speaker, claims)
        for claim in sorted((claim for claim in claims if claim.predicate), key=lambda claim: claim.state == "current"):
            statement = Statement(
                key=len(self.places),
                subject=f"{speaker}'s {claim.subject}" if claim.owned else claim.subject or speaker,
                predicate=claim.predicate,
                object=claim.object,
                single=claim.single,
                state=claim.state,
                at=None if at == UNDATED else at,
                order=int(index.rows.seq[row]),
                source="inferred" if claim.inferred and source == "stated" else source,
            )
            self.places.append((row, claim.unit))
            self._add_statement((statement.subject.casefold(), claim.predicate), statement)
            if claim.owned or not claim.subject:
                self._revisable[speaker].add(statement, claim.subject)

    def _revisions(self, speaker: str, claims: list[Claim]) -> list[Claim]:
        """What the news among `claims` comes to: old values that end, and new ones under the same predicates."""
        settled = {(claim.subject, claim.predicate) for claim in claims if claim.single or claim.state != "current"}
        found = []
        for unit, news in groupby((claim for claim in claims if not claim.predicate), key=lambda claim: claim.unit):
            for old, value in self._revisable[speaker].revised(list(news)):
                owner = old.subject.removeprefix(speaker).removeprefix("'s ")
                if (owner, old.predicate) not in settled:
                    settled.add((owner, old.predicate))
                    ended = Claim(unit, owner, old.predicate, old.object, old.single, "ended", owned=bool(owner))
                    found += [ended, replace(ended, object=value, state="current")] if value else [ended]
        return found

    def _add_statement(self, key: Key, statement: Statement) -> None:
        self.statements[key].append(statement)
        if key in self._newest and moment(statement) < moment(self._newest[key]):
            self._timelines.pop(key, None)
        else:
            self._newest[key] = statement
        if timeline := self._timelines.get(key):
            upsets = timeline.upsets
            timeline.add(statement)
            if timeline.upsets == upsets:
                return
        if len(self.statements[key]) > 1:
            self._unsettled.add(key)

    def _settle(self, key: Key) -> dict[Place, Place]:
        if not any(statement.single or statement.state == "ended" for statement in self.statements[key]):
            return {}
        spans = self.resolved(key)
        current = {statement.key for statement in self.statements[key] if statement.state == "current"}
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

    def _when(self, entry: tuple[Place, Directive]) -> tuple[int, int, int]:
        row, unit = entry[0]
        return self._said_at(row), int(self._index.rows.seq[row]), unit

    def _said_at(self, row: int) -> int:
        """Nothing is said after it is stored. A wrong clock's date would otherwise beat every later correction."""
        return int(min((self._index.rows.at.item(row), self._index.rows.stored_at.item(row))))

    def _weigh_directives(self) -> None:
        done, directives = self._weighed, self._directives
        if done == len(directives):
            return
        directives[done:] = sorted(directives[done:], key=self._when)
        if done and self._when(directives[done]) < self._when(directives[done - 1]):
            directives.sort(key=self._when)  # An older one arrived late, so all are weighed again.
            done, self._rules, self._standing, self._successors = 0, defaultdict(_Rules), [], None
        ended: set[Place] = set()
        for place, directive in directives[done:]:
            ended.update(self._rules[int(self._index.rows.name[place[0]])].add(place, directive))
        self._standing += [entry for entry in directives[done:] if entry[1].kind != "withdrawal"]
        if ended:
            self._standing = [entry for entry in self._standing if entry[0] not in ended]
            self._successors = None
        self._weighed = len(directives)


_BELIEFS = PerIndex(Beliefs)
