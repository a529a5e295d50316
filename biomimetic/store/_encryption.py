"""Encryption at rest. SQLCipher encrypts and authenticates each page of the ledger and of its log."""

from __future__ import annotations

import hashlib
import secrets
import sqlite3
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biomem._errors import SettingsError

if TYPE_CHECKING:
    from pydantic import SecretStr

HEADER_BYTES = 16
_PLAIN = b"SQLite format 3\0"
# An encrypted file starts with its salt. Ours start with this, which tells an encrypted ledger from a damaged one.
_MARK = b"bmE1"
_ROUNDS = 256_000


def driver(*, encrypted: bool) -> Any:
    """The DB-API module."""
    try:
        return import_module("sqlcipher3.dbapi2") if encrypted else sqlite3
    except ImportError as error:
        raise SettingsError(
            "Encryption needs the encryption extra. In biomem's folder, run: pip install '.[encryption]'"
        ) from error


def is_encrypted(header: bytes) -> bool:
    return header.startswith(_MARK)


def expect(key: SecretStr | None, header: bytes, folder: Path) -> None:
    """Refuse a key for a plain ledger, and no key for an encrypted one."""
    if key and header == _PLAIN:
        raise SettingsError(
            f"BIOMEM_ENCRYPTION_KEY is set, but the store in {folder} is not encrypted. "
            "Run `biomem rekey` to encrypt it with that key, or unset the key."
        )
    if not key and is_encrypted(header):
        raise SettingsError(f"The store in {folder} is encrypted. Set BIOMEM_ENCRYPTION_KEY to its key.")


@lru_cache(64)
def _stretched(key: SecretStr, salt: bytes) -> bytes:
    """What SQLCipher 4 derives from a passphrase, slowly on purpose. It would do so again for every connection."""
    return hashlib.pbkdf2_hmac("sha512", key.get_secret_value().encode(), salt, _ROUNDS, 32)


class Cipher:
    """What opens one file: the file that has this `header`, or else a new one. Without a key, it is plain SQLite."""

    def __init__(self, key: SecretStr | None, header: bytes | None = None) -> None:
        self.key, self.driver = key, driver(encrypted=bool(key))
        self.header = header or (_MARK + secrets.token_bytes(HEADER_BYTES - len(_MARK)) if key else _PLAIN)
        # Only hexadecimal digits reach SQL, whatever the key holds.
        self.literal = f"x'{_stretched(key, self.header).hex()}{self.header.hex()}'" if key else ""

    def unlock(self, connection: sqlite3.Connection) -> None:
        """Takes the driver's own connection, since SQLAlchemy can log its statements."""
        if self.key:
            connection.execute("PRAGMA cipher_log_level=NONE")  # It would print what our errors say.
            connection.execute(f'PRAGMA key="{self.literal}"')
            connection.execute("PRAGMA temp_store=MEMORY")  # Temporary files aren't encrypted.
