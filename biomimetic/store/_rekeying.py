"""Write the ledger anew under another key, or none. It takes over in one rename, so a kill leaves one or the other."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from biomem._errors import StoreError
from biomem.store import _encryption, _ledger_file
from biomem.store._encryption import Cipher

WAIT_SECONDS = 5.0
"""For others to close the store. That is enough for a hook, and a server never will."""


def in_use(folder: Path) -> StoreError:
    return StoreError(
        f"The store in {folder} is open elsewhere, so its key wasn't changed. "
        "Stop the other processes that use it, close any other Memory of it, and try again."
    )


def remove_drafts(file: Path) -> None:
    """A killed conversion leaves its draft, which may be readable. Call it with the folder `held`."""
    file = file.resolve()
    for draft in file.parent.glob(f"{file.name}.rekey*"):
        draft.unlink(missing_ok=True)


def rewrite(ledger: Path, old: Cipher, new: Cipher, seconds: float, when_ready: Callable[[], None]) -> None:
    """Call it with the folder `held` alone. `when_ready` runs once the draft is whole, before it takes over."""
    file = ledger.resolve()  # Replacing a link would leave its target readable.
    draft, driver = file.with_name(f"{file.name}.rekey"), _encryption.driver(encrypted=True)
    if _ledger_file.is_open(file):
        raise in_use(ledger.parent)
    remove_drafts(file)
    try:
        draft.touch(mode=0o600)
        with closing(driver.connect(file, timeout=seconds, isolation_level=None)) as connection:
            old.unlock(connection)
            connection.execute("PRAGMA temp_store=MEMORY")
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")  # Even an idle connection elsewhere now makes it busy.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            connection.execute("ATTACH ? AS draft KEY ?", (os.fsencode(draft), new.literal))
            connection.execute("PRAGMA draft.journal_mode=OFF").fetchall()
            connection.execute("SELECT sqlcipher_export('draft')").fetchall()
        with closing(_ledger_file.connect(draft, new, seconds)) as connection:
            if (verdict := connection.execute("PRAGMA quick_check(1)").fetchall()[0][0]) != "ok":
                raise StoreError(f"The key wasn't changed, since the new ledger is unsound ({verdict}). Run check.")
            connection.execute("PRAGMA journal_mode=WAL").fetchall()
        shutil.copymode(file, draft)
        if (status := file.stat()).st_uid != draft.stat().st_uid or status.st_gid != draft.stat().st_gid:
            os.chown(draft, status.st_uid, status.st_gid)  # After sudo, the application must still open it.
        _ledger_file.sync(draft)
        if file.with_name(f"{file.name}-wal").exists():  # Another program has opened it since.
            raise in_use(ledger.parent)
        when_ready()
        for leftover in (Path(f"{file}-shm"), *ledger.parent.glob(f"{ledger.name}.*.new*")):
            leftover.unlink(missing_ok=True)
        _ledger_file.sync(ledger.parent)
        draft.replace(file)
        _ledger_file.sync(file.parent)
    except (driver.Error, new.driver.Error) as error:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise in_use(ledger.parent) from error
        raise StoreError(
            f"The key of the store in {ledger.parent} wasn't changed: {error}. "
            "Run check, and see that the disk has room for a second copy."
        ) from error
    finally:
        remove_drafts(file)
