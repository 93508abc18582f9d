"""An SQLite file that is replaced whole, so that readers need no lock and it can lie in object storage."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from custodian_dagster.model.errors import NewerFormat
from custodian_dagster.storage.files import Location, StorageError, file_exists, read_file, write_file

FORMAT = 1


class Database:
    def __init__(self, path: Location, connection: sqlite3.Connection) -> None:
        self._path, self._connection = path, connection

    @classmethod
    def create(cls, path: Location, schema: str) -> "Database":
        """In a temporary file of SQLite's, until it is saved."""
        connection = sqlite3.connect("")
        connection.executescript(f"PRAGMA user_version = {FORMAT}; CREATE TABLE header (data); {schema}")
        return cls(path, connection)

    @classmethod
    def open(cls, path: Location, *, to_change: bool = False) -> "Database | None":
        """Of a local file that is only read, just the pages that a query needs are loaded."""
        if isinstance(path, Path) and not to_change and file_exists(path):
            try:
                connection = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
            except sqlite3.OperationalError as error:
                raise StorageError(f"{path} cannot be read: {error}. Check its permissions.") from None
        elif content := read_file(path):
            connection = sqlite3.connect(":memory:")
            connection.deserialize(content)
        else:
            return None
        database = cls(path, connection)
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

    def header(self, shape: Any) -> Any:
        return msgspec.json.decode(self.rows("SELECT data FROM header")[0][0], type=shape)

    def set_header(self, header: object) -> None:
        self.rows("DELETE FROM header")
        self.insert("header", [(msgspec.json.encode(header),)])

    def save(self) -> None:
        self._connection.commit()
        # `serialize` would hold two copies of it in memory.
        with TemporaryDirectory() as folder:
            with closing(sqlite3.connect(copy := Path(folder, "copy.db"))) as target:
                target.execute("PRAGMA synchronous = OFF")
                self._connection.backup(target)
            write_file(self._path, copy.read_bytes())

    def close(self) -> None:
        self._connection.close()
