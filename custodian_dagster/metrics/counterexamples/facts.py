"""Keeps generated rows within what the project asserts: drawn rows are mended, and a query checks the result."""

from collections.abc import Container, Iterator, Mapping, Sequence
from random import Random
from typing import Protocol

from sqlglot import exp

from custodian_dagster.metrics.counterexamples.sandbox import Database, Row, literal, quoted
from custodian_dagster.metrics.counterexamples.tracing import BaseColumn, Tracer
from custodian_dagster.metrics.engine import Fact, FactKind

_LEFT_AS_DRAWN = 0.15
"""A fact on a model says nothing of the rows that the model leaves out, and the difference may lie in those."""


class _Pool(Protocol):
    @property
    def plain(self) -> tuple[str, ...]: ...


def columns_under(fact: Fact) -> Iterator[tuple[str, str]]:
    yield from ((fact.relation, column) for column in fact.columns)
    yield from ((fact.parent, column) for column in fact.parent_columns)


def _bases(tracer: Tracer, tables: Container[str], relation: str, *columns: str) -> set[BaseColumn]:
    if relation in tables:
        return {BaseColumn(relation, column) for column in columns}
    return {base for column in columns for output in tracer.outputs(relation, column) for base in tracer.bases(output)}


def bearing_on(facts: Sequence[Fact], query: exp.Select, unpruned: exp.Select, tables: Container[str]) -> list[Fact]:
    """The facts on columns that the query reads. Any other can be kept in columns and tables that are not shown."""
    lean, tracer = Tracer(query, tables), Tracer(unpruned, tables)
    read = {step for column in query.find_all(exp.Column) if isinstance(step := lean.definitions(column), BaseColumn)}
    filled = {table.name for table in query.find_all(exp.Table)}
    return [
        fact
        for fact in facts
        if all(base.table in filled for each in columns_under(fact) for base in _bases(tracer, tables, *each))
        and (own := _bases(tracer, tables, fact.relation, *fact.columns))
        # A column that comes through a join is never NULL only if the join matches.
        and (own & read or (fact.kind is FactKind.NOT_NULL and _is_looked_up(fact, unpruned, tables)))
    ]


def _is_looked_up(fact: Fact, query: exp.Select, tables: Container[str]) -> bool:
    bodies = (cte.this for cte in query.ctes if cte.alias == fact.relation)
    return fact.relation not in tables and any(join.side for body in bodies for join in body.find_all(exp.Join))


class FactKeeper:
    def __init__(self, facts: Sequence[Fact], tracer: Tracer, tables: Container[str]) -> None:
        self.breaches = " UNION ALL ".join(map(_breaches, facts))
        """A query that gives no row on a legal database."""
        self.columns: set[BaseColumn] = set()
        self._mendable: list[tuple[Fact, list[BaseColumn]]] = []
        # A NULL is filled in before the value is checked against a list or a parent.
        for fact in sorted(facts, key=lambda fact: (fact.kind is not FactKind.NOT_NULL, fact.kind)):
            bases = [_bases(tracer, tables, *each) for each in columns_under(fact)]
            self.columns.update(*bases)
            if all(len(each) == 1 for each in bases):
                self._mendable.append((fact, [min(each) for each in bases]))

    def mended(
        self, database: Database, columns: Mapping[str, Mapping[str, _Pool]], random: Random
    ) -> dict[str, tuple[Row, ...]]:
        """Mends the base column behind each fact, which keeps the fact unless a model computes with that column."""
        tables = {
            table: [dict(zip(columns[table], row, strict=True)) for row in rows] for table, rows in database.items()
        }
        for fact, bases in self._mendable:
            own, parents = bases[: len(fact.columns)], bases[len(fact.columns) :]
            if len({base.table for base in own}) > 1 or len({base.table for base in parents}) > 1:
                continue
            allowed: list[Row] = [(value,) for value in fact.values or columns[own[0].table][own[0].column].plain[:2]]
            if parents:
                allowed = [tuple(row[base.column] for base in parents) for row in tables[parents[0].table]]
                allowed = [values for values in allowed if None not in values]
            for row in tables[own[0].table] if fact.relation in tables or random.random() > _LEFT_AS_DRAWN else ():
                values = tuple(row[base.column] for base in own)
                if (
                    (None in values)
                    if fact.kind is FactKind.NOT_NULL
                    else (None not in values and values not in allowed)
                ):
                    row.update(zip((base.column for base in own), random.choice(allowed or [values]), strict=True))
        return {table: tuple(tuple(row.values()) for row in rows) for table, rows in tables.items()}


def _breaches(fact: Fact) -> str:
    own = [f"c.{quoted(column)}" for column in fact.columns]
    if fact.kind is FactKind.NOT_NULL:
        broken = f"{own[0]} IS NULL"
    elif fact.kind is FactKind.ACCEPTED_VALUES:
        broken = f"{own[0]} NOT IN ({', '.join(map(literal, fact.values))})"
    else:
        equal = " AND ".join(f"p.{quoted(name)} = {each}" for name, each in zip(fact.parent_columns, own, strict=True))
        present = " AND ".join(f"{each} IS NOT NULL" for each in own)
        broken = f"{present} AND NOT EXISTS (SELECT 1 FROM {fact.parent} AS p WHERE {equal})"
    return f"SELECT 1 FROM {fact.relation} AS c WHERE {broken}"
