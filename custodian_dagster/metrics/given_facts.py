"""Reads the facts that a caller of `compare_sql` gives."""

import re
from collections.abc import Mapping, Sequence

from custodian_dagster.metrics.engine.results import Fact, FactKind
from custodian_dagster.model.errors import UsageError

_PLACE = re.compile(r"\s*(?:(?P<owner>[^()]+?)\s*\((?P<columns>[^()]+)\)|(?P<table>.+)\.(?P<column>[^.]+?))\s*")


def given_facts(
    not_null: Mapping[str, Sequence[str]],
    references: Mapping[str, str | Sequence[str]],
    accepted_values: Mapping[str, Sequence[object]],
) -> list[Fact]:
    facts = [
        Fact(FactKind.NOT_NULL, relation, (_unquoted(column),))
        for relation, columns in not_null.items()
        for column in ([columns] if isinstance(columns, str) else columns)
    ]
    for child, parents in references.items():
        for parent in [parents] if isinstance(parents, str) else parents:
            fact = Fact(FactKind.REFERENCE, *_place(child, "references"), *_place(parent, "references"))
            if len(fact.columns) != len(fact.parent_columns):
                raise UsageError(f"In `references`, {child!r} and {parent!r} must name as many columns as each other.")
            facts.append(fact)
    for place, values in accepted_values.items():
        relation, columns = _place(place, "accepted_values")
        if len(columns) > 1 or isinstance(values, str) or not values:
            raise UsageError(f"In `accepted_values`, {place!r} must be one column with a list of values.")
        texts = tuple(str(value) for value in values if value is not None)
        facts.append(Fact(FactKind.ACCEPTED_VALUES, relation, columns, values=texts))
    return facts


def _place(text: str, argument: str) -> tuple[str, tuple[str, ...]]:
    found = _PLACE.fullmatch(text)
    if not found:
        raise UsageError(f"In `{argument}`, {text!r} names no column. Write `table.column`, or `table(one, other)`.")
    return found["owner"] or found["table"], tuple(map(_unquoted, (found["columns"] or found["column"]).split(",")))


def _unquoted(column: str) -> str:
    return column.strip().strip('"`[]')
