"""An in-memory DuckDB with no files, network or extensions, and a deadline."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, Self

import duckdb

from custodian_dagster.metrics.counterexamples.results import CannotRun
from custodian_dagster.model.text import one_line, shorten

Row = tuple[str | None, ...]
Database = Mapping[str, tuple[Row, ...]]

_SETTINGS: dict[str, Any] = {
    "allow_community_extensions": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "256MB",
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,
}
# Enough for a daily spine over centuries, and a bound on what a generated series can put into our own memory.
_MOST_RESULT_ROWS = 200_000
_INTERRUPT_EVERY_SECONDS = 0.05


class OutOfTime(Exception):
    pass


class BadValues(Exception):
    """The query is sound but fails on these rows, as a cast or a scalar subquery can."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: str | None) -> str:
    return "NULL" if value is None else "'" + value.replace("'", "''") + "'"


class Sandbox:
    def __init__(self, seconds: float) -> None:
        self._connection = duckdb.connect(":memory:", config=_SETTINGS)
        # On a handful of rows, planning costs several times more than running an unplanned query.
        self._connection.execute("PRAGMA disable_optimizer; SET TimeZone = 'UTC'")
        self._connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        self._loaded: dict[str, tuple[Row, ...]] = {}
        self._filled: dict[str, str] = {}
        self._expired = False
        self._closed = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, args=(seconds,), daemon=True)

    def __enter__(self) -> Self:
        self._watchdog.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._closed.set()
        self._watchdog.join()
        self._connection.close()

    def _watch(self, seconds: float) -> None:
        # An interrupt that falls between two statements is lost, so it is repeated.
        while not self._closed.wait(_INTERRUPT_EVERY_SECONDS if self._expired else seconds):
            self._expired = True
            self._connection.interrupt()

    def create(self, table: str, columns: Mapping[str, str], filled: Iterable[str]) -> None:
        """Rows give values for the `filled` columns, and the rest are NULL."""
        self._filled[table] = ", ".join(map(quoted, filled))
        self.query(f"CREATE TABLE {table} ({', '.join(f'{quoted(name)} {kind}' for name, kind in columns.items())})")
        self._loaded[table] = ()

    def load(self, database: Database) -> None:
        for table, present in self._loaded.items():
            rows = database.get(table, ())
            if rows == present:
                continue
            self._loaded[table] = ()
            if present:
                self.query(f"DELETE FROM {table}")
            if rows:
                values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
                self.query(f"INSERT INTO {table} ({self._filled[table]}) VALUES {values}")
            self._loaded[table] = rows

    def query(self, sql: str) -> Sequence[tuple[Any, ...]]:
        if self._expired:
            raise OutOfTime
        try:
            rows = self._connection.execute(sql).fetchmany(_MOST_RESULT_ROWS + 1)
        except duckdb.Error as error:
            if self._expired:
                raise OutOfTime from error
            cause = shorten(one_line(str(error).partition("\n")[0]), 160).rstrip(".!")
            if isinstance(error, duckdb.DataError | duckdb.InvalidInputException | duckdb.OutOfMemoryException):
                raise BadValues(cause) from error
            raise CannotRun(f"DuckDB cannot run the SQL ({cause})") from error
        if len(rows) > _MOST_RESULT_ROWS:
            raise CannotRun(f"a definition returns over {_MOST_RESULT_ROWS:,} rows whatever its input")
        return rows
