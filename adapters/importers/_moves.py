"""Tell which stored files are the old copies of those just imported, because their folder has moved."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath

from biomem.adapters.shared._core import Core
from biomem.admin.imports._report import Tally

# A disk that is unmounted from one of these takes its own folder with it.
_HOLDS_DISKS = re.compile(r"/(?:Volumes|mnt|net|(?:run/)?media(?:/[^/]+)?|run/user/\d+/gvfs)?")


def is_missing(path: str | PurePosixPath) -> bool:
    """A file that can't be looked at is not gone."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def moved_files(core: Core, root: PurePosixPath, tally: Tally) -> set[str]:
    """A folder has moved if it is missing, and at least half of its files are under `root` with the same text.

    Its other files have changed or been deleted since, unless it may be on a disk that is unmounted. Then they stay.
    """
    stored = {PurePosixPath(file): ids for file, ids in core.imported_files().items()}
    copies, missing = _copies(core, root, stored), cache(is_missing)
    twins: dict[PurePosixPath, set[PurePosixPath]] = defaultdict(set)
    for old, new in copies:
        twins[_what_moved(old, new, root, missing)].add(old)
    members = defaultdict(list)
    for file in stored if twins else ():
        for place in twins.keys() & {file, *file.parents}:
            members[place].append(file)
    going: set[PurePosixPath] = set()
    for place, same in twins.items():
        away = _may_be_unmounted(Path(place))
        # One file in common, such as a licence, doesn't show where the rest of its folder went.
        if 2 * len(same) < len(members[place]) or (place in same and (away or missing(place.parent))):
            continue
        going.update(same if away else members[place])
        if away:
            reason = f"kept from {place}, which may be unmounted. If it has moved, import an empty folder there"
            for file in set(members[place]) - same:
                tally.skip("file", reason, name=file.name)
    return set(map(str, going))


def _copies(
    core: Core, root: PurePosixPath, stored: dict[PurePosixPath, list[str]]
) -> list[tuple[PurePosixPath, PurePosixPath]]:
    """Each missing file with each file under `root` that has its name and its text."""

    def likeness(file: PurePosixPath) -> tuple[str, int]:
        return file.name, hash(frozenset(record.text for record in core.own_records([*stored[file]])))

    here = {file for file in stored if file.is_relative_to(root)}
    names = {file.name for file in here}
    lost = [file for file in stored if file.name in names and file not in here and is_missing(file)]
    wanted, alike = {file.name for file in lost}, defaultdict(list)
    for file in here:
        if file.name in wanted:
            alike[likeness(file)].append(file)
    return [(old, new) for old in lost for new in alike[likeness(old)]]


def _what_moved(
    old: PurePosixPath, new: PurePosixPath, root: PurePosixPath, missing: Callable[[PurePosixPath], bool]
) -> PurePosixPath:
    """The largest missing folder that `old` lay in as `new` lies in one under `root`, or else `old` itself."""
    while new != root and old.name == new.name and missing(old.parent):
        old, new = old.parent, new.parent
    return old


def _may_be_unmounted(place: Path) -> bool:
    """An unmounted disk leaves an empty folder, or none."""
    above = next((folder for folder in place.parents if not is_missing(folder.as_posix())), None)
    try:
        return above is None or bool(_HOLDS_DISKS.fullmatch(above.as_posix())) or not any(above.iterdir())
    except OSError:  # What can't be looked at may be anything.
        return True
