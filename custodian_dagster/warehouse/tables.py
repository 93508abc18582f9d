"""Tables and columns as a warehouse lists them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from sqlglot import exp


class ColumnKind(StrEnum):
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    DATE = "date"
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    TEXT = "text"
    BOOLEAN = "boolean"
    OTHER = "other"

    @property
    def is_number(self) -> bool:
        return self in (ColumnKind.INTEGER, ColumnKind.DECIMAL, ColumnKind.FLOAT)

    @property
    def is_time(self) -> bool:
        return self in (ColumnKind.TIMESTAMP, ColumnKind.TIMESTAMPTZ, ColumnKind.DATE)


_KINDS = (
    (ColumnKind.TIMESTAMPTZ, r"timestamp_?l?tz|timestamp with (local )?time zone"),
    (ColumnKind.TIMESTAMP, r"timestamp(_(ntz|s|ms|ns))?( without time zone)?|(small)?datetime2?"),
    (ColumnKind.DATE, r"date"),
    (ColumnKind.INTEGER, r"(unsigned )?u?(tiny|small|medium|big ?|huge)?int(eger|\d+)?( unsigned)?|long|short"),
    (ColumnKind.DECIMAL, r"(big)?(decimal|numeric)|number"),
    (ColumnKind.FLOAT, r"float\d*|real|double( precision)?"),
    (ColumnKind.TEXT, r"(n|bp)?(var)?char(acter)?( varying)?|(ci|tiny|medium|long)?text|string|clob|enum|name"),
    (ColumnKind.BOOLEAN, r"bool(ean)?"),
)
# On these engines a plain TIMESTAMP is an instant, and the type without a zone has another name.
_TIMESTAMP_IS_INSTANT = ("bigquery", "databricks", "mysql")


@cache
def column_kind(type_name: str, dialect: str) -> ColumnKind:
    bare = " ".join(re.sub(r"\(.*\)| collate .*", " ", type_name.lower(), flags=re.DOTALL).split())
    if bare == "timestamp" and dialect in _TIMESTAMP_IS_INSTANT:
        return ColumnKind.TIMESTAMPTZ
    return next((kind for kind, pattern in _KINDS if re.fullmatch(pattern, bare)), ColumnKind.OTHER)


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type_name: str
    kind: ColumnKind

    def expression(self) -> exp.Column:
        return exp.Column(this=exp.Identifier(this=self.name, quoted=True))


@dataclass(frozen=True, slots=True)
class Table:
    """A table or view, spelled as the warehouse spells it."""

    catalog: str
    schema: str
    name: str
    is_view: bool = False
    columns: tuple[Column, ...] = ()
    partition_of: str | None = None
    """The `schema.table` that it is a partition of, or inherits from."""

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    def expression(self) -> exp.Table:
        """Without the catalog, which is always the connection's own."""
        schema = exp.Identifier(this=self.schema, quoted=True) if self.schema else None
        return exp.Table(this=exp.Identifier(this=self.name, quoted=True), db=schema)

    def column(self, name: str) -> Column | None:
        """The column of this name, else the only one that differs from it in letter case or quotes."""
        if exact := next((column for column in self.columns if column.name == name), None):
            return exact
        if len(name) > 2 and name[0] + name[-1] in ('""', "``", "[]"):
            return self.column(name[1:-1])
        alike = [column for column in self.columns if column.name.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None


def partition_roots(tables: Iterable[Table]) -> dict[str, Table]:
    """By the name of each partition, at any depth, the table at the top."""
    by_name = {str(table): table for table in tables}
    roots = {}
    for name, table in by_name.items():
        top = table
        while top.partition_of in by_name:
            top = roots[name] = by_name[top.partition_of]
    return roots
