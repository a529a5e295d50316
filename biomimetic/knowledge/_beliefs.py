"""What one memory holds to be true and wanted, worked out from its records' claims and directives.

Nothing here is stored, so forgetting a record takes with it all that followed from it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from biomem.knowledge._claims import Claim
from biomem.knowledge._conflicts import VERACITY, Resolved, Source, Statement, resolve
from biomem.knowledge._instructions import Directive, ends
from biomem.store._schema import Form
from biomem.store._shelf import UNDATED, Shelf

Place = tuple[int, int]
"""A row, and the number of a unit within it."""
Key = tuple[str, str]

# A new directive is compared with this many of the latest, so that loading stays linear.
_COMPARED = 400


def source_of(shelf: Shelf, row: int) -> Source:
    """Whose word a record is. Only the user's own is "stated"."""
    role = shelf.strings[shelf["role"][row]]
    if role in ("tool", "function"):
        return "tool"
    default: Source = "stated" if role in ("user", "note") else "imported" if role == "document" else "inferred"
    origin = shelf.labels.get(row, {}).get("metadata", {}).get("origin")
    if origin == "agent":
        return "inferred"
    return next((source for source in VERACITY if source == origin and VERACITY[source] < VERACITY[default]), default)


class Beliefs:
    """Get one from `Beliefs.of`, while holding the shelf's lock."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._erasures, self._seen = shelf.erasures, 0
        self.places: list[Place] = []
        """Where each statement was made, by its key."""
        self.statements: dict[Key, list[Statement]] = defaultdict(list)
        self._contested: set[Key] = set()
        self._superseded: dict[Key, dict[Place, Place]] = {}
        self._directives: list[tuple[Place, Directive]] = []
        self._withdrawn: dict[Place, Place] = {}
        self._latest = (UNDATED, 0)
        self.standing: list[tuple[Place, Directive]] = []
        """The instructions and preferences in force, oldest first."""
        self.successors: dict[Place, Place] = {}
        """Each superseded sentence, and the one that says what holds now."""

    @classmethod
    def of(cls, shelf: Shelf) -> Beliefs:
        beliefs: Beliefs | None = shelf.derived.get("beliefs")
        if beliefs is None or beliefs._erasures != shelf.erasures:
            beliefs = shelf.derived["beliefs"] = cls(shelf)
        if beliefs._seen < shelf.size:
            beliefs._catch_up()
        return beliefs

    def _catch_up(self) -> None:
        shelf, touched, directives = self._shelf, set(), []
        for row in range(self._seen, shelf.size):
            found = shelf.findings.get(row, ())
            if ("claims" in found or "directives" in found) and shelf["live"][row] and shelf["form"][row] != Form.DERIVED:
                touched.update(self._add_claims(row))
                if source_of(shelf, row) == "stated":
                    read = (Directive(u, k, t, tuple(w), *more) for u, k, t, w, *more in shelf.findings[row].get("directives", ()))
                    directives += [((row, directive.unit), directive) for directive in read]
        self._seen = shelf.size
        for key in touched & self._contested:
            self._superseded[key] = self._settle(key)
        if directives:
            self._add_directives(directives)
        if directives or touched & self._contested:
            self.successors = {old: new for settled in self._superseded.values() for old, new in settled.items()}
            for old, new in self._withdrawn.items():
                while new in self._withdrawn:
                    new = self._withdrawn[new]
                self.successors[old] = new

    def _add_claims(self, row: int) -> Iterator[Key]:
        shelf, source = self._shelf, source_of(self._shelf, row)
        speaker = shelf.strings[shelf["name"][row]] or "user"
        relayed = shelf.labels.get(row, {}).get("metadata", {}).get("origin") == "agent"
        at = int(shelf["at"][row])
        for claim in (Claim(*fields) for fields in shelf.findings[row].get("claims", ())):
            if relayed and (claim.owned or not claim.subject):
                continue  # A parent agent's "I" is not the user.
            subject = f"{speaker}'s {claim.subject}" if claim.owned else claim.subject or speaker
            key = (subject.casefold(), claim.predicate)
            self.statements[key].append(
                Statement(
                    key=len(self.places),
                    subject=subject,
                    predicate=claim.predicate,
                    object=claim.object,
                    single=claim.single,
                    state=claim.state,
                    at=None if at == UNDATED else at,
                    order=int(shelf["seq"][row]),
                    source="inferred" if claim.inferred and source == "stated" else source,
                )
            )
            self.places.append((row, claim.unit))
            if claim.single or claim.state == "ended":
                self._contested.add(key)
            yield key

    def resolved(self, key: Key) -> list[Resolved]:
        return resolve(self.statements[key])

    def _settle(self, key: Key) -> dict[Place, Place]:
        spans = self.resolved(key)
        span_of = {statement: span for span in spans for statement in span.keys}
        current = {statement.key for statement in self.statements[key] if statement.state == "current"}
        settled = {}
        for span in spans:
            if (last := span.superseded_by) is None:
                continue
            for _ in spans:
                if last not in span_of or (later := span_of[last].superseded_by) is None:
                    break
                last = later
            new = self.places[last]
            settled |= {self.places[old]: new for old in span.keys if old in current and self.places[old][0] != new[0]}
        return settled

    def _add_directives(self, fresh: list[tuple[Place, Directive]]) -> None:
        def moment(entry: tuple[Place, Directive]) -> tuple[int, int]:
            return int(self._shelf["at"][entry[0][0]]), int(self._shelf["seq"][entry[0][0]])

        self._directives += fresh
        if min(map(moment, fresh)) < self._latest:  # An older one arrived late, so all are weighed again.
            fresh, self.standing, self._withdrawn = self._directives, [], {}
        speakers = self._shelf["name"]
        for place, directive in sorted(fresh, key=moment):
            self._latest = max(self._latest, moment((place, directive)))
            for entry in self.standing[-_COMPARED:]:
                (row, _), earlier = entry
                if row != place[0] and speakers[row] == speakers[place[0]] and ends(directive, earlier):
                    self.standing.remove(entry)
                    if directive.kind == "withdrawal" or set(directive.terms) != set(earlier.terms):
                        self._withdrawn[entry[0]] = place
            if directive.kind != "withdrawal":
                self.standing.append((place, directive))
