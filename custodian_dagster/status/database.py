"""An SQLite file that is replaced whole, so that readers need no lock and it can lie in object storage."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import msgspec

from custodian_dagster.model.errors import NewerFormat
from custodian_dagster.storage.files import Location, StorageError, fetch_file, file_exists, write_file
from custodian_dagster.storage.overlapping import store_each

FORMAT = 1
_ROWS_AT_ONCE = 2000


class Database:
    """Changes go to a temporary `copy`, until it is saved."""

    def __init__(self, path: Location, copy: IO[bytes] | None) -> None:
        self._path, self._copy = path, copy
        address = Path(copy.name).as_uri() if copy else f"{Path(str(path)).absolute().as_uri()}?immutable=1"
        try:
            self._connection = sqlite3.connect(address, uri=True, check_same_thread=False)
        except sqlite3.OperationalError as error:
            raise StorageError(f"{path} cannot be read: {error}. Check its permissions.") from None
        self.rows("PRAGMA journal_mode = OFF")
        self.rows("PRAGMA synchronous = OFF")

    @classmethod
    def create(cls, path: Location, schema: str) -> "Database":
        database = cls(path, NamedTemporaryFile())  # noqa: SIM115
        database._connection.executescript(f"PRAGMA user_version = {FORMAT}; CREATE TABLE header (data); {schema}")
        return database

    @classmethod
    def open(cls, path: Location, *, to_change: bool = False) -> "Database | None":
        """Of a local file that is only read, just the pages that a query needs are loaded."""
        copy = NamedTemporaryFile() if to_change or not isinstance(path, Path) else None  # noqa: SIM115
        if not (fetch_file(path, Path(copy.name)) if copy else file_exists(path)):
            return None
        database = cls(path, copy)
        if (version := database.rows("PRAGMA user_version")[0][0]) > FORMAT:
            raise NewerFormat(str(path), version, FORMAT)
        return database

    def rows(self, query: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise StorageError(f"{self._path} is damaged ({error}). Delete it: the next run rebuilds it.") from None

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._connection.executemany(
                f"INSERT OR REPLACE INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows
            )

    def load(self, statements: Sequence[str], rows: Iterable[object]) -> None:
        """Runs the statements on each part of the rows, which they get as a JSON array."""
        remaining = iter(rows)
        parts = iter(lambda: list(islice(remaining, _ROWS_AT_ONCE)), [])
        texts = (msgspec.json.encode(part).decode() for part in parts)
        store_each(texts, lambda text: [self.rows(statement, text) for statement in statements])

    @property
    def is_changed(self) -> bool:
        return bool(self._connection.total_changes)

    def header(self, shape: Any) -> Any:
        return msgspec.json.decode(self.rows("SELECT data FROM header")[0][0], type=shape)

    def set_header(self, header: object) -> None:
        self.rows("DELETE FROM header")
        self.insert("header", [(msgspec.json.encode(header),)])

    def save(self) -> None:
        assert self._copy
        self._connection.commit()
        write_file(self._path, Path(self._copy.name))

    def close(self) -> None:
        self._connection.close()
        if self._copy:
            self._copy.close()
