"""The embedded catalogue's SQLite file: its tables, its format version and its connections."""

import os
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from msgspec import DecodeError

from custodian_dagster.catalog.protocol import CatalogError, CatalogUnreachable
from custodian_dagster.model.errors import NewerFormat

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"Cstd")
_LOCK_WAIT_SECONDS = 600

_TABLES = """
CREATE TABLE identity (id TEXT NOT NULL);
CREATE TABLE entities (id INTEGER PRIMARY KEY, type TEXT NOT NULL, urn TEXT NOT NULL UNIQUE);
CREATE INDEX entities_by_type ON entities (type, urn);
-- A timeseries aspect keeps a copy of its newest row here, with version 0 and the row's own time.
CREATE TABLE aspects (
    entity INTEGER NOT NULL, aspect TEXT NOT NULL, version INTEGER NOT NULL, modified_ms INTEGER NOT NULL,
    actor TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (entity, aspect)
);
CREATE TABLE series (
    entity INTEGER NOT NULL, aspect TEXT NOT NULL, time_ms INTEGER NOT NULL, identity BLOB NOT NULL,
    value BLOB NOT NULL, UNIQUE (entity, aspect, time_ms, identity)
);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY, urn TEXT NOT NULL, aspect TEXT, change_type TEXT NOT NULL, actor TEXT NOT NULL,
    time_ms INTEGER NOT NULL
);
"""


class Database:
    """Lends each transaction a connection of its own, so threads and processes need no further care."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: list[tuple[int, sqlite3.Connection]] = []
        self._lock = threading.Lock()
        with self.explained():
            path.parent.mkdir(parents=True, exist_ok=True)
        if self._is_blank():
            self._create()
        with self.transaction() as connection:
            self.identity: str = connection.execute("SELECT id FROM identity").fetchone()[0]

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        with self._connection() as connection:
            # A load writes all over the indexes, and a census reads each page once.
            connection.execute(f"PRAGMA cache_size = {-32000 if writing else -4000}")
            connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()

    def close(self) -> None:
        with self._lock:
            while connection := self._own_idle_connection():
                connection.close()

    def _own_idle_connection(self) -> sqlite3.Connection | None:
        # A connection inherited through fork belongs to the parent and must not be used or closed.
        return self._idle.pop()[1] if self._idle and self._idle[-1][0] == os.getpid() else None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self.explained():
            with self._lock:
                connection = self._own_idle_connection()
            if connection is None:
                connection = sqlite3.connect(
                    self.path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
                )
                connection.execute("PRAGMA synchronous = NORMAL")
                connection.execute("PRAGMA journal_size_limit = 67108864")
            try:
                yield connection
            finally:
                with self._lock:
                    self._idle.append((os.getpid(), connection))

    def _is_blank(self) -> bool:
        with self.transaction() as connection:
            (application,) = connection.execute("PRAGMA application_id").fetchone()
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            has_tables = connection.execute("SELECT 1 FROM sqlite_master").fetchone()
        if application != _APPLICATION_ID and has_tables:
            raise CatalogUnreachable(
                f"{self.path} is a SQLite database, but not a Custodian catalogue. Move it, or choose another path."
            )
        if version > FORMAT_VERSION:
            raise NewerFormat(f"The embedded catalogue {self.path}", version, FORMAT_VERSION)
        return not has_tables

    def _create(self) -> None:
        # SQLite does not wait for a rival when the journal mode changes.
        with self.explained(), FileLock(f"{self.path}.lock"):
            if not self._is_blank():
                return
            with self._connection() as connection:
                connection.execute("PRAGMA page_size = 16384")
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(
                    f"BEGIN IMMEDIATE; {_TABLES} INSERT INTO identity VALUES ('{uuid.uuid4().hex[:12]}');"
                    f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, DecodeError, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT) or isinstance(error, DecodeError):
                raise CatalogUnreachable(
                    f"The embedded catalogue {self.path} is damaged or is not a catalogue ({error}). "
                    "Move it aside, then load your exports again with `custodian catalog load`."
                ) from error
            if code == sqlite3.SQLITE_BUSY:
                raise CatalogError(
                    f"Another process has kept the embedded catalogue {self.path} locked for "
                    f"{_LOCK_WAIT_SECONDS // 60} minutes. Let it finish, then try again."
                ) from error
            raise CatalogUnreachable(
                f"Cannot use the embedded catalogue {self.path}: {error}. "
                "Check that its folder can be written to and that the disk has room."
            ) from error
