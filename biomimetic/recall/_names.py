"""What a question or a record can name: speakers, titles, trigger phrases and the facts' predicates."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from biomem.knowledge._beliefs import Place
from biomem.reading._claims import asking_terms
from biomem.store._arrays import Growing
from biomem.store._index import MemoryIndex
from biomem.store._per_index import PerIndex
from biomem.text._terms import key_of, terms_of

_QUALIFIER = re.compile(r"\s*\([^()]*\)$")


class Names:
    """Get one from `Names.of`, while holding the index's lock. Its rows may no longer be live."""

    def __init__(self) -> None:
        self._seen = 0
        self.speakers: dict[int, frozenset[int]] = {}
        """The terms of each speaker's name, by its code."""
        self.keys: dict[int, list[int]] = defaultdict(list)
        """The rows that a wiki-link can point to."""
        self.triggers: list[tuple[re.Pattern[str], int]] = []
        self.facts: dict[int, list[Place]] = defaultdict(list)
        """The sentences that state a fact, by each term that asks for it."""
        self.about_speaker: set[Place] = set()
        """Those of them whose subject is the one who speaks."""
        self.periods = Growing(np.int64)
        """The dates that messages spoke of: a start, an end and a row for each."""
        self._titles: dict[int, dict[tuple[int, ...], list[int]]] = {}

    @classmethod
    def of(cls, index: MemoryIndex) -> Names:
        names = _NAMES.of(index)
        if names._seen < index.size:
            for code in set(index.rows.name[names._seen :].tolist()) - names.speakers.keys() - {0}:
                names.speakers[code] = frozenset(terms_of(index.strings[code] or ""))
            for row in range(names._seen, index.size):
                if row in index.labels or row in index.findings:
                    names._add(index, row)
            names._seen = index.size
        return names

    def _add(self, index: MemoryIndex, row: int) -> None:
        labels, findings = index.labels.get(row, {}), index.findings.get(row, {})
        if title := labels.get("title"):
            self.keys[key_of(title)].append(row)
            if terms := tuple(terms_of(_QUALIFIER.sub("", title))):
                self._titles.setdefault(terms[0], {}).setdefault(terms, []).append(row)
        if source := labels.get("source"):
            self.keys[key_of(re.split(r"[/\\]", source)[-1].rsplit(".", 1)[0])].append(row)
        for phrase in labels.get("triggers", ()):
            edges = (r"(?<![a-z0-9])", r"(?![a-z0-9])")
            self.triggers.append((re.compile(re.escape(phrase).join(edges), re.IGNORECASE), row))
        for unit, subject, _, predicate, *_ in findings.get("facts", ()):
            if predicate and not subject:
                self.about_speaker.add((row, unit))
            for term in asking_terms(predicate):
                self.facts[term].append((row, unit))
        for start, end in findings.get("periods", ()):
            self.periods.extend(np.array((start, end, row)))

    @property
    def has_titles(self) -> bool:
        return bool(self._titles)

    def titled(self, sequence: Sequence[int]) -> list[tuple[tuple[int, ...], list[int]]]:
        """The titles that occur in a run of terms, each with its rows. One inside a longer one doesn't count."""
        found, covered = {}, 0
        for i, term in enumerate(sequence):
            if term in self._titles:
                here = [title for title in self._titles[term] if tuple(sequence[i : i + len(title)]) == title]
                if here and i + len(longest := max(here, key=len)) > covered:
                    found[longest], covered = self._titles[term][longest], i + len(longest)
        return list(found.items())


_NAMES = PerIndex(lambda _: Names())
