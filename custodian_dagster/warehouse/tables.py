"""Tables and columns as a warehouse lists them."""

import re
from collections.abc import Iterable, Iterator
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
    (ColumnKind.TIMESTAMPTZ, r"timestamp_?l?tz(_ns)?|timestamp(_ns)? with (local )?time zone"),
    (ColumnKind.TIMESTAMP, r"timestamp(_(ntz|s|ms|ns))?( without time zone)?|(small)?datetime2?"),
    (ColumnKind.DATE, r"date"),
    (ColumnKind.INTEGER, r"u?(tiny|small|medium|big ?|huge|var|byte)?int(eger|\d+)?|long|short|year|bignum"),
    (ColumnKind.DECIMAL, r"(big)?(decimal|numeric)|number"),
    (ColumnKind.FLOAT, r"(dec)?float\d*|real|double( precision)?"),
    (ColumnKind.TEXT, r"(n|bp)?(var)?char(acter)?( varying)?|(ci|tiny|medium|long)?text|string|clob|enum|set|name"),
    (ColumnKind.BOOLEAN, r"bool(ean)?"),
)
_QUALIFIERS = re.compile(r"\(.*\)| (collate|character set) .*|\b(unsigned|zerofill)\b", re.DOTALL)
# On these engines a plain TIMESTAMP is an instant, and the type without a zone has another name.
_TIMESTAMP_IS_INSTANT = ("bigquery", "databricks", "mysql")
_BIGQUERY_PSEUDO_COLUMNS = {"_PARTITIONTIME": ColumnKind.TIMESTAMPTZ, "_PARTITIONDATE": ColumnKind.DATE}
_QUOTED_PART = re.compile(r'(?:^|(?<=\.))(?:"([^"]+)"|`([^`]+)`)(?=\.|$)')


@cache
def column_kind(type_name: str, dialect: str) -> ColumnKind:
    bare = " ".join(_QUALIFIERS.sub(" ", type_name.lower()).split())
    if bare == "timestamp" and dialect in _TIMESTAMP_IS_INSTANT:
        return ColumnKind.TIMESTAMPTZ
    return next((kind for kind, pattern in _KINDS if re.fullmatch(pattern, bare)), ColumnKind.OTHER)


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type_name: str
    kind: ColumnKind
    path: tuple[str, ...] = ()
    """For a field of a record: the column, then each field on the way. Its name is these, joined by dots."""
    fields: tuple["Column", ...] = ()
    grain: str = ""
    """For the start of a partition, how long that lasts: an `hour`, `day`, `month` or `year`."""

    def expression(self) -> exp.Expr:
        first, *rest = (exp.Identifier(this=name, quoted=True) for name in self.path or (self.name,))
        # Without the brackets, the column could be taken for a table.
        return exp.Dot.build([exp.Paren(this=exp.Column(this=first)), *rest]) if rest else exp.Column(this=first)

    @property
    def nested(self) -> Iterator["Column"]:
        """Its fields, at any depth."""
        for field in self.fields:
            yield field
            yield from field.nested

    @property
    def spans_days(self) -> bool:
        return self.grain in ("month", "year")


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
    partition_grain: str = "day"
    """How long each of BigQuery's partitions lasts."""
    may_hide_columns: bool = False
    """Whether it may have more columns than this account is shown."""
    alias: str = ""
    """What a query calls it, where its own name would hide a column of that name."""
    adds_columns: bool = False
    """Whether it has columns that `partition_of` lacks. It is then a table of its own kind, with its own loads."""

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    def expression(self) -> exp.Table:
        """Without the catalog, which is always the connection's own."""
        schema = exp.Identifier(this=self.schema, quoted=True) if self.schema else None
        alias = exp.TableAlias(this=exp.to_identifier(self.alias)) if self.alias else None
        return exp.Table(this=exp.Identifier(this=self.name, quoted=True), db=schema, alias=alias)

    def column(self, name: str, dialect: str = "") -> Column | None:
        """The column or dotted field of this name, else the only one that differs from it in letter case or quotes.

        Given the dialect, also a column that the engine does not list.
        """
        for columns in (self.columns, [field for column in self.columns for field in column.nested]):
            if exact := next((column for column in columns if column.name == name), None):
                return exact
            if len(alike := [column for column in columns if column.name.casefold() == name.casefold()]) == 1:
                return alike[0]
        if (bare := _QUOTED_PART.sub(lambda part: part[1] or part[2], name)) != name:
            return self.column(bare, dialect)
        if len(name) > 2 and name[0] + name[-1] in ('""', "``", "[]"):
            return self.column(name[1:-1], dialect)
        if dialect == "bigquery" and (kind := _BIGQUERY_PSEUDO_COLUMNS.get(name.upper())):
            return Column(
                name.upper(), kind.value, kind, grain=self.partition_grain if kind is not ColumnKind.DATE else ""
            )
        return None

    def referred_to(self, reference: exp.Expr, dialect: str) -> Column | None:
        """What a name in SQL means, such as `audit.synced`. Only this table's own name is dropped from its start."""
        parts = _name_parts(reference)
        own = [each.casefold() for each in (self.catalog, self.schema, self.name)]
        for skipped in range(min(len(parts), len(own) + 1)):
            is_qualifier = [part.casefold() for part in parts[:skipped]] == own[len(own) - skipped :]
            if is_qualifier and (column := self.column(".".join(parts[skipped:]), dialect)):
                return column
        return None


def _name_parts(reference: exp.Expr) -> list[str]:
    """Empty for anything but a name."""
    reference = reference.unnest()
    if isinstance(reference, exp.Column):
        return [part.name for part in reference.parts]
    if isinstance(reference, exp.Dot) and isinstance(reference.expression, exp.Identifier):
        return (start := _name_parts(reference.this)) and [*start, reference.name]
    return []


def partition_roots(tables: Iterable[Table]) -> dict[str, Table]:
    """By the name of each partition, at any depth, the table at the top."""
    by_name = {str(table): table for table in tables}
    roots = {}
    for name, table in by_name.items():
        top = table
        while top.partition_of in by_name:
            top = roots[name] = by_name[top.partition_of]
    return roots
