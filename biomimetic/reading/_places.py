"""A small gazetteer: which names are places, and which lie inside which."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

from biomem.reading._english import words

_QUARTERS = frozenset(
    ("the", "north", "south", "east", "west", "northern", "southern", "eastern", "western", "central", "downtown")
)


@cache
def _gazetteer() -> tuple[dict[str, str], dict[str, str]]:
    """The usual name for each name, and the parent of each place."""
    usual: dict[str, str] = {}
    parents = {}
    for line in files(__package__).joinpath("_places.txt").read_text(encoding="utf-8").splitlines()[1:]:
        parent, _, children = line.partition(": ")
        usual.setdefault(parent, parent)
        for child in children.split(", "):
            names = child.split("/")
            usual |= dict.fromkeys(names, names[0])
            parents[names[0]] = parent
    return usual, parents


def known_place(name: str) -> str | None:
    """The usual name of a listed place. "The US" and "north London" are found too."""
    usual, tokens = _gazetteer()[0], words(name.replace(".", ""))
    while tokens and " ".join(tokens) not in usual and tokens[0] in _QUARTERS:
        del tokens[0]
    return usual.get(" ".join(tokens))


def surroundings(place: str) -> list[str]:
    """The listed places that hold `place`, smallest first."""
    parents, found = _gazetteer()[1], []
    while place := parents.get(place, ""):
        found.append(place)
    return found


def is_region(place: str) -> bool:
    """Whether a listed place is a continent, a country or a state, and so holds towns that are not listed."""
    around = surroundings(place)
    return len(around) <= 1 or around[0] in ("scandinavia", "united kingdom", "united states", "canada")
