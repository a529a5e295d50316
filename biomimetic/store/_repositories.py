"""Tell which Git repository a folder belongs to, without running Git."""

from __future__ import annotations

import os
from pathlib import Path

from biomem.text._hashes import hashed

SESSION_PREFIX = "claude-code:"
UNKNOWN_REPOSITORY = "unknown_repository"
OF_FORMAT_1 = {"standing": False, UNKNOWN_REPOSITORY: True}
"""The metadata that Claude Code's records of format 1 are given. They may be of any repository, so they set no rule."""


def repository_of(folder: Path) -> Path | None:
    """The top of its main working tree. A home folder that is a repository of dotfiles doesn't count."""
    folder, home = Path(os.path.realpath(folder)), Path(os.path.realpath(Path.home()))
    for top in (folder, *folder.parents):
        if home.is_relative_to(top):
            return None
        if os.access(mark := top / ".git", os.R_OK):
            return top if mark.is_dir() else _linked_from(mark)
    return None


def _linked_from(mark: Path) -> Path:
    """A worktree belongs to the repository that its file names. A submodule is one of its own."""
    own = Path(os.path.realpath(mark.parent / os.fsdecode(mark.read_bytes()).removeprefix("gitdir:").strip()))
    if own.parent.name != "worktrees":
        return mark.parent
    return common.parent if (common := own.parents[1]).name == ".git" else common


def scope_name(repository: Path) -> str:
    """Such as "shop-3fa9c1d2". The path tells two of one name apart."""
    name = "".join(filter(str.isprintable, repository.name))[:60].strip()
    return f"{name}-{hashed(os.path.normcase(repository))[:8]}"
