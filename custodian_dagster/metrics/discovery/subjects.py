"""What a column measures, whatever it is called and by whichever path it gets there."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from custodian_dagster.metrics.discovery.names import words
from custodian_dagster.metrics.engine import ColumnFacts, ColumnRef
from custodian_dagster.metrics.sources.library import HELPER_WORDS, Library

_COUNTS = {"count", "count_distinct"}
_KEY_WORDS = {"id", "key", "uuid", "sk", "pk"}
_TABLE_NOISE = {"raw", "src", "stg", "source", "data", "table", "tbl", "history", "dim", "fct", "fact"}


class Subject(NamedTuple):
    """The same aggregate of the same table columns, or a count of the same thing."""

    columns: frozenset[tuple[str, str]]
    aggregates: tuple[str, ...]
    entity: tuple[str, ...] = ()
    """For a count, the words for what is counted."""


def counts_rows(facts: ColumnFacts) -> bool:
    """A sum of counts is still a count."""
    return not _COUNTS.isdisjoint(facts.aggregates) and set(facts.aggregates) <= {*_COUNTS, "sum"}


@cache
def table_words(table: str) -> tuple[str, ...]:
    found = words(table.rpartition(".")[2])
    return tuple(word for word in found if word not in _TABLE_NOISE) or tuple(found)


@cache
def is_a_link(column: str) -> bool:
    return not _KEY_WORDS.isdisjoint(words(column)[-1:])


def model_words(library: Library, ref: ColumnRef) -> frozenset[str]:
    return frozenset(table_words(library.assets[ref.model].label)) - HELPER_WORDS


class Subjects:
    def __init__(self, tables: Iterable[str]) -> None:
        self._by_ending: dict[tuple[str, ...], list[str]] = {}
        for table in sorted(set(tables), key=lambda table: (len(table_words(table)), table)):
            own = table_words(table)
            for start in range(len(own)):
                self._by_ending.setdefault(own[start:], []).append(table)

    def of(self, facts: ColumnFacts) -> Subject:
        """A row-level amount stands for its sum."""
        if not counts_rows(facts) or len(facts.base_columns) != 1:
            return Subject(facts.base_columns, facts.aggregates or ("sum",))
        ((table, column),) = facts.base_columns
        *named, last = words(column) or [""]
        if "count_distinct" in facts.aggregates:
            if last not in _KEY_WORDS:
                return Subject(facts.base_columns, ("count_distinct",), (*named, last))
            # `order_id` counts orders, in whichever table it stands.
            table = self._table_of(tuple(named), table) if named else table
            if not table:
                return Subject(frozenset(), ("count",), tuple(named))
        return Subject(frozenset([(table, "*")]), ("count",), table_words(table))

    def _table_of(self, entity: tuple[str, ...], near: str) -> str:
        tables = self._by_ending.get(entity, [])
        beside = [table for table in tables if table.rpartition(".")[0] == near.rpartition(".")[0]]
        return next(iter(beside or tables), "")
