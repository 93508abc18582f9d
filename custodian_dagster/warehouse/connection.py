"""A read-only connection to one warehouse."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from sqlglot import exp

from custodian_dagster.model.query_label import QUERY_LABEL
from custodian_dagster.model.record_types import own_members
from custodian_dagster.model.text import one_line, shorten
from custodian_dagster.settings.warehouses import WarehouseSettings
from custodian_dagster.warehouse.errors import OverBudget, QueryFailed, QueryTimedOut, WarehouseDown
from custodian_dagster.warehouse.tables import Column, ColumnKind, Table, column_kind

Row = tuple[Any, ...]
_QUOTES_A_VALUE = re.compile(
    r"conver(t|sion)|\bcast|invalid (input (syntax|value)|date|time)|incorrect|"
    r"out of range|overflow|parse|malformed|not recognized",
    re.IGNORECASE,
)
# BigQuery gives the value after a colon, with no quotes.
_ENDS_IN_A_VALUE = re.compile(r"\b((?:(?:bad|invalid) \w+ value|\w+ overflow|\w+ out of range): ).*", re.IGNORECASE)


class QueryWatch:
    """Told of each query on data. This one does nothing."""

    def around(self, query: exp.Query) -> AbstractContextManager[None]:
        return nullcontext()

    def finish(self) -> None:
        """Called before the connection is closed."""


class Warehouse(ABC):
    """Runs queries and nothing else. Not to be shared between threads."""

    def __init__(self, settings: WarehouseSettings) -> None:
        self.settings = settings
        self.dialect = settings.sql_dialect
        self.watch = QueryWatch()

    def run(self, query: exp.Query) -> list[Row]:
        """The rows of a labelled query, within the warehouse's timeout and byte budget."""
        if not isinstance(query, exp.Query):
            raise TypeError(f"A warehouse runs only queries, not {type(query).__name__}")
        sql = query.sql(dialect=self.dialect, comments=False)
        budget = self.settings.max_bytes
        if not self.settings.sees_all_rows:
            self._check_visible(query)
        with self.watch.around(query):
            if budget and (estimate := self._estimate_bytes(sql)) is not None and estimate > budget:
                raise OverBudget(f"the query would scan {_size(estimate)}, over the budget of {_size(budget)}")
            return self._fetch(sql)

    def metadata(self, sql: str) -> list[Row]:
        """The rows of a statement on the engine's own catalogue. One on data belongs in `run`, or it counts as use."""
        return self._fetch(sql)

    @abstractmethod
    def tables(self) -> list[Table]:
        """Every table and view, without its columns."""

    def describe(self, tables: Sequence[Table]) -> list[Table]:
        """The same tables with their columns. One that cannot be described, such as a broken view, has none."""
        columns: dict[tuple[str, str], list[Column]] = {}
        for schema, table, name, type_name in self._columns(tables) if tables else ():
            columns.setdefault((schema, table), []).append(self.column(name, type_name))
        return [replace(table, columns=tuple(columns.get((table.schema, table.name), ()))) for table in tables]

    def column(self, name: str, type_name: str, within: tuple[str, ...] = ()) -> Column:
        """A column of this type, with its fields if it is a record."""
        kind, path = column_kind(type_name, self.dialect), (*within, name)
        members = self._members(type_name) if kind is ColumnKind.OTHER else ()
        fields = tuple(self.column(*member, path) for member in members)
        return Column(".".join(path), type_name, kind, path if within else (), fields)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _columns(self, tables: Sequence[Table]) -> list[Row]:
        """Schema, table, column and type for at least these tables, in the order of their columns."""

    @abstractmethod
    def _execute(self, sql: str) -> list[Row]:
        """Raises `QueryFailed` or `WarehouseDown`, never the driver's own errors."""

    def _members(self, type_name: str) -> Sequence[tuple[str, str]]:
        return own_members(type_name)

    def _check_visible(self, query: exp.Query) -> None:  # noqa: B027
        """Raises `RowsHidden`, on an engine that can tell."""

    def _estimate_bytes(self, sql: str) -> int | None:
        return None

    def _fetch(self, sql: str) -> list[Row]:
        return self._execute(f"/* {QUERY_LABEL} */ {sql}")

    def _down(self, cause: object, fix: str = "Check its `url` and that it is running") -> WarehouseDown:
        return WarehouseDown(f"Cannot read {self.settings.label}: {self._cause(cause)}. {fix}.")

    def _failed(self, cause: object) -> QueryFailed:
        return QueryFailed(self._cause(cause))

    def _timed_out(self) -> QueryTimedOut:
        return QueryTimedOut(f"the query was stopped after {self.settings.timeout.total_seconds():g} s")

    def _cause(self, error: object) -> str:
        """The first line of a driver's message: later ones quote the SQL. A value from a row is cut off."""
        lines = str(error).strip().splitlines() or [type(error).__name__]
        line = lines[0]
        if _QUOTES_A_VALUE.search(line):
            line = re.sub(r"""(?<!\w)["'].*|(?<=value )-?\d.*""", "…", line)
        line = _ENDS_IN_A_VALUE.sub(r"\1…", line)
        return shorten(one_line(line), 300).rstrip(".")


def _size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f}".removesuffix(".0") + " TB"
