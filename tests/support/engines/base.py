"""What the contract suite needs of an engine. Tests write PostgreSQL's types and SQL, and each engine translates."""

import re
from datetime import UTC, datetime

import pytest
import sqlglot
from sqlglot import exp

from custodian_dagster.settings.warehouses import WarehouseSettings

NULL, CELL_GAP, ROW_GAP = "∅", "¦", "¶"


class Engine:
    """A subclass gives `url`, `database`, `schema` and `execute`."""

    engine = ""
    types = ()
    """Its own names for PostgreSQL's types, where they differ."""
    plain_names = False
    """Whether names cannot hold punctuation."""

    def __init__(self):
        self._made = {}

    def settings(self, **overrides):
        return WarehouseSettings(**{"platform": self.engine, "url": self.url, **overrides})

    def sql(self, text):
        return sqlglot.transpile(text, "postgres", self.engine)[0]

    def quoted(self, name):
        return exp.to_identifier(name, quoted=True).sql(self.engine)

    def text(self, value):
        return exp.Literal.string(value).sql(self.engine)

    def type(self, name):
        return dict(self.types).get(name, name)

    def create(self, table, columns, rows=()):
        if self.plain_names and not all(re.fullmatch(r"\w+", name) for name in (table, *columns)):
            pytest.skip(f"{self.engine} allows no such name")
        self.drop(table)
        self._create(table, {name: self.type(type_name) for name, type_name in columns.items()})
        self._made[table] = "TABLE", columns
        self.insert(table, rows)

    def _create(self, table, columns):
        definition = ", ".join(f"{self.quoted(name)} {type_name}" for name, type_name in columns.items())
        self.execute(f"CREATE TABLE {self.quoted(table)} ({definition})")

    def create_as(self, kind, name, query):
        """A `VIEW` or a `TABLE`, from a query in the engine's own SQL."""
        self.execute(f"CREATE {kind} {self.quoted(name)} AS {query}")
        self._made[name] = kind, {}

    def insert(self, table, rows):
        """A row of one column may be given as its bare value."""
        types = list(self._made[table][1].values())
        tuples = [row if isinstance(row, tuple | list) else (row,) for row in rows]
        if tuples:
            self._insert(
                table, [self.type(each) for each in types], [list(map(self._cell, row, types)) for row in tuples]
            )

    def _cell(self, value, type_name):
        """As text that any engine casts to this type."""
        if value is None or value != value:
            return None
        if type_name == "TIMESTAMP" and "infinity" in str(value):
            pytest.skip(f"{self.engine} has no infinite time")
        if type_name == "TIMESTAMPTZ":
            return f"{datetime.fromisoformat(str(value)).astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        if isinstance(value, bool | float):
            return str(value).lower().replace("inf", "Infinity")
        return str(value)[:10] if type_name == "DATE" else str(value)

    def _insert(self, table, types, rows):
        self.execute(f"INSERT INTO {self.quoted(table)} {self._select(types, rows)}")

    def _select(self, types, rows):
        """The rows travel as one string, since planning thousands of literals takes longer than all the tests."""
        packed = ROW_GAP.join(CELL_GAP.join(NULL if cell is None else cell for cell in row) for row in rows)
        cells = (
            f"CAST(NULLIF({self.unpacked.format(at, at + 1)}, '{NULL}') AS {each})" for at, each in enumerate(types)
        )
        return f"SELECT {', '.join(cells)} FROM {self.lines.format(self.text(packed))}"

    def values(self, rows):
        return ", ".join(f"({', '.join('NULL' if cell is None else self.text(cell) for cell in row)})" for row in rows)

    def load(self, table, frame, columns):
        self.create(table, columns, frame.astype(object).to_numpy().tolist())

    def drop(self, name):
        if made := self._made.pop(name, None):
            self.execute(f"DROP {made[0]} {self.quoted(name)}")

    def clear(self):
        for name in reversed(list(self._made)):
            self.drop(name)
