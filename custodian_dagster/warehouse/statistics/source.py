"""What can be asked of an engine. Each question may raise `QueryFailed`, which costs only its own answer."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

import sqlglot
from sqlglot import exp

from custodian_dagster.model.warehouse_statistics import AccessLog, Counters, Dependency, Tie
from custodian_dagster.warehouse.connection import Row, Warehouse
from custodian_dagster.warehouse.tables import Table

_NAME = r'(?:"[^"]+"|[\w$]+)'
_TABLE_IN_CODE = re.compile(
    rf"(?:\b(?:from|join|into|update|table|using|truncate|only|view|exists)\b|,)[\s(]*(?=((?:{_NAME}\.)*{_NAME}))"
)


class Statistics:
    """An engine that records nothing. Others override what they know."""

    blind_spot = ""
    """Which reads its record of use cannot show, as a sentence."""
    grant = ""
    """How to let Custodian read that record, as a sentence."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._ask = warehouse.metadata

    def sizes(self, wanted: Sequence[Table]) -> dict[str, int]:
        """Bytes, for at least those of these tables that have a size."""
        return {}

    def foreign_keys(self) -> list[Dependency]:
        return []

    def views(self, tables: Sequence[Table]) -> list[Dependency]:
        return []

    def routines(self, tables: Sequence[Table]) -> list[Dependency]:
        return []

    def publications(self) -> list[Dependency]:
        return []

    def counters(self) -> Counters | None:
        return None

    def access_log(self, since: datetime, now: datetime, ignored_users: Sequence[str]) -> AccessLog | None:
        return None

    def logs(self, table: Table) -> bool:
        """Whether a read of this table would show in the access log."""
        return not table.is_view

    def _text(self, value: str) -> str:
        return exp.Literal.string(value).sql(self._warehouse.dialect)

    def _parsed_views(self, definitions: Iterable[Row], tables: Sequence[Table]) -> list[Dependency]:
        """From rows of schema, name and SQL, for an engine that keeps no list of what its views read."""
        return named_in(Tie.VIEW, definitions, tables, lambda sql: tables_read(sql, self._warehouse.dialect))


def named_in(
    tie: Tie, definitions: Iterable[Row], tables: Sequence[Table], read: Callable[[str], Iterable[tuple[str, str]]]
) -> list[Dependency]:
    """From rows of schema, name and text, in which `read` finds the tables' names."""
    by_name: dict[str, list[Table]] = {}
    for table in tables:
        by_name.setdefault(table.name.casefold(), []).append(table)
    found = []
    for schema, dependant, text in definitions:
        for qualifier, name in read(text or ""):
            namesakes = by_name.get(name, [])
            if name.endswith("*"):
                namesakes = [each for each in tables if each.name.casefold().startswith(name[:-1])]
            meant = [each for each in namesakes if each.schema.casefold() == (qualifier or schema.casefold())]
            # A bare name may be found along a search path, and a qualifier may be the database.
            others = [each for each in namesakes if qualifier in ("", each.catalog.casefold())]
            found += [Dependency(tie, f"{schema}.{dependant}", str(each)) for each in meant or others]
    return list(dict.fromkeys(found))


def dependencies(tie: Tie, rows: Iterable[Row]) -> list[Dependency]:
    """From rows of the dependant's schema and name, then those of the table."""
    return [Dependency(tie, f"{row[0]}.{row[1]}", f"{row[2]}.{row[3]}") for row in dict.fromkeys(rows)]


def sizes_by_name(rows: Iterable[Row]) -> dict[str, int]:
    return {f"{schema}.{name}": int(size) for schema, name, size in rows if size is not None}


def tables_read(sql: str, dialect: str) -> Iterator[tuple[str, str]]:
    """Schema and name in lower case. In SQL that cannot be parsed, any word may be a table."""
    try:
        statement = sqlglot.parse_one(sql, dialect=dialect) if sql.strip() else exp.Select()
    except (sqlglot.errors.SqlglotError, RecursionError):
        statement = exp.Command()
    query = statement.expression if isinstance(statement, exp.Create) else statement
    if not isinstance(query, exp.Query):
        yield from (("", word) for word in re.findall(r"[\w$]+", sql.casefold()))
        return
    # A common table expression may well read the table whose name it takes, so its name is not left out.
    for table in query.find_all(exp.Table):
        yield table.db.casefold(), table.name.casefold()


def tables_in_code(body: str) -> Iterator[tuple[str, str]]:
    """The same for a routine in any language: each name that stands where a table could, in its strings too."""
    for name in _TABLE_IN_CODE.findall(body.casefold()):
        *_, schema, table = ("", *(part.strip('"') for part in re.findall(_NAME, name)))
        yield schema, table
